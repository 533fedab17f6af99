"""The bus as tools for a coding agent, over the Model Context Protocol."""

from sembus._mcp.server import caller
from sembus._mcp.tools import bus_server

__all__ = ["bus_server", "caller"]

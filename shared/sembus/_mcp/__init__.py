"""The bus as tools for a coding agent, over the Model Context Protocol."""

from sembus._mcp.tools import server_for

__all__ = ["server_for"]

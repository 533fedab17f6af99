"""sembus mcp"""

from importlib.util import find_spec

import typer

from sembus._cli.running import asynchronous, connect
from sembus_core.errors import Unavailable

app = typer.Typer()


@app.command()
@asynchronous
async def mcp() -> None:
    """Serve the bus to a coding agent as MCP tools, on standard input and output."""
    if find_spec("mcp") is None:
        raise Unavailable('this needs the `mcp` extra; run `pip install ".[mcp]"` in the sembus checkout')
    from sembus._mcp import bus_server, caller

    bus = connect()
    caller.set(bus)
    try:
        await bus_server().run_stdio_async()
    finally:
        await bus.close()

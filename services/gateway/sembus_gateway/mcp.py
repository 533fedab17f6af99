"""MCP over streamable HTTP. There are no sessions, so any gateway can answer any request."""

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from sembus._mcp import bus_server, caller
from sembus_gateway.access import MAX_BODY_BYTES
from sembus_gateway.caller import bus_of

_server = bus_server()
_server.streamable_http_app()  # makes `session_manager`, the public way to the protocol's server
_protocol = _server.session_manager.app


async def app(scope: Scope, receive: Receive, send: Send) -> None:
    # A manager for each request, so that its tasks inherit this caller.
    # The access middleware has checked the origin and the token.
    caller.set(bus_of(Request(scope)))
    manager = StreamableHTTPSessionManager(
        _protocol,
        stateless=True,
        json_response=True,
        json_cancel_on_disconnect=True,
        max_request_body_size=MAX_BODY_BYTES,
    )
    async with manager.run():
        await manager.handle_request(scope, receive, send)

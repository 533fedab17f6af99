"""The bus as the calling agent sees it."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi.security import HTTPBearer

from sembus import Bus
from sembus_core.log.tracing import trace_context
from sembus_core.nats import Connection
from sembus_core.protocol.base import Message

_DOCUMENTED = HTTPBearer(
    auto_error=False, description="Not needed on loopback, where Sembus-Agent names the caller"
)


def bus_of(request: Request) -> Bus:
    bus: Bus = request.app.state.bus
    return bus.acting_as(request.scope["agent"])


def connection_of(request: Request) -> Connection:
    connection: Connection = request.app.state.connection
    return connection.acting_as(request.scope["agent"])


def trace_context_of(request: Request) -> dict[str, str]:
    """The request's valid `traceparent` and `tracestate`, by name."""
    state = ",".join(request.headers.getlist("tracestate"))  # it may come as several headers
    return trace_context(request.headers.get("traceparent"), state)


def _as_caller(make: Callable[[Request], object]) -> Any:
    async def dependency(request: Request, _: Annotated[object, Depends(_DOCUMENTED)]) -> Any:
        return make(request)

    return Depends(dependency)


CallerBus = Annotated[Bus, _as_caller(bus_of)]
CallerConnection = Annotated[Connection, _as_caller(connection_of)]


def reply(message: Message) -> Response:
    """The bytes that NATS would carry."""
    return Response(message.encode(), media_type="application/json")

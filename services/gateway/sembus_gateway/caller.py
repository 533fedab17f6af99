"""The bus as the calling agent sees it."""

from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi.security import HTTPBearer

from sembus import Bus
from sembus_core.nats import Connection
from sembus_core.protocol.base import Message

_DOCUMENTED = HTTPBearer(
    auto_error=False, description="Not needed on loopback, where Sembus-Agent names the caller"
)


def _as_caller(name: str) -> Any:
    async def dependency(request: Request, _: Annotated[object, Depends(_DOCUMENTED)]) -> Any:
        return getattr(request.app.state, name).acting_as(request.scope["agent"])

    return Depends(dependency)


CallerBus = Annotated[Bus, _as_caller("bus")]
CallerConnection = Annotated[Connection, _as_caller("connection")]


def reply(message: Message) -> Response:
    """The bytes that NATS would carry."""
    return Response(message.encode(), media_type="application/json")

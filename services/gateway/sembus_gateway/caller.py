"""The bus as the calling agent sees it."""

from typing import Annotated

from fastapi import Depends, Request, Response
from fastapi.security import HTTPBearer

from sembus import Bus
from sembus_core.protocol.base import Message

_DOCUMENTED = HTTPBearer(
    auto_error=False, description="Not needed on loopback, where Sembus-Agent names the caller"
)


async def _bus(request: Request, _: Annotated[object, Depends(_DOCUMENTED)]) -> Bus:
    bus: Bus = request.app.state.bus
    return bus.acting_as(request.scope["agent"])


Caller = Annotated[Bus, Depends(_bus)]


def reply(message: Message) -> Response:
    """The bytes that NATS would carry."""
    return Response(message.encode(), media_type="application/json")

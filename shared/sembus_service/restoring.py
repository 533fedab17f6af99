"""Standing aside while `sembus restore` replaces the streams."""

from contextlib import suppress

from nats.aio.msg import Msg

from sembus_core.errors import SembusError, Unavailable
from sembus_core.nats.snapshots import STOPPED, RestoreLock
from sembus_service.service import Service


async def yield_to_restores(service: Service) -> None:
    """Return once no restore is under way, and start the service anew when one begins."""
    connection = service.connection
    lock = RestoreLock(connection)
    working = False
    asking: list[str] = []

    async def stand_aside(request: Msg) -> None:
        with suppress(SembusError):
            if working and await lock.is_held():
                asking.append(request.reply)
                await connection.send(request.reply, service.name.encode())
                service.restart("a restore begins")

    async def confirm() -> None:
        for reply in asking:
            with suppress(SembusError):
                await connection.send(reply, STOPPED)

    async def require_none() -> None:
        nonlocal working
        if await lock.is_held():
            raise Unavailable("a restore is under way; if `sembus restore` was cut short, run it again")
        working = True

    await connection.subscribe(lock.subject, stand_aside)
    service.resources.push_async_callback(confirm)
    await service.attempt("opening the streams", require_none)

"""Asking every service how it is."""

import asyncio

from sembus_core.errors import Unavailable
from sembus_core.nats import Connection
from sembus_core.protocol.base import Empty
from sembus_core.protocol.names import SERVICES
from sembus_core.protocol.progress import STATUS, ServiceStatus

_SILENCE = 5.0


async def statuses(connection: Connection) -> list[ServiceStatus]:
    """One replica answers for each service. A bus that is meant to run without an embedder lists none."""
    found = await asyncio.gather(*(_ask(connection, service) for service in SERVICES))
    unwanted = None if all(status.semantic for status in found) else "embedder"
    return [status for status in found if status.service != unwanted]


async def _ask(connection: Connection, service: str) -> ServiceStatus:
    try:
        return await connection.call(STATUS[service], Empty(), silence=_SILENCE)
    except Unavailable as error:
        return ServiceStatus(service=service, version="", ready=False, reason=str(error))

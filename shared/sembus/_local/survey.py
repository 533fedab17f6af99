"""Asking every service how it is."""

import asyncio

from sembus._nats import Link
from sembus._wire.base import Empty
from sembus._wire.names import SERVICES
from sembus._wire.progress import STATUS, ServiceStatus
from sembus.errors import Unavailable

_SILENCE = 5.0


async def statuses(link: Link) -> list[ServiceStatus]:
    """One replica answers for each service. A bus that is meant to run without an embedder lists none."""
    found = await asyncio.gather(*(_ask(link, service) for service in SERVICES))
    unwanted = None if all(status.semantic for status in found) else "embedder"
    return [status for status in found if status.service != unwanted]


async def _ask(link: Link, service: str) -> ServiceStatus:
    try:
        return await link.call(STATUS[service], Empty(), silence=_SILENCE)
    except Unavailable as error:
        return ServiceStatus(service=service, version="", ready=False, reason=str(error))

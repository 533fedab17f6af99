"""Asking every service how it is."""

import asyncio

from pydantic import Field

from sembus_core.errors import Unavailable
from sembus_core.nats import Connection
from sembus_core.nats.channel import status_of
from sembus_core.protocol.base import Empty, Endpoint, Message
from sembus_core.protocol.names import SERVICES
from sembus_core.protocol.progress import STATUS, ServiceStatus

REPLICAS = "replicas"
_SILENCE_SECONDS = 5.0
_STRAGGLERS_SECONDS = 0.4


class ReplicaStatus(ServiceStatus):
    replica: str = Field(description="Tells it from the service's other replicas")


class Syncing(Message):
    each_write: bool


SYNCING = Endpoint("router", "syncing", Empty, Syncing, "Say whether the NATS server syncs each write.")


def replicas_of(service: str) -> Endpoint[Empty, ReplicaStatus]:
    return Endpoint(service, REPLICAS, Empty, ReplicaStatus, "Have every replica say whether it is ready.")


async def statuses(connection: Connection, *, every_replica: bool = False) -> list[ServiceStatus]:
    """By default one replica answers for each service. A bus that runs without an embedder lists none."""

    async def ask(service: str) -> list[ServiceStatus]:
        try:
            found = await replicas(connection, service) if every_replica else []
            return [*found] or [await connection.call(STATUS[service], Empty(), silence=_SILENCE_SECONDS)]
        except Unavailable as error:
            return [ServiceStatus(service=service, version="", ready=False, reason=str(error))]

    found = [status for part in await asyncio.gather(*map(ask, SERVICES)) for status in part]
    unwanted = None if all(status.semantic for status in found) else "embedder"
    return [status for status in found if status.service != unwanted]


async def replicas(connection: Connection, service: str) -> list[ReplicaStatus]:
    """Those that answer. Nobody knows how many there are, so it waits a moment after the last."""
    subject = connection.subjects.api(service, REPLICAS, connection.settings.agent)
    found: list[ReplicaStatus] = []
    with connection.inbox(subject) as box:
        await connection.send(subject, b"", box.address)
        while True:
            replies = await box.take(_STRAGGLERS_SECONDS if found else _SILENCE_SECONDS)
            if not replies or status_of(replies[0]):
                break
            found += [ReplicaStatus.decode(reply.data) for reply in replies if not reply.headers]
    return sorted(found, key=lambda status: status.replica)

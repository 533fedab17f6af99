"""Finding out whether the NATS server syncs each write.

The server tells its settings only to its system account. But it stamps each message as it stores it, and
a sync lies between any two stamps of a server that syncs.
"""

import asyncio
from itertools import pairwise

from sembus_core.nats import Connection, Outgoing, Stream
from sembus_core.protocol.base import Empty
from sembus_core.status_client import SYNCING, Syncing
from sembus_service.service import Service

_WRITES = 32
# Writes that are not synced follow each other within about 3 µs. A fast disk syncs in about 100.
_FASTEST_SYNC_NS = 15_000


def offer_sync_check(service: Service) -> None:
    connection = service.connection
    found: dict[int, bool] = {}  # by the count of reconnects, since the setting changes only at a restart
    turn = asyncio.Lock()

    async def check(_request: Empty, _caller: str) -> Syncing:
        async with turn:
            reconnects = connection.reconnects
            if reconnects not in found:
                found[reconnects] = await _shortest_gap_ns(connection) >= _FASTEST_SYNC_NS
            return Syncing(each_write=found[reconnects])

    service.handle(SYNCING, check)


async def _shortest_gap_ns(connection: Connection) -> int:
    jetstream = connection.jetstream
    subject = f"{connection.subjects.namespace}.probe"
    stream = Stream(connection.subjects.stream("probe"), (subject,))
    # With several copies, messages are stamped before they are stored.
    config = await jetstream.new_config(stream) | {"num_replicas": 1}
    try:
        await jetstream.request(f"STREAM.CREATE.{stream.name}", config)
        # Plain publishes, since `store_many` sends an atomic batch, which is synced as a whole.
        for _ in range(_WRITES):
            await connection.send(subject, b"")
        last = await connection.store(Outgoing(stream, subject, b""))
        stored = await asyncio.gather(*(jetstream.get(stream, sequence) for sequence in range(1, last + 1)))
    finally:
        await jetstream.delete(stream.name)
    times = sorted(message.time_ns for message in stored if message)
    return min((later - earlier for earlier, later in pairwise(times)), default=_FASTEST_SYNC_NS)

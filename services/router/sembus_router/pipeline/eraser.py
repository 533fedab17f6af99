"""Overwriting what must leave the disk: forgotten artifacts, and batches that were never committed."""

import asyncio
import time
from array import array

import numpy as np
import structlog

from sembus_core.log import LogReader
from sembus_core.nats import MESSAGE_ID, Connection, Stream, StreamReader
from sembus_core.nats.streams import nanoseconds
from sembus_router.pipeline.checkpoint import Checkpoint
from sembus_router.pipeline.outbox import origin_of

_INTERVAL = 1.0
_TOMBSTONES = 10_000
_PARALLEL = 32
_STAGING_LIFE = 3600

logger = structlog.get_logger()


def _short(ref: str) -> int:
    return int(ref[:16], 16)


class _Copies:
    """Which artifact each message of a stream copies, so that the stream is read only once."""

    def __init__(self) -> None:
        self.epoch: str | None = None
        self.position = 0
        self.rows = np.zeros((0, 3), dtype=np.uint64)  # sequence, shortened ref, revision

    async def update(self, connection: Connection, stream: Stream) -> None:
        state = await connection.jetstream.state(stream)
        if state.epoch != self.epoch:
            self.epoch, self.position, self.rows = state.epoch, 0, self.rows[:0]
        if state.end == self.position:
            return
        new = array("Q")
        async with StreamReader(connection, stream, after=self.position, headers_only=True) as reader:
            async for messages in reader.drain(state.end):
                for message in messages:
                    ref, revision = origin_of(message.headers[MESSAGE_ID])
                    new.extend((message.sequence, _short(ref), revision))
            self.position = reader.position
        unexpired = self.rows[self.rows[:, 0] >= state.first]
        self.rows = np.concatenate([unexpired, np.array(new, dtype=np.uint64).reshape(-1, 3)])

    def take(self, tombstones: dict[int, int]) -> list[int]:
        """The sequences of the copies that these tombstones, by shortened ref, cover."""
        named = np.flatnonzero(np.isin(self.rows[:, 1], np.array(list(tombstones), dtype=np.uint64)))
        doomed = [row for row in named if self.rows[row, 2] < tombstones[int(self.rows[row, 1])]]
        sequences: list[int] = self.rows[doomed, 0].tolist()
        if doomed:
            self.rows = np.delete(self.rows, doomed, axis=0)
        return sequences


class Eraser:
    def __init__(self, connection: Connection, log: LogReader) -> None:
        self._connection = connection
        self._log = log
        self._copies: dict[str, _Copies] = {}

    async def run(self, state: Checkpoint) -> None:
        while True:
            if tombstones := self._log.revisions.tombstones(state.erased, _TOMBSTONES):
                await self._erase_forgotten(tombstones)
                state.erased = tombstones[-1][0]
                logger.info("erased", artifacts=len(tombstones))
            await self.drop_batches(time.time_ns() - nanoseconds(_STAGING_LIFE))
            await asyncio.sleep(_INTERVAL)

    async def drop_batches(self, before_ns: int) -> None:
        log = self._log
        if log.position < log.progress.end:
            return  # the commit may be among what is still unread
        for batch in log.revisions.abandoned(before_ns):
            staged = await log.staged(batch, log.position)
            await self._erase(self._connection.streams.log, [entry.sequence for entry in staged])
            log.revisions.drop_batch(batch)

    async def _erase_forgotten(self, tombstones: list[tuple[int, str]]) -> None:
        connection, revisions = self._connection, self._log.revisions
        records = {record for sequence, ref in tombstones for record in revisions.records(ref, sequence)}
        await self._erase(connection.streams.log, sorted(records))
        latest = {_short(ref): sequence for sequence, ref in tombstones}
        names = await connection.jetstream.stream_names(f"{connection.subjects.namespace}.delivery.>")
        shards = [name.split("~")[2:] for name in names]
        deliveries = [connection.streams.deliveries(agent, int(shard)) for agent, shard in shards]
        for stream in [connection.streams.queues, *deliveries]:
            copies = self._copies.setdefault(stream.name, _Copies())
            await copies.update(connection, stream)
            await self._erase(stream, copies.take(latest))

    async def _erase(self, stream: Stream, sequences: list[int]) -> None:
        erase = self._connection.jetstream.erase
        for start in range(0, len(sequences), _PARALLEL):
            await asyncio.gather(*(erase(stream, each) for each in sequences[start : start + _PARALLEL]))

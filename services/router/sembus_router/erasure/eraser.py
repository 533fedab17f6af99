"""Taking off the disk what is forgotten, what has expired, and batches that were never committed."""

import asyncio
import itertools
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import structlog
from prometheus_client import Counter

from sembus_core.errors import InvalidInput, NotFound, StoreFull
from sembus_core.log import LogReader, ranges
from sembus_core.log.database import State
from sembus_core.log.revisions import LAST
from sembus_core.nats import Connection, Outgoing, Stream, StreamReplaced
from sembus_core.nats.streams import nanoseconds
from sembus_core.protocol.base import Message
from sembus_router.erasure.copies import Copies
from sembus_router.erasure.expirer import Expirer

_INTERVAL = 1.0
_EXPIRY_INTERVAL = 5.0
_COPIES_EVERY = 10  # passes
_ROWS = 4_000
_OVERWRITTEN_AT_ONCE = 16
_DELETED_AT_ONCE = 128
_STAGING_LIFE = 3600
# Expired messages are overwritten for this share of the time, of which a second can be saved up.
# The others are only deleted, and go with their blocks, which such a load soon empties.
_OVERWRITING_SHARE = {False: 0.02, True: 0.002}  # by whether the server rewrites blocks

_ERASED = Counter("sembus_erased_records", "Records taken out of the log", ["cause"])

logger = structlog.get_logger()


class _Progress(Message):
    """Stored format."""

    epoch: str  # of the log
    erased: int  # what was removed up to this sequence has left the streams


class Eraser:
    """One router runs it. Two at once only repeat work."""

    def __init__(self, connection: Connection, log: LogReader, routed: Callable[[], int] = lambda: 0) -> None:
        """All up to the sequence `routed()` is routed, but for delayed artifacts that are not yet due."""
        self._connection = connection
        self._log = log
        self._expirer = Expirer(log, routed)
        # Not among the checkpoints, where a write would void the lease's compare-and-set.
        self._subject = f"{connection.subjects.namespace}.erased"
        self._progress = Stream(connection.subjects.stream("erased"), (self._subject,), last_only=True)
        self._erased: int | None = None
        self._copies: dict[str, Copies] = {}
        self._overwritten_until = float("-inf")  # the time up to which the allowance is spent

    async def run(self) -> None:
        passes = itertools.count()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_expiring())  # apart, because erasing much takes long
            while True:
                await self.erase_removed()
                if next(passes) % _COPIES_EVERY == 0:
                    await self.delete_finished_copies()
                await self.drop_batches(time.time_ns() - nanoseconds(_STAGING_LIFE))
                await asyncio.sleep(_INTERVAL)

    async def _keep_expiring(self) -> None:
        while True:
            more = await self.expire()
            await asyncio.sleep(0 if more else _EXPIRY_INTERVAL)

    async def expire(self) -> bool:
        """One pass over the retention rules. Return whether more is due at once."""
        try:
            return await self._expirer.expire(self._erased or 0)
        except StoreFull:
            return False  # erasing goes on, and may make room

    async def erase_removed(self) -> None:
        try:
            if self._erased is None:
                self._erased = await self._load()
            while (found := ranges.removals(self._log.revisions, self._erased, _ROWS))[:2] != ([], []):
                rows, tombstones, until = found
                forgotten = [row.sequence for row in rows if row.forgotten]
                # Repeats go first, because to a new reader one would count once its original is gone.
                ordered = sorted(rows, key=lambda row: row.state != State.REPEAT)
                expired = [row.sequence for row in ordered if not row.forgotten]
                await self._erase(self._connection.streams.log, forgotten)
                await self._delete(self._connection.streams.log, expired)
                await self._erase_copies(tombstones, expired)
                _ERASED.labels("forgotten").inc(len(forgotten))
                _ERASED.labels("expired").inc(len(expired))
                if tombstones:
                    logger.info("erased", artifacts=len(tombstones))
                await self._save(until)
                await self.delete_finished_copies()
        except BaseException:
            self._copies = {}  # they may have given up rows that are not erased yet
            raise

    async def drop_batches(self, before_ns: int) -> None:
        log = self._log
        for batch in log.revisions.abandoned(before_ns):
            await log.catch_up()  # the commit may be among what is still unread
            if log.revisions.batch(batch).committed is None:
                async for messages in log.staged(batch, log.position):
                    await self._erase(self._connection.streams.log, [each.sequence for each in messages])
                log.revisions.drop_batch(batch)

    async def _load(self) -> int:
        connection, end = self._connection, await self._log.catch_up()
        with suppress(InvalidInput):
            if stored := await connection.jetstream.last(self._progress, self._subject):
                progress = _Progress.decode(stored.body)
                if progress.epoch == self._log.epoch and progress.erased <= end:
                    return progress.erased
        return 0

    async def _save(self, erased: int) -> None:
        self._erased = erased
        body = _Progress(epoch=self._log.epoch, erased=erased).encode()
        with suppress(StoreFull):
            await self._connection.store(Outgoing(self._progress, self._subject, body))

    async def _erase_copies(self, tombstones: list[tuple[int, str]], expired: list[int]) -> None:
        connection = self._connection
        names = await connection.jetstream.stream_names(f"{connection.subjects.namespace}.delivery.>")
        shards = [name.split("~")[2:] for name in names]
        deliveries = [connection.streams.deliveries(agent, int(shard)) for agent, shard in shards]
        self._copies = {
            stream.name: self._copies.get(stream.name) or Copies(stream)
            for stream in (connection.streams.queues, *deliveries)
        }
        for copies in self._copies.values():
            with suppress(NotFound, StreamReplaced):  # a stream ends with its last subscription
                await copies.update(connection)
                copies.note_expired(expired)
                await self._erase(copies.stream, copies.take_forgotten(tombstones))

    async def delete_finished_copies(self) -> None:
        """An expired artifact's delivery stays until it is acknowledged, and a dead entry stays too."""
        for copies in list(self._copies.values()):
            if copies.with_expired():
                with suppress(NotFound, StreamReplaced):
                    await copies.update(self._connection)  # sequences mean nothing in a stream made anew
                    for subject in copies.with_expired():
                        until = await self._finished(copies.stream, subject)
                        await self._delete(copies.stream, copies.take_expired(subject, until))

    async def _finished(self, stream: Stream, subject: str) -> int:
        """The sequence up to which no work waits on a subject."""
        if stream == self._connection.streams.queues:
            return 0 if subject.split(".")[2] == "dead" else LAST
        try:
            info = await self._connection.jetstream.request(
                f"CONSUMER.INFO.{stream.name}.{subject.rpartition('.')[2]}"
            )
        except NotFound:
            return LAST
        return int(info["ack_floor"]["stream_seq"])

    async def _delete(self, stream: Stream, sequences: Sequence[int]) -> None:
        share, done = _OVERWRITING_SHARE[self._connection.jetstream.rewrites_blocks], 0
        while done < len(sequences) and (started := time.monotonic()) > self._overwritten_until:
            await self._erase(stream, sequences[done : (done := done + 1)])
            spent = (time.monotonic() - started) / share
            self._overwritten_until = max(self._overwritten_until, started - 1 / share) + spent
        await self._erase(stream, sequences[done:], overwrite=False)

    async def _erase(self, stream: Stream, sequences: Sequence[int], overwrite: bool = True) -> None:
        jetstream = self._connection.jetstream
        # The stream takes no writes during a rewrite, so those go one at a time.
        step = _DELETED_AT_ONCE if not overwrite else 1 if jetstream.rewrites_blocks else _OVERWRITTEN_AT_ONCE
        for start in range(0, len(sequences), step):
            await asyncio.gather(
                *(
                    jetstream.erase(stream, each, overwrite=overwrite)
                    for each in sequences[start : start + step]
                )
            )

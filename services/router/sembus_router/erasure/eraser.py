"""Taking off the disk what is forgotten, what has expired, and batches that were never committed."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress

import structlog
from prometheus_client import Counter

from sembus_core.errors import InvalidInput, NotFound, StoreFull
from sembus_core.log import LogReader, ranges
from sembus_core.log.database import State
from sembus_core.nats import MESSAGE_ID, Connection, Outgoing, Stream, StreamReplaced
from sembus_core.nats.streams import nanoseconds
from sembus_core.protocol.base import Message
from sembus_router.delivery.outbox import DeadEntry
from sembus_router.erasure.copies import Copies
from sembus_router.erasure.expirer import Expirer
from sembus_router.erasure.removing import Remover

_INTERVAL_SECONDS = 1.0
_EXPIRY_INTERVAL_SECONDS = 5.0
_COPIES_LIFE_SECONDS = 60.0
_ROWS_PER_STEP = 4_000
_STAGING_LIFE_SECONDS = 3600
_ERROR_FORGOTTEN = "its error was erased, because one of its artifacts was forgotten"

_ERASED = Counter("sembus_erased_records", "Records taken out of the log", ["cause"])

logger = structlog.get_logger()


class _Progress(Message):
    """Stored format."""

    epoch: str  # of the log
    erased: int  # what was removed up to this sequence has left the streams


class Eraser:
    """One router runs it. Two at once only repeat work."""

    def __init__(
        self,
        connection: Connection,
        log: LogReader,
        routed: Callable[[], int] = lambda: 0,
        sweep: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """All up to the sequence `routed()` is routed, but for delayed artifacts that are not yet due.

        `sweep` removes the copies of finished deliveries, which is quicker than erasing each.
        """
        self._sweep = sweep
        self._remover = Remover(connection)
        self._connection = connection
        self._log = log
        self._expirer = Expirer(log, routed)
        # Not among the checkpoints, where a write would void the lease's compare-and-set.
        self._subject = f"{connection.subjects.namespace}.erased"
        self._progress = Stream(connection.subjects.stream("erased"), (self._subject,), last_only=True)
        self._erased: int | None = None
        self._copies: dict[str, Copies] = {}
        self._erased_at = 0.0

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_expiring())  # apart, because erasing much takes long
            while True:
                await self.erase_removed()
                self._drop_old_copies()
                await self.drop_batches(time.time_ns() - nanoseconds(_STAGING_LIFE_SECONDS))
                await asyncio.sleep(_INTERVAL_SECONDS)

    async def _keep_expiring(self) -> None:
        while True:
            more = await self.expire()
            await asyncio.sleep(0 if more else _EXPIRY_INTERVAL_SECONDS)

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
            while True:
                rows, tombstones, until = ranges.removals(self._log.revisions, self._erased, _ROWS_PER_STEP)
                if not rows and not tombstones:
                    return
                forgotten = [row.sequence for row in rows if row.forgotten]
                # Repeats go first, because to a new reader one would count once its original is gone.
                ordered = sorted(rows, key=lambda row: row.state != State.REPEAT)
                expired = [row.sequence for row in ordered if not row.forgotten]
                await self._remover.overwrite(self._connection.streams.log, forgotten)
                await self._delete(self._connection.streams.log, expired)
                await self._clean_queues(tombstones, set(forgotten), expired)
                if tombstones:
                    await self._erase_deliveries(tombstones)
                _ERASED.labels("forgotten").inc(len(forgotten))
                _ERASED.labels("expired").inc(len(expired))
                if tombstones:
                    logger.info("erased", artifacts=len(tombstones))
                await self._save(until)
        except BaseException:
            self._copies = {}  # they may have given up rows that are not erased yet
            raise

    async def drop_batches(self, before_ns: int) -> None:
        log = self._log
        for batch in log.revisions.abandoned(before_ns):
            await log.catch_up()  # the commit may be among what is still unread
            if log.revisions.batch(batch).committed is None:
                async for messages in log.staged(batch, log.position):
                    await self._remover.overwrite(
                        self._connection.streams.log, [each.sequence for each in messages]
                    )
                log.revisions.drop_batch(batch)

    async def _load(self) -> int:
        connection = self._connection
        end = await self._log.catch_up()
        with suppress(InvalidInput):
            stored = await connection.jetstream.last(self._progress, self._subject)
            if stored:
                progress = _Progress.decode(stored.body)
                if progress.epoch == self._log.epoch and progress.erased <= end:
                    return progress.erased
        return 0

    async def _save(self, erased: int) -> None:
        self._erased = erased
        body = _Progress(epoch=self._log.epoch, erased=erased).encode()
        with suppress(StoreFull):
            await self._connection.store(Outgoing(self._progress, self._subject, body))

    async def _copies_in(self, stream: Stream) -> Copies:
        copies = self._copies.setdefault(stream.name, Copies(stream))
        await copies.update(self._connection)
        return copies

    async def _clean_queues(
        self, tombstones: list[tuple[int, str]], forgotten: set[int], expired: list[int]
    ) -> None:
        stream = self._connection.streams.queues
        with suppress(NotFound, StreamReplaced):
            copies = await self._copies_in(stream)
            await self._remover.overwrite(stream, copies.take_forgotten(tombstones))
            await self._delete(stream, copies.take_expired(expired))
            if forgotten:
                copies.dead_joins = [at for at in copies.dead_joins if await self._keeps_error(at, forgotten)]

    async def _keeps_error(self, sequence: int, forgotten: Collection[int]) -> bool:
        """A handler's error may quote any member of its join or batch, so it goes with each of them."""
        connection = self._connection
        stream = self._connection.streams.queues
        message = await connection.jetstream.get(stream, sequence)
        if message is None:
            return False
        entry = DeadEntry.decode(message.body)
        if entry.reason == _ERROR_FORGOTTEN:
            return False
        if not any(revision in forgotten for revision in entry.members):
            return True
        body = entry.model_copy(update={"reason": _ERROR_FORGOTTEN}).encode()
        headers = {MESSAGE_ID: f"{message.headers[MESSAGE_ID]}-erased"}
        await connection.store(Outgoing(stream, message.subject, body, headers))
        await self._remover.overwrite(stream, [sequence])
        return False

    async def _erase_deliveries(self, tombstones: list[tuple[int, str]]) -> None:
        connection = self._connection
        streams = self._connection.streams
        self._erased_at = time.monotonic()
        if self._sweep:
            await self._sweep()
        listed = await connection.jetstream.streams(f"{connection.subjects.namespace}.delivery.>")
        names = [each["config"]["name"] for each in listed if each["state"]["messages"]]
        for name in self._copies.keys() - {*names, streams.queues.name, streams.held.name}:
            del self._copies[name]
        # The held ones first: one that is released meanwhile is then among the others.
        for stream in (streams.held, *map(streams.deliveries_named, names)):
            with suppress(NotFound, StreamReplaced):  # a stream ends with its last subscription
                copies = await self._copies_in(stream)
                await self._remover.overwrite(stream, copies.take_forgotten(tombstones))

    def _drop_old_copies(self) -> None:
        """What is known of the deliveries only serves a run of `forget` calls."""
        if time.monotonic() > self._erased_at + _COPIES_LIFE_SECONDS:
            self._copies = {name: each for name, each in self._copies.items() if "~deliveries~" not in name}

    async def _delete(self, stream: Stream, sequences: list[int]) -> None:
        """Expired messages are overwritten as far as time allows. The others go with their blocks."""
        await self._remover.delete(stream, await self._remover.overwrite_some(stream, sequences))

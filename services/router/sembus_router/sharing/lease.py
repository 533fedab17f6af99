"""Which shares this router holds. All routers write one checkpoint, each only if nobody else has since."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sembus_core.errors import Conflict, SembusError
from sembus_core.log import LogReader
from sembus_core.nats import Connection, Outgoing, StreamReplaced
from sembus_core.position import Mark, Position
from sembus_router.sharing.checkpoint import Checkpoint, Router, ShareProgress

_TAKEOVER_SECONDS = 5.0
_HEARTBEAT_SECONDS = 1.0
_LONGEST_LOOK_SECONDS = 0.4  # the most that one look at the checkpoint adds to another router's silence
_INTERVAL_SECONDS = 0.2  # between two saves; the work since the last one is done again after a crash
_RELEASE_SECONDS = 1.0


class SharesMoved(SembusError):
    """This router holds other shares than it should, or than it thought."""


class Lease:
    def __init__(
        self, connection: Connection, log: LogReader, identity: str, reads_all: Callable[[], bool]
    ) -> None:
        self.checkpoint = Checkpoint.empty(log.epoch)  # as stored, but for the held shares
        self.held: dict[int, ShareProgress] = {}
        self.position = Position("routing")  # wakes those who wait for any share
        self.identity = identity
        self._connection = connection
        self._log = log
        self._reads_all = reads_all
        self._subject = connection.subjects.checkpoint("router")
        self._sequence = 0  # of the stored checkpoint
        self._stored = b""  # its body
        self._heard: dict[str, tuple[int, float]] = {}  # each router's beat, and for how long it has stood
        self._looked_at = 0.0
        self._rested = 0.0  # seconds since the last look in which this router chose not to look
        self._silent: frozenset[str] = frozenset()
        self._beat_at = 0.0
        self._watchers = 0
        self._lock = asyncio.Lock()

    async def acquire(self) -> None:
        """Give up what is another's due, and take what is this router's and free. No work may be running."""
        await self._connection.ensure_stream(self._connection.streams.checkpoints)
        async with self._lock:
            while True:
                await self._load()
                await self._follow_rewind()
                self._beat()
                due = self.checkpoint.due_to(self.identity)
                for number, share in enumerate(self.checkpoint.shares):
                    if share.holder in (None, self.identity):
                        share.holder = self.identity if number in due else None
                        share.waiting = None
                with suppress(Conflict):
                    await self._store()
                    break
            shares = enumerate(self.checkpoint.shares)
            self.held = {number: share for number, share in shares if share.holder == self.identity}

    async def keep(self, note_progress: Callable[[], None]) -> None:
        """Save progress, and watch the other routers. Raises SharesMoved."""
        while True:
            await asyncio.sleep(_INTERVAL_SECONDS)
            note_progress()
            if self._is_at_rest():
                self._rested += _INTERVAL_SECONDS
            else:
                await self.refresh()
                await self.save()
            self.position.advance()
            due = self.checkpoint.due_to(self.identity)
            free = {number for number in due if self.checkpoint.shares[number].holder is None}
            if free or self.held.keys() - due or not self._holds_all():
                raise SharesMoved

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Meanwhile the other routers' progress is read at every interval."""
        self._watchers += 1
        try:
            yield
        finally:
            self._watchers -= 1

    async def refresh(self) -> None:
        async with self._lock:
            await self._load()

    async def save(self) -> None:
        """Raises SharesMoved, and stores nothing, if another router has taken over."""
        async with self._lock:
            while self._holds_all():
                if time.monotonic() - self._beat_at > _HEARTBEAT_SECONDS:
                    self._beat()
                try:
                    return await self._store()
                except Conflict:
                    self._beat_at = 0
                    await self._load()
        raise SharesMoved

    async def release(self) -> None:
        """Let the others take over at once."""
        with suppress(SembusError, TimeoutError):
            async with asyncio.timeout(_RELEASE_SECONDS), self._lock:
                while True:
                    await self._load()
                    self.checkpoint.remove(self.identity)
                    with suppress(Conflict):
                        return await self._store()

    def is_fresh(self) -> bool:
        """Whether no other router can have taken over yet."""
        return time.monotonic() - self._beat_at < _TAKEOVER_SECONDS / 2

    async def _follow_rewind(self) -> None:
        """After a power loss the log may have lost records that the checkpoint has passed."""
        mark = Mark(*self.checkpoint.mark)
        try:
            await self._connection.jetstream.require_mark(
                self._connection.streams.log, mark if mark.sequence else None
            )
            end = await self._log.end()
        except StreamReplaced:
            end = await self._last_before(mark)
            self.checkpoint.mark = 0, 0
        for share in self.checkpoint.shares:
            share.rewind(end)

    async def _last_before(self, mark: Mark) -> int:
        """The sequence of the last record that is no newer than the mark, by bisection."""
        low = 0
        high = min(mark.sequence, await self._log.end())
        while low < high:
            middle = (low + high + 1) // 2
            found = await self._connection.jetstream.next(self._connection.streams.log, middle - 1)
            if found and found.time_ns <= mark.time_ns:
                low = middle
            else:
                high = middle - 1
        return low

    def _is_at_rest(self) -> bool:
        """With nothing to save, nobody waiting and no share on the move, a look at each beat is enough."""
        if self._watchers or time.monotonic() - self._beat_at > _HEARTBEAT_SECONDS:
            return False
        checkpoint = self.checkpoint
        return (
            not any(silence for _, silence in self._heard.values())
            and checkpoint.due_to(self.identity) == self.held.keys()
            and checkpoint.encode() == self._stored
        )

    def _holds_all(self) -> bool:
        """`_load` keeps the object of a held share for as long as the stored checkpoint names this router."""
        return all(self.checkpoint.shares[number] is share for number, share in self.held.items())

    def _beat(self) -> None:
        """Raise this router's heartbeat, and free the shares of the routers that have fallen silent."""
        self._beat_at = time.monotonic()
        checkpoint = self.checkpoint
        own = checkpoint.routers.get(self.identity, Router(beat=0, reads_all=True))
        checkpoint.routers[self.identity] = Router(own.beat + 1, self._reads_all())
        for name in checkpoint.routers.keys() & self._silent:
            checkpoint.remove(name)

    async def _store(self) -> None:
        self.checkpoint.mark = max(self.checkpoint.mark, self._log.progress.mark or (0, 0))
        body = self.checkpoint.encode()
        if body == self._stored:
            return
        guard = {"Nats-Expected-Last-Subject-Sequence": str(self._sequence)}
        stream = self._connection.streams.checkpoints
        self._stored = b""  # if this fails, the next load starts from what is stored
        self._sequence = await self._connection.store(Outgoing(stream, self._subject, body, guard))
        self._stored = body

    async def _load(self) -> None:
        stored = await self._connection.jetstream.last(self._connection.streams.checkpoints, self._subject)
        if not self._stored or not stored or stored.sequence != self._sequence:
            checkpoint = Checkpoint.decode(stored.body) if stored else None
            if checkpoint is None or checkpoint.epoch != self._log.epoch:
                checkpoint = Checkpoint.empty(self._log.epoch)
            for number, share in self.held.items():
                if checkpoint.shares[number].holder == self.identity:
                    share.holder = self.identity
                    checkpoint.shares[number] = share
            self.checkpoint = checkpoint
            self._sequence = stored.sequence if stored else 0
            self._stored = stored.body if stored else b""
            self.position.advance()
        self._count_silence()

    def _count_silence(self) -> None:
        """While this router could not look, for want of a server or of CPU, others may not have written."""
        now = time.monotonic()
        step = min(now - self._looked_at, _LONGEST_LOOK_SECONDS + self._rested)
        self._looked_at = now
        self._rested = 0
        earlier = self._heard
        self._heard = {}
        for name in self.checkpoint.routers.keys() - {self.identity}:
            beat, silence = earlier.get(name, (-1, 0))
            latest = self.checkpoint.routers[name].beat
            silence = silence + step if latest == beat else 0
            self._heard[name] = (latest, silence)
        self._silent = frozenset(
            name for name, (_, silence) in self._heard.items() if silence > _TAKEOVER_SECONDS
        )

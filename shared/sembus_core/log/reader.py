"""The log as its readers see it: decoded once, with repeats, open batches and removed records left out."""

import asyncio
import itertools
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from sembus_core.errors import NotFound
from sembus_core.fairness import BULK_ARTIFACTS, LOG_CACHE_BYTES, PAGE_ARTIFACTS, STEP_BYTES
from sembus_core.log import expiry, ranges
from sembus_core.log.codec import payload_limit
from sembus_core.log.conditional import ConditionalWrites
from sembus_core.log.database import Row, State, checkpoint
from sembus_core.log.entries import Entry, Event, Forgotten, Page, Published
from sembus_core.log.fold import Fold, at_commit, oversize
from sembus_core.log.messages import LogMessages
from sembus_core.log.recent import RecentPages
from sembus_core.log.records import REF_HEADER, Commit, LogRecord, Staged, known_artifact, read_record
from sembus_core.log.revisions import LAST, RevisionIndex
from sembus_core.nats import Connection, Outgoing, Stored
from sembus_core.pacing import Pace, paced
from sembus_core.position import Position
from sembus_core.protocol.artifacts import ArtifactName, StoredArtifact
from sembus_core.protocol.base import Message

_FOLDED_TOGETHER = 64  # records
_DOUBTS = 20
_DOUBT_SECONDS = 0.5
_OLDER_ROWS = 1024
# The index's write-ahead log is emptied after about so many pages: one for a row, and a few for a step.
_CHECKPOINT_PAGES = 8192
_STEP_PAGES = 4
_DISK = ThreadPoolExecutor(1, "log")  # its own, so that following never waits behind a filter or a fit


class LogReader:
    """`follow` must be running for `position` to advance."""

    def __init__(self, connection: Connection, revisions: RevisionIndex, epoch: str, end: int) -> None:
        self.epoch = epoch
        self.revisions = revisions
        self.messages = LogMessages(connection, epoch)
        self.progress = Position("the reader of the log", revisions.position, end)
        self.conditional = ConditionalWrites(connection, revisions, self.progress)
        # Awaited between the reads of a backlog. True asks for a short read, as more urgent work is about.
        self.give_way: Callable[[], Awaitable[bool]] | None = None
        self.watch: Callable[[list[Stored]], None] | None = None  # sees each message before it is folded
        self._connection = connection
        self._stream = connection.streams.log
        self._recent = RecentPages(revisions.position)
        self._paging: dict[object, int] = {}  # how far each reader of pages has come
        self._written = 0

    @classmethod
    async def open(cls, connection: Connection, folder: Path) -> Self:
        state = await connection.ensure_stream(connection.streams.log)
        revisions = RevisionIndex(folder / "ledger.sqlite", state.epoch, state.end)
        return cls(connection, revisions, state.epoch, state.end)

    def close(self) -> None:
        self.revisions.close()

    @property
    def connection(self) -> Connection:
        return self._connection

    @property
    def position(self) -> int:
        return self.revisions.position

    @property
    def horizon(self) -> int:
        """A fold that was saved before this position may hold expired artifacts, and must ask `current`."""
        return expiry.horizon(self.revisions)

    def current(self, ref: str) -> int | None:
        """The current revision; None if there is none, or it is forgotten or expired."""
        return self.revisions.current(ref)

    def is_forgotten(self, ref: str | None, sequence: int) -> bool:
        return self.revisions.is_forgotten(ref, sequence)

    def is_gone(self, ref: str, revision: int) -> bool:
        """Whether it is forgotten or expired. Another replica may know of one that is not yet read here."""
        if self.is_forgotten(ref, revision):
            return True
        read = revision <= self.position and self.revisions.state(ref, revision) != State.STAGED
        return read and self.current(ref) is None

    def is_visible(self, ref: str, agent: str) -> bool:
        """Whether the current revision lets the agent see any. Each may still hide itself."""
        row = self.revisions.current_row(bytes.fromhex(ref))
        return row is not None and row.is_visible_to(agent)

    async def end(self) -> int:
        """Ask the server where the log ends now."""
        end = (await self._connection.jetstream.state(self._stream)).end
        self.progress.end = max(self.progress.end, end)
        return end

    async def catch_up(self) -> int:
        """See all that anyone has written so far, and return a position that covers it."""
        await self.progress.reach(await self.end())
        return self.position

    async def get(self, name: ArtifactName, agent: str, revision: int | None = None) -> StoredArtifact:
        """What an agent may not see does not exist for it."""
        ref, missing = bytes.fromhex(name.ref), None
        while True:
            row = self.revisions.current_row(ref)
            if row is None or row == missing or not row.is_visible_to(agent):
                break
            state = self.revisions.state(name.ref, min(revision, LAST)) if revision else row.state
            if state is None or state < State.REPEAT:  # a repeat can be got, because its receipt names it
                break
            artifact = await self.artifact(revision or row.sequence)
            if artifact and artifact.is_visible_to(agent):
                return artifact
            if artifact:
                break
            missing = row  # it may have been replaced, and have expired, meanwhile
            await self.catch_up()
        which = f" at revision {revision}" if revision else ""
        raise NotFound(
            f"{name.producer} has no artifact {name.id[:80]!r}{which}; check the id and the producer"
        )

    async def artifact(self, revision: int) -> StoredArtifact | None:
        """For the services' own use: it asks nothing about who may see it."""
        return (await self.artifacts([revision])).get(revision)

    async def artifacts(self, revisions: Iterable[int]) -> dict[int, StoredArtifact]:
        wanted = set(revisions)
        messages = await self.messages.at(wanted)
        # A leader that was cut off answers for some seconds more, and knows nothing of what came since.
        for _ in range(_DOUBTS if self._connection.clustered else 0):
            missing = [each for each in wanted - messages.keys() if self.revisions.holds(each)]
            if not missing:
                break
            await asyncio.sleep(_DOUBT_SECONDS)
            messages |= await self.messages.at(missing)
        found = await paced(self._artifact_in, messages.values())
        return {artifact.revision: artifact for artifact in found if artifact}

    def artifact_of(self, row: Row, message: Stored) -> StoredArtifact | None:
        """Of a revision that the index has listed."""
        if self.is_forgotten(row.ref.hex(), row.sequence):
            return None
        return known_artifact(message, self.epoch, payload_limit(self._connection.nc.max_payload), row.type)

    def _artifact_in(self, message: Stored) -> StoredArtifact | None:
        record = self._read(message)
        entry = record.entry if isinstance(record, Staged) else record
        return entry.artifact if isinstance(entry, Published) and self._is_kept(entry) else None

    async def append(self, topic: str, agent: str, body: Message, *, about: str | None = None) -> int:
        """Write an Event, to be erased with the artifact whose ref is `about`. Return once it is read."""
        subject = self._connection.subjects.event(topic, agent)
        headers = {REF_HEADER: about} if about else {}
        sequence = await self._connection.store(Outgoing(self._stream, subject, body.encode(), headers))
        await self.progress.reach(sequence)
        return sequence

    async def events(self, topic: str, *, until: int, after: int = 0) -> AsyncGenerator[Event]:
        """One topic's events in a range, without reading the artifacts in between."""
        await self.progress.reach(until)
        async with self.messages.reader(after, self._connection.subjects.event(topic, "*")) as reader:
            async for messages in reader.drain(until):
                for record in map(self._read, messages):
                    if not isinstance(record, Event) or record.sequence > until:
                        continue
                    if self._is_kept(record) and not self.revisions.is_void(record.sequence):
                        yield record

    async def staged(self, batch: str, until: int) -> AsyncGenerator[list[Stored]]:
        """The messages of a batch that are still in the log."""
        agent, _, token = batch.partition(".")
        after = max(self.revisions.batch(batch).first - 1, 0)
        async with self.messages.reader(after, self._connection.subjects.stage(agent, token, ">")) as reader:
            async for messages in reader.drain(until):
                yield [message for message in messages if message.sequence <= until]

    async def pages(
        self,
        after: int,
        until: int | None = None,
        types: Collection[str] | None = None,
        size: int = PAGE_ARTIFACTS,
    ) -> AsyncGenerator[Page]:
        """The entries after a sequence, for ever or up to `until`. Raises Unavailable if NATS is away.

        With `types`, artifacts of other types are left out, and are not read from the stream again.
        A page has about `size` entries at most.
        """
        reader = object()
        try:
            while until is None or after < until:
                self._paging[reader] = after
                if self.position <= after:
                    await self.progress.until(lambda: self.position > after, None)  # noqa: B023
                if after >= self._recent.after:
                    pages = [self._recent.page(after, size)]
                else:
                    older = await self._older_page(after, min(self._recent.after, until or LAST), types)
                    pages = older.parts(size)
                for page in pages:
                    after = page.position if until is None else min(page.position, until)
                    yield Page(self._chosen(page.entries, after, types), after)
                    if self.position > after:
                        await asyncio.sleep(0)  # pages from memory must not keep other tasks waiting
        finally:
            self._paging.pop(reader, None)

    async def follow(self) -> None:
        """Take in the log as it grows."""
        async with self.messages.reader(self.position) as reader:
            while True:
                short = reader.pending > BULK_ARTIFACTS and self.give_way and await self.give_way()
                messages = await reader.follow(self.progress, BULK_ARTIFACTS if short else PAGE_ARTIFACTS)
                if messages is not None:
                    await self._apply(messages, reader.position)
                if self._written > _CHECKPOINT_PAGES:
                    self._written = 0
                    await asyncio.get_running_loop().run_in_executor(_DISK, checkpoint, self.revisions.path)

    async def _apply(self, messages: list[Stored], position: int) -> None:
        if self.watch:
            self.watch(messages)
        records = await paced(self._read, messages)
        # A commit is a step of its own, because its page may be large.
        ends = {
            end for at, record in enumerate(records) if isinstance(record, Commit) for end in (at, at + 1)
        }
        for start, end in itertools.pairwise(sorted({0, *ends, len(records)})):
            await self._step(records[start:end], messages[start:end], messages[end - 1].sequence)
        if position > self.position:
            await self._step([], [], position)

    async def _step(self, records: list[LogRecord], messages: list[Stored], position: int) -> None:
        index, pace = self.revisions, Pace()
        fold = Fold(index, self.epoch, lambda: min(self._paging.values(), default=LAST))
        changes, size = index.db.total_changes, sum(len(message.body) for message in messages)
        with index.advancing(position):
            if position - index.position > len(messages):
                index.gap = position
            commit = records[0] if records else None
            if isinstance(commit, Commit) and fold.is_due(commit):
                async for staged in self.staged(commit.batch, position):
                    for message, record in zip(staged, await paced(self._read, staged), strict=True):
                        if isinstance(record, Staged) and index.unstage(message.sequence):
                            await self._add(
                                fold, at_commit(record.entry, position, commit.time_ns), message, pace
                            )
                            size += len(message.body)
            pairs = list(zip(records, messages, strict=True))
            for start in range(0, len(pairs), _FOLDED_TOGETHER):
                run = pairs[start : start + _FOLDED_TOGETHER]
                if not fold.add_all(run):
                    for record, message in run:
                        await self._add(fold, record, message, pace)
                elif pace.is_due():
                    await pace.pause()
        self._written += index.db.total_changes - changes + _STEP_PAGES
        self._recent.add(Page(fold.entries, position), size)
        if fold.expired:
            self._recent.drop(fold.expired)
        self.progress.advance(position)

    async def _add(self, fold: Fold, record: LogRecord, message: Stored, pace: Pace) -> None:
        doubted = fold.doubted(record)
        repeatable = not doubted or await self._connection.jetstream.get(self._stream, doubted) is not None
        for _ in fold.add(record, message, repeatable):
            if pace.is_due():
                await pace.pause()
        if pace.is_due():
            await pace.pause()

    async def _older_page(self, after: int, until: int, types: Collection[str] | None) -> Page:
        """Read again what has left memory. The revision index says which messages count."""
        rows, tombstones, until = ranges.span(self.revisions, after, until, types, _OLDER_ROWS)
        room = min(STEP_BYTES, LOG_CACHE_BYTES // len(self._paging))
        for row in rows:
            room -= row.size
            if room < 0:
                until = row.position
                break
        rows = [row for row in rows if row.position <= until]
        messages = await self.messages.of(rows)
        found = (row for row in rows if row.sequence in messages)
        entries = await paced(lambda row: self._entry_of(row, messages[row.sequence]), found)
        entries += [tombstone for tombstone in tombstones if tombstone.sequence <= until]
        return Page(sorted(entries, key=lambda entry: entry.sequence), until)

    def _entry_of(self, row: Row, message: Stored) -> Entry:
        record = self._read(message)
        if isinstance(record, Staged):
            return at_commit(record.entry, row.position, row.time_ns)
        return oversize(record) if isinstance(record, Commit) else record

    def _chosen(self, entries: list[Entry], until: int, types: Collection[str] | None) -> list[Entry]:
        if types is not None:
            entries = [e for e in entries if not isinstance(e, Published) or e.brief.type in types]
        return [entry for entry in entries if entry.sequence <= until and self._is_kept(entry)]

    def _is_kept(self, entry: Entry) -> bool:
        if isinstance(entry, Forgotten):
            return True
        written = entry.brief.revision if isinstance(entry, Published) else entry.sequence
        return not self.revisions.is_forgotten(entry.ref, written)

    def _read(self, message: Stored) -> LogRecord:
        return read_record(message, self.epoch, payload_limit(self._connection.nc.max_payload))

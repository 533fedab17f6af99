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

_RECORDS_PER_INSERT = 64
_STALE_LEADER_RETRIES = 20
_STALE_LEADER_RETRY_SECONDS = 0.5
_ROWS_PER_OLDER_PAGE = 1024
# SQLite's write-ahead log is emptied at about this size. A changed row counts as one of its pages.
_WAL_CHECKPOINT_PAGES = 8192
_WAL_PAGES_PER_STEP = 4
# Checkpoints have a thread of their own, so that following the log never waits behind a filter or a fit.
_CHECKPOINT_THREAD = ThreadPoolExecutor(1, "log")


class LogReader:
    """`follow` must be running for `position` to advance."""

    def __init__(self, connection: Connection, revisions: RevisionIndex, epoch: str, end: int) -> None:
        self.epoch = epoch
        self.revisions = revisions
        self.messages = LogMessages(connection, epoch)
        self.progress = Position("the reader of the log", revisions.position, end)
        self.conditional = ConditionalWrites(connection, revisions, self.progress)
        self.expects_urgent_work: Callable[[], bool] = lambda: False  # while it is true, reads are short
        self.give_way: Callable[[], Awaitable[object]] | None = None  # awaited between a backlog's reads
        self.watch: Callable[[list[Stored]], None] | None = None  # sees each message before it is folded
        self._connection = connection
        self._stream = connection.streams.log
        self._recent = RecentPages(revisions.position)
        self._paging: dict[object, int] = {}  # how far each reader of pages has come
        self._wal_pages = 0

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
        """Whether the agent may see the current revision. An older one may still be hidden from it."""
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
        artifact = await self._find(name, agent, revision)
        if artifact and artifact.is_visible_to(agent):
            return artifact
        which = f" at revision {revision}" if revision else ""
        raise NotFound(
            f"{name.producer} has no artifact {name.id[:80]!r}{which}; check the id and the producer"
        )

    async def _find(self, name: ArtifactName, agent: str, revision: int | None) -> StoredArtifact | None:
        """A revision, by default the current one, of an artifact whose current revision the agent may see."""
        tried = None
        while True:
            row = self.revisions.current_row(bytes.fromhex(name.ref))
            if row is None or row == tried or not row.is_visible_to(agent):
                return None
            state = self.revisions.state(name.ref, min(revision, LAST)) if revision else row.state
            if state is None or state < State.REPEAT:  # a repeat can be got, because its receipt names it
                return None
            artifact = await self.artifact(revision or row.sequence)
            if artifact:
                return artifact
            # The message is gone. The revision may have been replaced, and have expired, meanwhile.
            tried = row
            await self.catch_up()

    async def artifact(self, revision: int) -> StoredArtifact | None:
        """For the services' own use: it asks nothing about who may see it."""
        return (await self.artifacts([revision])).get(revision)

    async def artifacts(self, revisions: Iterable[int]) -> dict[int, StoredArtifact]:
        wanted = set(revisions)
        messages = await self.messages.at(wanted)
        if self._connection.clustered:
            await self._fetch_missing(wanted, messages)
        found = await paced(self._artifact_in, messages.values())
        return {artifact.revision: artifact for artifact in found if artifact}

    async def _fetch_missing(self, wanted: set[int], messages: dict[int, Stored]) -> None:
        """A leader that was cut off answers for some seconds more, and knows nothing of what came since."""
        for _ in range(_STALE_LEADER_RETRIES):
            missing = [revision for revision in wanted - messages.keys() if self.revisions.holds(revision)]
            if not missing:
                return
            await asyncio.sleep(_STALE_LEADER_RETRY_SECONDS)
            messages.update(await self.messages.at(missing))

    def artifact_of(self, row: Row, message: Stored) -> StoredArtifact | None:
        """Decode a revision that the index has listed. None if it was forgotten since."""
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
                size = BULK_ARTIFACTS if self.expects_urgent_work() else PAGE_ARTIFACTS
                is_awaited = self.progress.end > self.position
                if self.give_way and reader.pending and not is_awaited:
                    await self.give_way()
                messages = await reader.follow(self.progress, size)
                if messages is not None:
                    await self._apply(messages, reader.position)
                if self._wal_pages > _WAL_CHECKPOINT_PAGES:
                    self._wal_pages = 0
                    await asyncio.get_running_loop().run_in_executor(
                        _CHECKPOINT_THREAD, checkpoint, self.revisions.path
                    )

    async def _apply(self, messages: list[Stored], position: int) -> None:
        if self.watch:
            self.watch(messages)
        records = await paced(self._read, messages)
        # A commit is a step of its own, because its page may be large.
        cuts = {0, len(records)}
        for number, record in enumerate(records):
            if isinstance(record, Commit):
                cuts.update((number, number + 1))
        for start, end in itertools.pairwise(sorted(cuts)):
            await self._step(records[start:end], messages[start:end], messages[end - 1].sequence)
        if position > self.position:
            await self._step([], [], position)

    async def _step(self, records: list[LogRecord], messages: list[Stored], position: int) -> None:
        """Fold records into the index in one transaction, and make a page of the entries that count."""
        index = self.revisions
        pace = Pace()
        fold = Fold(index, self.epoch, self._slowest_page_reader)
        changes_before = index.db.total_changes
        size = sum(len(message.body) for message in messages)
        with index.advancing(position):
            some_are_erased = position - index.position > len(messages)
            if some_are_erased:
                index.gap = position
            first = records[0] if records else None
            if isinstance(first, Commit) and fold.is_due(first):
                size += await self._add_staged(fold, first, pace)
            pairs = list(zip(records, messages, strict=True))
            for start in range(0, len(pairs), _RECORDS_PER_INSERT):
                await self._add_run(fold, pairs[start : start + _RECORDS_PER_INSERT], pace)
        self._wal_pages += index.db.total_changes - changes_before + _WAL_PAGES_PER_STEP
        self._recent.add(Page(fold.entries, position), size)
        if fold.expired:
            self._recent.drop(fold.expired)
        self.progress.advance(position)

    def _slowest_page_reader(self) -> int:
        return min(self._paging.values(), default=LAST)

    async def _add_staged(self, fold: Fold, commit: Commit, pace: Pace) -> int:
        """Read back the documents of a batch, which take effect at its commit. Return their bytes."""
        size = 0
        async for messages in self.staged(commit.batch, commit.sequence):
            records = await paced(self._read, messages)
            for record, message in zip(records, messages, strict=True):
                if isinstance(record, Staged) and self.revisions.unstage(message.sequence):
                    entry = at_commit(record.entry, commit.sequence, commit.time_ns)
                    await self._add(fold, entry, message, pace)
                    size += len(message.body)
        return size

    async def _add_run(self, fold: Fold, run: list[tuple[LogRecord, Stored]], pace: Pace) -> None:
        added_at_once = fold.add_all(run)
        if not added_at_once:
            for record, message in run:
                await self._add(fold, record, message, pace)
        if pace.is_due():
            await pace.pause()

    async def _add(self, fold: Fold, record: LogRecord, message: Stored, pace: Pace) -> None:
        doubted = fold.doubted(record)
        repeatable = True
        if doubted:  # a record cannot repeat a revision that has expired
            repeatable = await self._connection.jetstream.get(self._stream, doubted) is not None
        for _ in fold.add(record, message, repeatable):
            if pace.is_due():
                await pace.pause()
        if pace.is_due():
            await pace.pause()

    async def _older_page(self, after: int, until: int, types: Collection[str] | None) -> Page:
        """Read again what has left memory. The revision index says which messages count."""
        rows, tombstones, until = ranges.span(self.revisions, after, until, types, _ROWS_PER_OLDER_PAGE)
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
            entries = [
                entry for entry in entries if not isinstance(entry, Published) or entry.brief.type in types
            ]
        return [entry for entry in entries if entry.sequence <= until and self._is_kept(entry)]

    def _is_kept(self, entry: Entry) -> bool:
        if isinstance(entry, Forgotten):
            return True
        written = entry.brief.revision if isinstance(entry, Published) else entry.sequence
        return not self.revisions.is_forgotten(entry.ref, written)

    def _read(self, message: Stored) -> LogRecord:
        return read_record(message, self.epoch, payload_limit(self._connection.nc.max_payload))

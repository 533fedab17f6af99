"""The log as its readers see it: decoded once, with repeats, open batches and forgotten records left out."""

import asyncio
import bisect
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path
from typing import Self

from sembus_core.log.codec import payload_limit
from sembus_core.log.entries import Entry, Event, Forgotten, Page, Published, Rejected
from sembus_core.log.records import REF_HEADER, Commit, LogRecord, Staged, read_record
from sembus_core.log.revisions import RevisionIndex
from sembus_core.nats import Connection, Outgoing, Stored, StreamReader
from sembus_core.position import Position
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.base import Message

_PAGE = 256
_SHORT_READ = 64
# Recent pages stay in memory, so that readers near the end share one read of the stream.
_RECENT_ENTRIES = 20_000
_RECENT_BYTES = 32 * 1024 * 1024


class LogReader:
    """`follow` must be running for `position` to advance."""

    def __init__(self, connection: Connection, revisions: RevisionIndex, epoch: str, end: int) -> None:
        self.epoch = epoch
        self.revisions = revisions
        self.progress = Position("the reader of the log", revisions.position, end)
        # Awaited between the reads of a backlog. True asks for a short read, as more urgent work is about.
        self.give_way: Callable[[], Awaitable[bool]] | None = None
        self._connection = connection
        self._stream = connection.streams.log
        self._recent: list[tuple[Page, int]] = []  # each with its size in bytes
        self._recent_after = revisions.position
        self._recent_entries = self._recent_bytes = 0

    @classmethod
    async def open(cls, connection: Connection, folder: Path) -> Self:
        state = await connection.ensure_stream(connection.streams.log)
        revisions = RevisionIndex(folder / "ledger.sqlite", state.epoch, state.end)
        return cls(connection, revisions, state.epoch, state.end)

    def close(self) -> None:
        self.revisions.close()

    @property
    def position(self) -> int:
        return self.revisions.position

    def current(self, ref: str) -> int | None:
        """The current revision as of `position`; None if there is none, or it is forgotten."""
        return self.revisions.current(ref)

    def is_forgotten(self, ref: str | None, sequence: int) -> bool:
        return self.revisions.is_forgotten(ref, sequence)

    async def end(self) -> int:
        """Ask the server where the log ends now."""
        end = (await self._connection.jetstream.state(self._stream)).end
        self.progress.end = max(self.progress.end, end)
        return end

    async def artifact(self, revision: int) -> StoredArtifact | None:
        message = await self._connection.jetstream.get(self._stream, revision)
        record = self._read(message) if message else None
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
        async with self._reader(after, self._connection.subjects.event(topic, "*")) as reader:
            async for messages in reader.drain(until):
                for record in map(self._read, messages):
                    if isinstance(record, Event) and record.sequence <= until and self._is_kept(record):
                        yield record

    async def staged(self, batch: str, until: int) -> list[Published | Rejected]:
        """The messages of a batch that are still in the log."""
        agent, _, token = batch.partition(".")
        after = max(self.revisions.batch(batch)[0] - 1, 0)
        async with self._reader(after, self._connection.subjects.stage(agent, token, ">")) as reader:
            records = [self._read(message) async for messages in reader.drain(until) for message in messages]
        return [each.entry for each in records if isinstance(each, Staged) and each.entry.sequence <= until]

    async def pages(self, after: int, until: int | None = None) -> AsyncGenerator[Page]:
        """All entries after a sequence, for ever or up to `until`. Raises Unavailable if NATS is away."""
        while until is None or after < until:
            await self.progress.until(lambda: self.position > after, None)  # noqa: B023
            source = self._recent_page if after >= self._recent_after else self._older_pages
            async with aclosing(source(after)) as pages:
                async for page in pages:
                    after = page.position if until is None else min(page.position, until)
                    yield Page([e for e in page.entries if e.sequence <= after and self._is_kept(e)], after)
                    if after == until:
                        return
            await asyncio.sleep(0)  # pages from memory must not keep other tasks waiting

    async def follow(self) -> None:
        """Take in the log as it grows."""
        async with self._reader(self.position) as reader:
            while True:
                short = reader.pending > _SHORT_READ and self.give_way and await self.give_way()
                if messages := await reader.follow(self.progress, _SHORT_READ if short else _PAGE):
                    await self._apply(messages)
                elif messages is not None:
                    with self.revisions.advancing(reader.position):
                        pass
                    self._add_recent(Page([], reader.position), 0)

    async def _apply(self, messages: list[Stored]) -> None:
        records = [self._read(message) for message in messages]
        # A batch is read back at its commit, which needs its staged messages in the revision index first.
        start = 0
        for end, record in enumerate(records, 1):
            following = records[end] if end < len(records) else None
            if following is None or isinstance(record, Commit) or isinstance(following, Commit):
                batch = await self._committed_by(record)
                entries: list[Entry] = []
                with self.revisions.advancing(messages[end - 1].sequence):
                    for each in records[start:end]:
                        entries += self._fold(each, batch)
                size = sum(len(message.body) for message in messages[start:end])
                self._add_recent(Page(entries, self.position), _RECENT_BYTES // 2 if batch else size)
                start = end

    async def _committed_by(self, record: LogRecord) -> list[Published | Rejected]:
        """The batch that a record commits; a second commit commits nothing."""
        if isinstance(record, Commit):
            first, committed = self.revisions.batch(record.batch)
            if first and committed in (None, record.sequence):
                staged = await self.staged(record.batch, record.sequence)
                return [
                    replace(entry, sequence=record.sequence, time_ns=record.time_ns)
                    if isinstance(entry, Published)
                    else replace(entry, sequence=record.sequence)
                    for entry in staged
                ]
        return []

    def _fold(self, record: LogRecord, batch: list[Published | Rejected]) -> list[Entry]:
        revisions = self.revisions
        match record:
            case Published(ref=ref, artifact=artifact):
                return [record] if revisions.admit(ref, artifact.revision, artifact.idempotency_key) else []
            case Staged(entry=entry):
                revisions.stage(record.batch, entry.sequence, record.time_ns)
                revisions.mention(entry.ref, entry.sequence)
                return []
            case Commit():
                revisions.commit(record.batch, record.sequence)
                return [e for e in batch if isinstance(e, Rejected) or self._fold(e, [])]
            case Forgotten():
                revisions.forget(record.ref, record.sequence)
            case Event(ref=str(ref)) | Rejected(ref=ref):
                revisions.mention(ref, record.sequence)
        return [record]

    def _add_recent(self, page: Page, size: int) -> None:
        self._recent.append((page, size))
        self._recent_entries += len(page.entries) + 1
        self._recent_bytes += size
        while len(self._recent) > 1 and (
            self._recent_entries > _RECENT_ENTRIES or self._recent_bytes > _RECENT_BYTES
        ):
            oldest, oldest_size = self._recent.pop(0)
            self._recent_after = oldest.position
            self._recent_entries -= len(oldest.entries) + 1
            self._recent_bytes -= oldest_size
        self.progress.advance(page.position)

    async def _recent_page(self, after: int) -> AsyncGenerator[Page]:
        index = bisect.bisect_right(self._recent, after, key=lambda kept: kept[0].position)
        entries: list[Entry] = []
        position = after
        while index < len(self._recent) and len(entries) < _PAGE:
            page = self._recent[index][0]
            entries += [entry for entry in page.entries if entry.sequence > after]
            position, index = page.position, index + 1
        yield Page(entries, position)

    async def _older_pages(self, after: int) -> AsyncGenerator[Page]:
        """Read again what has left memory, and ask the revision index what was decided then."""
        async with self._reader(after) as reader:
            async for messages in reader.drain(self._recent_after):
                await self.progress.reach(messages[-1].sequence)
                entries: list[Entry] = []
                for record in map(self._read, messages):
                    if isinstance(record, Commit):
                        entries += await self._committed_by(record)
                    elif not isinstance(record, Staged):
                        entries.append(record)
                yield Page([entry for entry in entries if self._counted(entry)], messages[-1].sequence)
            yield Page([], reader.position)

    def _counted(self, entry: Entry) -> bool:
        if not isinstance(entry, Published) or entry.artifact.idempotency_key is None:
            return True
        return self.revisions.counted(entry.ref, entry.artifact.revision)

    def _is_kept(self, entry: Entry) -> bool:
        if isinstance(entry, Forgotten):
            return True
        written = entry.artifact.revision if isinstance(entry, Published) else entry.sequence
        return not self.revisions.is_forgotten(entry.ref, written)

    def _read(self, message: Stored) -> LogRecord:
        return read_record(message, self.epoch, payload_limit(self._connection.nc.max_payload))

    def _reader(self, after: int, subject: str | None = None) -> StreamReader:
        return StreamReader(self._connection, self._stream, after=after, subject=subject, epoch=self.epoch)

"""Writing and reading the history. A subject holds one block, so a look-up needs no index."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from cachetools import FIFOCache, LRUCache

from sembus_core.nats import Connection, Outgoing, Stored, Stream, StreamReader
from sembus_core.nats.streams import nanoseconds
from sembus_router.history.rows import BLOCK, Row, StoredRow, Timed, decode, encode, row_of

_CACHED_BLOCKS = 64
_ROWS_PER_MESSAGE = 1_500
_WRITTEN_BYTES = 4 * 1024**2
_MESSAGE_OVERHEAD_BYTES = 300
_MESSAGES_FETCHED_SINGLY = 4  # for more, a consumer is quicker


async def messages_on(
    connection: Connection, stream: Stream, subject: str, after: int, known: Mapping[int, Stored] = {}
) -> AsyncIterator[Stored]:
    """One subject's messages after a sequence, up to its present end. Those `known` are not fetched."""
    jetstream = connection.jetstream
    last = await jetstream.last(stream, subject)
    if last is None:
        return
    while after < last.sequence:
        message = known.get(after + 1)
        if message is None:
            break
        after += 1
        if message.subject == subject:
            yield message
    if last.sequence == after + 1:
        yield last
        return
    for _ in range(_MESSAGES_FETCHED_SINGLY):
        if after >= last.sequence:
            return
        message = await jetstream.next(stream, after, subject)
        if message is None:
            return
        after = message.sequence
        yield message
    if after < last.sequence:
        async with StreamReader(connection, stream, after=after, subject=subject) as reader:
            async for messages in reader.drain(last.sequence):
                for message in messages:
                    yield message


@dataclass
class _Block:
    position: int = 0
    rows: dict[int, list[tuple[int, StoredRow]]] = field(default_factory=dict)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class History:
    def __init__(self, connection: Connection, report: Callable[[str, str], None]) -> None:
        self.listeners: list[Callable[[Sequence[Row]], None]] = []  # hear what this router records
        self._connection = connection
        self._stream = connection.streams.history
        self._report = report
        self._blocks: LRUCache[int, _Block] = LRUCache(_CACHED_BLOCKS)
        self._written: FIFOCache[int, Stored] = FIFOCache(
            _WRITTEN_BYTES, lambda each: len(each.body) + _MESSAGE_OVERHEAD_BYTES
        )

    @property
    def kept_from_ns(self) -> int:
        return time.time_ns() - nanoseconds(self._stream.max_age)

    async def write(self, rows: Sequence[Row], time_ns: int | None = None) -> None:
        if not rows:
            return
        blocks: dict[int, list[Row]] = {}
        for row in rows:
            blocks.setdefault(row.revision // BLOCK, []).append(row)
        time_ns = time_ns or time.time_ns()
        messages = [
            Outgoing(self._stream, self._subject(block), encode(own[at : at + _ROWS_PER_MESSAGE], time_ns))
            for block, own in blocks.items()
            for at in range(0, len(own), _ROWS_PER_MESSAGE)
        ]
        for message, sequence in zip(messages, await self._connection.store_many(messages), strict=True):
            if len(message.body) < _WRITTEN_BYTES // 4:
                self._written[sequence] = Stored(sequence, time_ns, message.subject, message.body, {})
        for listener in self.listeners:
            listener(rows)

    async def read(self, revisions: Iterable[int]) -> dict[int, list[Timed]]:
        """Each revision's rows, in the order in which they were written."""
        wanted = list(revisions)
        since = self.kept_from_ns
        blocks = {number: await self._block(number) for number in {each // BLOCK for each in wanted}}
        return {
            revision: [
                (time_ns, row_of(row))
                for time_ns, row in blocks[revision // BLOCK].rows.get(revision, ())
                if time_ns >= since
            ]
            for revision in wanted
        }

    async def _block(self, number: int) -> _Block:
        block = self._blocks.setdefault(number, _Block())
        async with block.lock:
            async for message in messages_on(
                self._connection, self._stream, self._subject(number), block.position, self._written
            ):
                block.position = message.sequence
                try:
                    time_ns, rows = decode(message.body)
                    for row in rows:
                        revision = row[1]  # after the letter of its kind
                        block.rows.setdefault(revision, []).append((time_ns, row))
                except ValueError as error:
                    self._report(f"history record {message.sequence}", str(error))
        return block

    def _subject(self, block: int) -> str:
        return self._connection.subjects.history("artifacts", block)

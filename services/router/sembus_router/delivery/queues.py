"""Reading the built-in queues.

An `unmatched` entry that is assigned moves to a subject of its own and keeps its sequence and time, so that
the server can count both kinds.
"""

import asyncio
from collections.abc import AsyncGenerator, Collection, Sequence
from functools import partial
from typing import NamedTuple

from sembus_core.nats import MESSAGE_ID, Connection, Stored, StreamReader
from sembus_core.protocol.deliveries import QueueEntry, QueueRequest, QueueSelection
from sembus_router.delivery.outbox import Outbox, labels_of

_RESOLVED = "resolved"
_FIRST_WINDOW = 256  # sequences
_WINDOW_GROWTH = 4
_LONGEST_GAP = 100  # entries; reading over more costs more than starting a new reader
_ERASED_AT_ONCE = 32


class Found(NamedTuple):
    message: Stored
    entry: QueueEntry


class Queues:
    def __init__(self, connection: Connection, outbox: Outbox) -> None:
        self._connection = connection
        self._stream = connection.streams.queues
        self._outbox = outbox

    async def entries(
        self, selection: QueueSelection, sequences: Collection[int] | None = None
    ) -> AsyncGenerator[list[Found]]:
        """Pages in the order that is asked for, up to the queue's present end."""
        state = await self._connection.jetstream.state(self._stream)
        paging = selection if isinstance(selection, QueueRequest) else QueueRequest(queue=selection.queue)
        low = max(paging.after, state.end - (paging.last or state.end))
        high = min(state.end, (paging.before or 2**63) - 1)
        if sequences is not None:
            low = max(low, min(sequences, default=high + 1) - 1)
            high = min(high, max(sequences, default=0))
        resolved: list[Found] = []
        if selection.queue == "unmatched" and not selection.unresolved:
            resolved = [
                each async for page in self._read(_RESOLVED, selection, 0, state.end) for each in page
            ]
        moved = {entry.sequence for _, entry in resolved}  # a crash can leave both for a while

        def wanted(found: list[Found], after: int, until: int) -> list[Found]:
            found = [each for each in found if each.entry.sequence not in moved]
            found += [each for each in resolved if after < each.entry.sequence <= until]
            chosen = (each for each in found if sequences is None or each.entry.sequence in sequences)
            return sorted(chosen, key=lambda each: each.entry.sequence, reverse=paging.newest_first)

        if paging.newest_first:
            # A stream is read forwards only, so this goes back in windows, which grow while they hold little.
            window = _FIRST_WINDOW
            while high > low:
                after = max(low, high - window) if high - window >= state.first else low
                found = [
                    each
                    async for page in self._read(selection.queue, selection, after, high)
                    for each in page
                ]
                yield wanted(found, after, high)
                high = after
                if len(found) < _FIRST_WINDOW:
                    window *= _WINDOW_GROWTH
            return
        for after, until in _ranges(low, high, sequences):
            async for page in self._read(selection.queue, selection, after, until):
                if page:
                    last = page[-1].entry.sequence
                    yield wanted(page, low, last)
                    low = last
        yield wanted([], low, high)

    async def count(self, selection: QueueSelection) -> int:
        queues: list[str] = [selection.queue]
        if selection.queue == "unmatched" and not selection.unresolved:
            queues.append(_RESOLVED)
        return sum([await self._count(queue, selection) for queue in queues])

    async def resolve(self, producer: str, origin: str, sequence: int | None, assigned_to: str) -> None:
        """Mark the `unmatched` entry whose message id starts with `origin`, if there is one."""
        connection = self._connection
        selection = QueueSelection(queue="unmatched", agent=producer)
        after, until = (sequence - 1, sequence) if sequence else (0, 2**63)
        until = min(until, (await connection.jetstream.state(self._stream)).end)
        async for page in self._read("unmatched", selection, after, until):
            for message, entry in page:
                if message.headers[MESSAGE_ID].startswith(origin):
                    marked = entry.model_copy(update={"resolved": True, "assigned_to": assigned_to})
                    id = f"{origin}{_RESOLVED}-{message.sequence}"
                    await self._outbox.store([self._outbox.entry(_RESOLVED, marked, id)])
                    await self.erase([message])

    async def erase(self, messages: Sequence[Stored]) -> None:
        erase = self._connection.jetstream.erase
        for start in range(0, len(messages), _ERASED_AT_ONCE):
            batch = messages[start : start + _ERASED_AT_ONCE]
            await asyncio.gather(*(erase(self._stream, message.sequence) for message in batch))

    def _subjects(self, queue: str, selection: QueueSelection) -> tuple[str, str]:
        """Of the selected entries, and of those that stored formats 1 to 3 kept without labels."""
        subject = partial(self._connection.subjects.queue, queue, selection.agent or "*")
        return subject(selection.subscription or "*", selection.type or ">"), subject()

    async def _count(self, queue: str, selection: QueueSelection) -> int:
        labelled, unlabelled = self._subjects(queue, selection)
        count = await self._stored_on(labelled)
        if not (selection.subscription or selection.type):
            return count + await self._stored_on(unlabelled)
        end = (await self._connection.jetstream.state(self._stream)).end
        return count + sum([len(page) async for page in self._read_on([unlabelled], selection, 0, end)])

    async def _stored_on(self, subject: str) -> int:
        request = self._connection.jetstream.request
        info = await request(f"STREAM.INFO.{self._stream.name}", {"subjects_filter": subject})
        return sum(info["state"].get("subjects", {}).values())

    def _read(
        self, queue: str, selection: QueueSelection, after: int, until: int
    ) -> AsyncGenerator[list[Found]]:
        return self._read_on(self._subjects(queue, selection), selection, after, until)

    async def _read_on(
        self, subjects: Sequence[str], selection: QueueSelection, after: int, until: int
    ) -> AsyncGenerator[list[Found]]:
        async with StreamReader(self._connection, self._stream, after=after, subject=subjects) as reader:
            async for messages in reader.drain(until):
                in_range = [message for message in messages if message.sequence <= until]
                kept = [message for message in in_range if not self._outbox.is_forgotten(message.headers)]
                yield [found for found in map(_found, kept) if _is_selected(found.entry, selection)]


def _ranges(after: int, until: int, sequences: Collection[int] | None) -> list[tuple[int, int]]:
    """The parts of a range that hold the sequences, each as the place before it and its last place."""
    if sequences is None:
        return [(after, until)]
    ranges: list[tuple[int, int]] = []
    for sequence in sorted(each for each in sequences if after < each <= until):
        if ranges and sequence - ranges[-1][1] <= _LONGEST_GAP:
            ranges[-1] = (ranges[-1][0], sequence)
        else:
            ranges.append((sequence - 1, sequence))
    return ranges


def _found(message: Stored) -> Found:
    entry = QueueEntry.decode(message.body)
    placed = {} if entry.resolved else {"sequence": message.sequence, "time": message.time}
    return Found(message, entry.model_copy(update=placed))


def _is_selected(entry: QueueEntry, selection: QueueSelection) -> bool:
    subscription, type = labels_of(entry)
    return selection.subscription in (None, subscription) and selection.type in (None, type)

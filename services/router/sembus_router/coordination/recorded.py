"""A fold whose records are the messages of one subject, so that every router arrives at the same state.

A record is stored only if its writer has seen all before it. From time to time the state is written whole,
and the records before that snapshot are purged.
"""

import asyncio
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from pydantic_core import from_json, to_json

from sembus_core.errors import Conflict
from sembus_core.nats import MESSAGE_ID, Connection, Outgoing, Stored
from sembus_core.protocol.base import Message
from sembus_router.history.store import messages_on

_SNAPSHOT = b'["snapshot",'
_ROWS_PER_PART = 4_000
_LEAST_BYTES = 32 * 1024  # of records, before a snapshot pays
_BYTES_PER_ROW = 200


class _SnapshotPart(NamedTuple):
    """Stored format, as a JSON list."""

    tag: str  # "snapshot"
    upto: int  # the sequence of the last record that the snapshot covers
    number: int
    parts: int
    head: Any  # only in the first part
    rows: list[Any]


class Fold(Protocol):
    @property
    def record_type(self) -> type[Message]: ...
    def __len__(self) -> int: ...
    def apply(self, record: Any, time_ns: int) -> None: ...
    def dump(self) -> tuple[Any, list[Any]]: ...
    def load(self, head: Any, rows: list[Any]) -> None: ...


FoldT = TypeVar("FoldT", bound=Fold)


class RecordedFold(Generic[FoldT]):
    """Its user holds `lock` around each call, and around what it does with `state`."""

    def __init__(self, connection: Connection, name: object, empty: Callable[[], FoldT]) -> None:
        self.state = empty()
        self.lock = asyncio.Lock()
        self.position = 0  # the sequence of the last message that the state reflects
        self._connection = connection
        self._stream = connection.streams.coordination
        self._subject = connection.subjects.coordination(name)
        self._empty = empty
        self._bytes = 0  # of the records since the snapshot

    async def refresh(self) -> None:
        """See what another router has appended."""
        jetstream = self._connection.jetstream
        last = await jetstream.last(self._stream, self._subject)
        if (last.sequence if last else 0) == self.position:
            return
        if self.position:
            newer = await self._messages(self.position)
            first = await jetstream.next(self._stream, 0, self._subject)
            if newer and first and first.sequence <= self.position:  # else some may have been purged
                self._bytes += _apply_all(self.state, newer)
                self.position = newer[-1].sequence
                return
        await self._load()

    async def append(self, make: Callable[[], Message], id: str | None = None) -> None:
        """Store a record, which is made anew whenever another router's has come first."""
        id = id or secrets.token_hex(12)
        while True:
            await self.refresh()
            with suppress(Conflict):
                await self._connection.store(self._outgoing(make().encode(), id))
                break
        await self.refresh()
        await self._snapshot_if_due()

    @classmethod
    async def append_all(
        cls, connection: Connection, makers: Mapping["RecordedFold[FoldT]", Callable[[], Message]]
    ) -> None:
        """Append to many folds with one write, and with no read unless another router has written."""
        records = {fold: make() for fold, make in makers.items()}
        messages = {fold: fold._outgoing(record.encode()) for fold, record in records.items()}
        try:
            sequences = await connection.store_many(list(messages.values()))
        except Conflict:
            for fold, make in makers.items():  # under the same id, since some are stored already
                await fold.append(make, messages[fold].headers[MESSAGE_ID])
            return
        for (fold, record), sequence in zip(records.items(), sequences, strict=True):
            fold.state.apply(record, 0)
            fold.position = sequence
            fold._bytes += len(messages[fold].body)
        for fold in records:
            await fold._snapshot_if_due()

    async def purge(self, before: int | None = None) -> None:
        which: dict[str, object] = {"filter": self._subject}
        if before:
            which["seq"] = before
        await self._connection.jetstream.request(f"STREAM.PURGE.{self._stream.name}", which)

    def _outgoing(self, body: bytes, id: str | None = None) -> Outgoing:
        headers = {"Nats-Expected-Last-Subject-Sequence": str(self.position)}
        if id:
            headers[MESSAGE_ID] = id
        return Outgoing(self._stream, self._subject, body, headers)

    async def _snapshot_if_due(self) -> None:
        if self._bytes <= max(_LEAST_BYTES, len(self.state) * _BYTES_PER_ROW):
            return
        upto = self.position
        head, rows = self.state.dump()
        starts = range(0, max(len(rows), 1), _ROWS_PER_PART)
        with suppress(Conflict):  # then the next append tries again
            for number, start in enumerate(starts):
                its_head = head if number == 0 else None
                its_rows = rows[start : start + _ROWS_PER_PART]
                part = _SnapshotPart("snapshot", upto, number, len(starts), its_head, its_rows)
                self.position = await self._connection.store(self._outgoing(to_json(list(part))))
            self._bytes = 0
            await self.purge(upto + 1)

    async def _messages(self, after: int) -> list[Stored]:
        return [each async for each in messages_on(self._connection, self._stream, self._subject, after)]

    async def _load(self) -> None:
        jetstream = self._connection.jetstream
        while True:
            first = await jetstream.next(self._stream, 0, self._subject)
            messages = await self._messages(0)
            if first == await jetstream.next(self._stream, 0, self._subject):  # else it was purged meanwhile
                break
        self.state, self._bytes = await asyncio.to_thread(self._folded, messages)
        self.position = messages[-1].sequence if messages else 0

    def _folded(self, messages: list[Stored]) -> tuple[FoldT, int]:
        """The state, and the size of the records since its snapshot."""
        state = self._empty()
        snapshot = _last_whole_snapshot(messages)
        if snapshot:
            first = snapshot[0]
            state.load(first.head, [row for part in snapshot for row in part.rows])
            messages = [message for message in messages if message.sequence > first.upto]
        return state, _apply_all(state, messages)


def _last_whole_snapshot(messages: list[Stored]) -> list[_SnapshotPart]:
    """Its parts in order, or none. A router may have died while it wrote a later one."""
    snapshots: dict[int, dict[int, _SnapshotPart]] = {}
    for message in messages:
        if message.body.startswith(_SNAPSHOT):
            part = _SnapshotPart._make(from_json(message.body))
            snapshots.setdefault(part.upto, {})[part.number] = part
    for upto in sorted(snapshots, reverse=True):
        found = snapshots[upto]
        if 0 in found and len(found) == found[0].parts:
            return [found[number] for number in sorted(found)]
    return []


def _apply_all(state: Fold, messages: list[Stored]) -> int:
    """Return the size of the records among the messages."""
    records = [each for each in messages if not each.body.startswith(_SNAPSHOT)]
    for message in records:
        state.apply(state.record_type.decode(message.body), message.time_ns)
    return sum(len(each.body) for each in records)

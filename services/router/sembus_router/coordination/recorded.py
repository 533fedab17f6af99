"""A fold whose records are the messages of one subject, so that every router arrives at the same state.

From time to time the state is written whole, and the records before it are purged.
"""

import asyncio
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

from pydantic_core import from_json, to_json

from sembus_core.nats import Connection, Outgoing, Stored
from sembus_core.protocol.base import Message
from sembus_router.history.store import messages_on

_SNAPSHOT = b'["snapshot",'
_ROWS_PER_PART = 4_000
_LEAST_BYTES = 256 * 1024  # of records, before a snapshot pays
_BYTES_PER_ROW = 200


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
        self._connection = connection
        self._stream = connection.streams.coordination
        self._subject = connection.subjects.coordination(name)
        self._empty = empty
        self._position = 0
        self._bytes = 0  # of the records since the snapshot

    async def refresh(self) -> None:
        """See what another router has appended."""
        last = await self._connection.jetstream.last(self._stream, self._subject)
        if (last.sequence if last else 0) != self._position:
            await self._load()

    async def append(self, record: Message) -> None:
        if own := await self._store(record.encode()):
            self.state.apply(record, own.time_ns)
            self._bytes += len(own.body)
        if self._bytes > max(_LEAST_BYTES, len(self.state) * _BYTES_PER_ROW):
            await self._snapshot()

    async def purge(self, before: int | None = None) -> None:
        which = {"filter": self._subject} | ({"seq": before} if before else {})
        await self._connection.jetstream.request(f"STREAM.PURGE.{self._stream.name}", which)

    async def _store(self, body: bytes) -> Stored | None:
        """The message as it was stored; None if others came in between, and the state was read anew."""
        sequence = await self._connection.store(Outgoing(self._stream, self._subject, body))
        following = await self._connection.jetstream.next(self._stream, self._position, self._subject)
        if following and following.sequence == sequence:
            self._position = sequence
            return following
        await self._load()
        return None

    async def _snapshot(self) -> None:
        upto, (head, rows) = self._position, self.state.dump()
        starts = range(0, max(len(rows), 1), _ROWS_PER_PART)
        for part, start in enumerate(starts):
            own = rows[start : start + _ROWS_PER_PART]
            if not await self._store(
                to_json(["snapshot", upto, part, len(starts), None if part else head, own])
            ):
                return
        self._bytes = 0
        await self.purge(upto + 1)

    async def _load(self) -> None:
        jetstream = self._connection.jetstream
        while True:
            first = await jetstream.next(self._stream, 0, self._subject)
            messages = [each async for each in messages_on(self._connection, self._stream, self._subject, 0)]
            if first == await jetstream.next(self._stream, 0, self._subject):  # else it was purged meanwhile
                break
        self.state, self._bytes = await asyncio.to_thread(self._folded, messages)
        self._position = messages[-1].sequence if messages else 0

    def _folded(self, messages: list[Stored]) -> tuple[FoldT, int]:
        snapshots: dict[int, dict[int, Any]] = {}
        for message in messages:
            if message.body.startswith(_SNAPSHOT):
                _, upto, part, count, head, rows = from_json(message.body)
                snapshots.setdefault(upto, {})[part] = count, head, rows
        whole = [upto for upto, parts in snapshots.items() if 0 in parts and len(parts) == parts[0][0]]
        state, upto = self._empty(), max(whole, default=0)
        if parts := snapshots.get(upto):
            state.load(parts[0][1], [row for part in sorted(parts) for row in parts[part][2]])
        records = [each for each in messages if each.sequence > upto and not each.body.startswith(_SNAPSHOT)]
        for message in records:
            state.apply(state.record_type.decode(message.body), message.time_ns)
        return state, sum(len(each.body) for each in records)

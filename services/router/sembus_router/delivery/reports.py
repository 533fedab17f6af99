"""What workers answered, whichever client they use.

The server reports each answer to a stream. The dispatcher follows that stream, and stores each report again
in a few bytes of the history. A subject there holds one block of a stream of deliveries, so that takes few
writes however many subscriptions there are.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import structlog
from cachetools import LRUCache
from pydantic_core import from_json, to_json

from sembus_core.errors import InvalidInput, NotFound
from sembus_core.nats import Connection, Outgoing, Stored, StreamReader, StreamReplaced
from sembus_core.nats.streams import FAILURE_REPORTS
from sembus_core.position import Position
from sembus_core.protocol.names import shard_of
from sembus_router.delivery.life import Report, ReportKind
from sembus_router.history.rows import BLOCK, VERSION
from sembus_router.history.store import messages_on
from sembus_router.sharing.checkpoint import Checkpoint
from sembus_router.subscriptions.state import Key

_CACHED_BLOCKS = 256
_BLOCKS_AT_ONCE = 16
_MOVED_AT_ONCE = 2_048  # reports
_PURGE_SECONDS = 60.0
_GATHERING_SECONDS = 0.05  # while nobody waits for reports, they are read in fewer and larger steps
_KINDS: dict[str, ReportKind] = {
    "ACK": "ack",
    "MSG_NAKED": "nak",
    "MSG_TERMINATED": "term",
    "MAX_DELIVERIES": "returned",
    "FAILED": "fail",
}

_Block = tuple[str, int, int]  # the agent, the shard, and the number of the block
_BlockRecord = dict[str, list[list[Any]]]  # stored format: by subscription, the fields of each Report

logger = structlog.get_logger()


class Heard(NamedTuple):
    position: int  # in the stream of reports
    key: Key
    report: Report


class Reports:
    def __init__(self, connection: Connection, checkpoint: Callable[[], Checkpoint]) -> None:
        self.listeners: list[Callable[[Sequence[Heard]], None]] = []  # called on the dispatcher alone
        self.is_awaited: Callable[[], bool] = lambda: False
        self._connection = connection
        self._checkpoint = checkpoint
        self._stream = connection.streams.reports
        self._prefix = connection.subjects.stream("deliveries", "")
        self._opened = False
        self._following = False
        self._epoch = ""
        self._position = Position("the reader of acknowledgements")
        # The reports that may not be in the history yet: in their order, and by copy.
        self._recent: deque[Heard] = deque()
        self._by_copy: dict[tuple[Key, int], list[Report]] = {}
        self._blocks: LRUCache[_Block, tuple[int, list[_BlockRecord]]] = LRUCache(_CACHED_BLOCKS)
        self._current_blocks: set[_Block] = set()  # nothing was moved since they were read
        self._reading = asyncio.Lock()
        self._turns = asyncio.Semaphore(_BLOCKS_AT_ONCE)

    async def open(self) -> None:
        jetstream = self._connection.jetstream
        try:
            await jetstream.ensure_stream(self._stream, adjust=False)
            await jetstream.update(self._stream, subjects=list(self._stream.subjects))
            self._opened = True
        except InvalidInput as error:  # another stream has these subjects; consumers still tell most states
            logger.warning("acknowledgements_not_recorded", error=str(error))

    async def add_failure(self, key: Key, sequence: int, handouts: int) -> None:
        """To the server a failure is one more `nak`, so the router reports the difference."""
        if self._opened:
            agent, name = key
            stream = self._connection.subjects.delivery_stream(agent, shard_of(name))
            body = to_json({"stream_seq": sequence, "deliveries": handouts})
            await self._connection.store(Outgoing(self._stream, f"{FAILURE_REPORTS}.{stream}.{name}", body))

    def latest(self, key: Key, sequence: int) -> Sequence[Report]:
        """Those on a copy that have just been heard."""
        return self._by_copy.get((key, sequence), ())

    def latest_of(self, key: Key) -> list[Report]:
        return [each.report for each in self._recent if each.key == key]

    async def of(
        self, wanted: Mapping[Key, Iterable[int]], catch_up: bool = True
    ) -> dict[Key, dict[int, list[Report]]]:
        """The reports on some copies of some subscriptions, each copy's in their order."""
        if catch_up:
            await self.catch_up()
        # The recent ones first, because what is moved meanwhile is in the history by then.
        found = {key: {each: [*self.latest(key, each)] for each in own} for key, own in wanted.items()}
        places = {(key, _block_of(key, sequence)) for key, own in found.items() for sequence in own}
        blocks = {block for _, block in places}
        records = dict(zip(blocks, await asyncio.gather(*map(self._read_block, blocks)), strict=True))
        for key, block in places:
            _, name = key
            for record in reversed(records[block]):
                _prepend(found[key], record.get(name, ()))
        return found

    async def follow(self) -> None:
        """The dispatcher's part: tell the listeners of each report, and move the reports to the history."""
        if not self._opened:
            return
        self._following = True
        try:
            while True:
                with suppress(StreamReplaced):  # it is not synced, so a server that is killed loses its end
                    await self._follow()
                self._checkpoint().shares[0].acks = "", 0
        finally:
            self._following = False
            self._current_blocks.clear()

    async def _follow(self) -> None:
        state = await self._connection.jetstream.ensure_stream(self._stream, adjust=False)
        self._start_again(state.epoch)
        after = self._moved(state.end)
        self._position.advance(after)
        purgeable = 0
        purge_at = time.monotonic() + _PURGE_SECONDS
        async with StreamReader(self._connection, self._stream, after=after, epoch=state.epoch) as reader:
            while True:
                messages = await reader.follow(self._position)
                heard = self._take_in(messages or [], reader.position)
                if heard:
                    for listener in self.listeners:
                        listener(heard)
                if reader.position - self._moved(reader.position) >= _MOVED_AT_ONCE:
                    await self._move()
                if time.monotonic() > purge_at:
                    # Only what was moved a while ago: the other routers have learnt of that by now.
                    moved = self._moved(reader.position)
                    await self._purge(purgeable)
                    purgeable = moved
                    purge_at = time.monotonic() + _PURGE_SECONDS
                if messages and not reader.pending and not self.is_awaited():
                    await asyncio.sleep(_GATHERING_SECONDS)

    async def catch_up(self) -> None:
        """See every report that the server has stored so far."""
        if not self._opened:
            return
        state = await self._connection.jetstream.ensure_stream(self._stream, adjust=False)
        if self._following:
            await self._position.reach(state.end)
            return
        async with self._reading:
            if self._epoch != state.epoch or self._position.value > state.end + _MOVED_AT_ONCE:
                self._start_again(state.epoch)
            moved = self._moved(state.end)
            self._drop(moved)
            after = max(self._position.value, moved)
            async with StreamReader(self._connection, self._stream, after=after) as reader:
                async for messages in reader.drain(state.end):
                    if not self._following:
                        self._take_in(messages, reader.position)

    def _start_again(self, epoch: str) -> None:
        self._epoch = epoch
        self._position.value = 0
        self._position.end = 0
        self._position.mark = None
        self._recent.clear()
        self._by_copy.clear()

    def _take_in(self, messages: list[Stored], position: int) -> list[Heard]:
        heard = []
        for message in messages:
            source = _source_of(message.subject, self._prefix)
            if source is None:
                continue
            key, kind = source
            body = from_json(message.body)
            report = Report(body["stream_seq"], kind, body["deliveries"], message.time_ns // 10**6)
            heard.append(Heard(message.sequence, key, report))
            self._by_copy.setdefault((key, report.sequence), []).append(report)
        self._recent += heard
        self._position.advance(position)
        return heard

    def _drop(self, until: int) -> None:
        while self._recent and self._recent[0].position <= until:
            _, key, report = self._recent.popleft()
            own = self._by_copy[key, report.sequence]
            del own[0]
            if not own:
                del self._by_copy[key, report.sequence]

    def _moved(self, end: int) -> int:
        """The position up to which every report is in the history."""
        mark, position = self._checkpoint().shares[0].acks
        return position if mark == self._mark and position <= end else 0

    @property
    def _mark(self) -> str:
        """Not the bare epoch, beside which a checkpoint of version 2 has a number of another meaning."""
        return f"{self._epoch}:"

    async def _move(self) -> None:
        connection = self._connection
        until = self._position.value
        blocks: dict[_Block, _BlockRecord] = {}
        moved = self._moved(until)
        for position, key, report in self._recent:
            if position > moved:
                block = blocks.setdefault(_block_of(key, report.sequence), {})
                _, name = key
                block.setdefault(name, []).append(list(report))
        await connection.store_many(
            [
                Outgoing(connection.streams.history, self._subject_of(block), to_json([VERSION, record]))
                for block, record in blocks.items()
            ]
        )
        self._checkpoint().shares[0].acks = self._mark, until
        self._current_blocks = set()
        self._drop(until - _MOVED_AT_ONCE // 2)  # the latest stay, for those who ask `latest`

    async def _purge(self, until: int) -> None:
        """Other buses of the account share the stream, and their reports stay."""
        if not until:
            return
        request = self._connection.jetstream.request
        name = self._stream.name
        with suppress(NotFound):
            state = (await request(f"STREAM.INFO.{name}", {"subjects_filter": ">"}))["state"]
            if state["first_seq"] > until:
                return
            subjects = state.get("subjects", {})
            own = [subject for subject in subjects if _source_of(subject, self._prefix)]
            filters = {f"{subject.rpartition('.')[0]}.*" for subject in own}
            if len(own) == len(subjects):
                filters = {""}  # no other bus has reports here, so one purge takes all
            for filter in filters:
                await request(f"STREAM.PURGE.{name}", {"seq": until + 1, "filter": filter})

    async def _read_block(self, block: _Block) -> list[_BlockRecord]:
        connection = self._connection
        current = self._current_blocks
        if block in current and block in self._blocks:
            return self._blocks[block][1]
        async with self._turns:
            after, records = self._blocks.get(block, (0, []))
            subject = self._subject_of(block)
            async for message in messages_on(connection, connection.streams.history, subject, after):
                version, record = from_json(message.body)
                after = message.sequence
                if version == VERSION:
                    records = [*records, record]
            self._blocks[block] = after, records
        if self._following:
            current.add(block)
        return records

    def _subject_of(self, block: _Block) -> str:
        return self._connection.subjects.history("answers", *block)


@lru_cache(10_000)
def _source_of(subject: str, prefix: str) -> tuple[Key, ReportKind] | None:
    """Who answered, and how. None if that was on another bus, or for a consumer that is not a worker's."""
    *_, kind, stream, consumer = subject.split(".")
    if not stream.startswith(prefix):
        return None
    _namespace, _deliveries, agent, *_ = stream.split("~")
    return (agent, consumer), _KINDS[kind]


def _block_of(key: Key, sequence: int) -> _Block:
    agent, name = key
    return agent, shard_of(name), sequence // BLOCK


def _prepend(by_copy: dict[int, list[Report]], stored: Sequence[list[Any]]) -> None:
    """Put stored reports before the later ones on their copies, but for those that are there already."""
    for fields in reversed(stored):
        reports = by_copy.get(fields[0])  # by the sequence, so that only wanted reports are built
        if reports is not None and Report(*fields) not in reports:
            reports.insert(0, Report(*fields))

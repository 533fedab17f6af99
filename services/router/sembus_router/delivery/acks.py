"""What subscribers answered, whichever client they use.

The server reports each answer to a stream. That is read in chunks, which the shares take in turn, and each
answer is stored again in a few bytes. A subject holds one block of a stream of deliveries, so a chunk takes
few writes however many subscriptions there are.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal

import structlog
from cachetools import LRUCache
from pydantic_core import from_json, to_json

from sembus_core.errors import InvalidInput, NotFound
from sembus_core.nats import Connection, Outgoing, Stored, StreamReader
from sembus_core.protocol.names import shard_of
from sembus_router.history.rows import BLOCK, VERSION, Answer
from sembus_router.history.store import messages_on
from sembus_router.sharing.checkpoint import Checkpoint, ShareProgress
from sembus_router.subscriptions.shares import SHARES
from sembus_router.subscriptions.state import Key

_CACHED_BLOCKS, _AT_ONCE = 256, 16
_CHUNK = 2_048
_INTERVAL = 1.0
# A purge drops whole blocks of the server's at no cost, but goes through the last one message by message.
# With 1,000 subscriptions that stops 2.9.10 for seconds, so what is about one block goes in steps.
_PURGE_CHUNKS, _PURGE_SECONDS = 8, 60.0  # at least, from one purge to the next
_PURGE_STEP, _MOST_IN_STEPS = 128, 32_768
_KINDS: dict[str, Literal["ack", "nak", "term"]] = {
    "ACK": "ack",
    "MSG_NAKED": "nak",
    "MSG_TERMINATED": "term",
}

_Block = tuple[str, int, int]  # the agent, the shard, and the number of the block
_Answers = dict[str, list[list[Any]]]  # stored format: by subscription, the fields of each Answer

logger = structlog.get_logger()


class Acks:
    def __init__(self, connection: Connection, checkpoint: Callable[[], Checkpoint]) -> None:
        self._connection = connection
        self._checkpoint = checkpoint
        self._stream = connection.streams.acks
        self._prefix = connection.subjects.stream("deliveries", "")
        self._heard = False
        # The reports that may not be in the history yet, by their sequence.
        self._recent: deque[tuple[int, Key, Answer]] = deque()
        self._position = ("", 0)
        self._lock = asyncio.Lock()
        self._blocks: LRUCache[_Block, tuple[int, list[_Answers]]] = LRUCache(_CACHED_BLOCKS)
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def open(self) -> None:
        try:
            await self._connection.jetstream.ensure_stream(self._stream, adjust=False)
            self._heard = True
        except InvalidInput as error:  # another stream has these subjects; consumers still tell most states
            logger.warning("acknowledgements_not_recorded", error=str(error))

    async def of(self, wanted: Mapping[Key, Iterable[int]]) -> dict[Key, dict[int, list[Answer]]]:
        """The answers to some deliveries of some subscriptions."""
        found: dict[Key, dict[int, list[Answer]]] = {
            key: {each: [] for each in own} for key, own in wanted.items()
        }
        # First, because what is purged meanwhile is in the history by then.
        answers = [(key, answer) for _, key, answer in await self._read_recent() if key in found]
        places = {(key, _block_of(key, sequence)) for key, own in found.items() for sequence in own}
        blocks = {block for _, block in places}
        moved = dict(zip(blocks, await asyncio.gather(*map(self._read_block, blocks)), strict=True))
        answers += [
            (key, Answer(*fields))
            for key, block in places
            for record in moved[block]
            for fields in record.get(key[1], ())
            if fields[0] in found[key]
        ]
        for key, answer in dict.fromkeys(answers):
            if answer.sequence in found[key]:
                found[key][answer.sequence].append(answer)
        return found

    async def _read_block(self, block: _Block) -> list[_Answers]:
        connection = self._connection
        subject = connection.subjects.history("answers", *block)
        async with self._turns:
            after, records = self._blocks.get(block, (0, []))
            async for message in messages_on(connection, connection.streams.history, subject, after):
                version, stored = from_json(message.body)
                after = message.sequence
                records = [*records, stored] if version == VERSION else records
            self._blocks[block] = after, records
        return records

    async def run(self, held: Mapping[int, ShareProgress]) -> None:
        """Move this router's chunks into the history as they fill."""
        purged, purged_at = 0, float("-inf")
        while self._heard and held:
            state = await self._connection.jetstream.ensure_stream(self._stream, adjust=False)
            while True:
                floor = max(state.first - 1, 0) // _CHUNK
                chunk, number = min((_next_chunk(each, n, state.epoch, floor), n) for n, each in held.items())
                if (chunk + 1) * _CHUNK > state.end:
                    break
                await self._move(chunk)
                held[number].acks = state.epoch, chunk + SHARES
            may_purge = 0 in held and time.monotonic() >= purged_at + _PURGE_SECONDS
            if may_purge and (moved := self._moved(state.epoch)) >= purged + _PURGE_CHUNKS * _CHUNK:
                await self._purge(moved)
                purged, purged_at = moved, time.monotonic()
            await asyncio.sleep(_INTERVAL)

    def _moved(self, epoch: str) -> int:
        """The sequence up to which every report is in the history."""
        shares = enumerate(self._checkpoint().shares)
        return min(_next_chunk(share, number, epoch, 0) for number, share in shares) * _CHUNK

    async def _move(self, chunk: int) -> None:
        connection, end = self._connection, (chunk + 1) * _CHUNK
        blocks: dict[_Block, _Answers] = {}
        async with StreamReader(connection, self._stream, after=chunk * _CHUNK) as reader:
            async for messages in reader.drain(end):
                for sequence, key, answer in self._parsed(messages):
                    if sequence <= end:
                        block = blocks.setdefault(_block_of(key, answer.sequence), {})
                        block.setdefault(key[1], []).append([*answer])
        stream, subject = connection.streams.history, connection.subjects.history
        await connection.store_many(
            [
                Outgoing(stream, subject("answers", *where), to_json([VERSION, own]))
                for where, own in blocks.items()
            ]
        )

    async def _purge(self, until: int) -> None:
        """Other buses of the account share the stream, and their reports stay."""
        request, name = self._connection.jetstream.request, self._stream.name
        with suppress(NotFound):
            state = (await request(f"STREAM.INFO.{name}", {"subjects_filter": ">"}))["state"]
            keys = {subject: _reported(subject, self._prefix) for subject in state.get("subjects", {})}
            purges: list[dict[str, Any]] = [{"seq": until + 1}]
            if None in keys.values():
                streams = {subject.rpartition(".")[0] for subject, own in keys.items() if own}
                purges = [{"seq": until + 1, "filter": f"{each}.*"} for each in streams]
            elif until - state["first_seq"] < _MOST_IN_STEPS:
                steps = range(state["first_seq"] + _PURGE_STEP, until, _PURGE_STEP)
                purges[:0] = [{"seq": each} for each in steps]
            for purge in purges:
                await request(f"STREAM.PURGE.{name}", purge)

    async def _read_recent(self) -> deque[tuple[int, Key, Answer]]:
        if not self._heard:
            return self._recent
        async with self._lock:
            state = await self._connection.jetstream.ensure_stream(self._stream, adjust=False)
            moved = self._moved(state.epoch)
            if self._position[0] != state.epoch:
                self._recent.clear()
                self._position = state.epoch, 0
            while self._recent and self._recent[0][0] <= moved:
                self._recent.popleft()
            if (after := max(self._position[1], moved)) < state.end:
                async with StreamReader(self._connection, self._stream, after=after) as reader:
                    async for messages in reader.drain(state.end):
                        self._recent += self._parsed(messages)
                        self._position = state.epoch, reader.position
        return self._recent

    def _parsed(self, messages: list[Stored]) -> Iterable[tuple[int, Key, Answer]]:
        for message in messages:
            if reported := _reported(message.subject, self._prefix):
                (key, kind), report = reported, from_json(message.body)
                answer = Answer(report["stream_seq"], kind, report["deliveries"], message.time_ns // 10**6)
                yield message.sequence, key, answer


@lru_cache(10_000)
def _reported(subject: str, prefix: str) -> tuple[Key, Literal["ack", "nak", "term"]] | None:
    """Who answered, and how. None if that was on another bus."""
    *_, kind, stream, consumer = subject.split(".")
    return ((stream.split("~")[2], consumer), _KINDS[kind]) if stream.startswith(prefix) else None


def _block_of(key: Key, sequence: int) -> _Block:
    return key[0], shard_of(key[1]), sequence // BLOCK


def _next_chunk(share: ShareProgress, number: int, epoch: str, floor: int) -> int:
    """The first of a share's chunks that is not in the history, from `floor` on."""
    chunk = max(share.acks[1] if share.acks[0] == epoch else 0, floor)
    return chunk + (number - chunk) % SHARES

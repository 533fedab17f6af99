"""Acknowledged writes, pipelined and retried. nats-py's `publish_async` hangs when the server refuses.

A server that syncs each write syncs an atomic batch as a whole, so many messages for one stream go as a
batch. Whatever a batch does not store is sent singly, which also sorts out repeats and gives the errors.
"""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from nats.aio.msg import Msg
from pydantic_core import from_json

from sembus_core.errors import Conflict, Forbidden, NotFound, TooLarge, Unavailable
from sembus_core.fairness import STEP_BYTES
from sembus_core.nats.channel import Channel, Inbox, status_of
from sembus_core.nats.jetstream import JetStream
from sembus_core.nats.refusals import error_from
from sembus_core.nats.streams import Outgoing, Stream

# The server stores these headers with each message of a batch.
BATCH_ID = "Nats-Batch-Id"
BATCH_SEQUENCE = "Nats-Batch-Sequence"
BATCH_COMMIT = "Nats-Batch-Commit"

_WINDOW_MESSAGES = 1_000  # the largest batch that a server takes by default
_FEWEST_IN_A_BATCH = 12  # staging and committing a batch takes six syncs
_LARGEST_IN_A_BATCH_BYTES = 32 * 1024  # a batch is written twice, which for larger messages costs more
_BATCH_HEADER_BYTES = 128
_ACK_TIMEOUT_SECONDS = 3.0
_PATIENCE_SECONDS = 30.0  # a cluster takes about 6 s to elect a leader
_RETRY_SECONDS = 0.2
_ID_HEADER = "Sembus-Id"


async def store_all(
    jetstream: JetStream, messages: Sequence[Outgoing], progress: Callable[[int], None] | None = None
) -> list[int]:
    """The sequence of each message. `progress` hears how many more are stored."""
    limit = jetstream.channel.nc.max_payload
    sizes = [len(message.body) + message.header_size for message in messages]
    largest = max(sizes, default=0)
    if largest > limit:  # the server would answer by closing the connection for good
        raise TooLarge(f"the message has {largest:,} bytes and the server takes {limit:,}; split it")
    sequences: list[int] = []
    for part in _windows(messages, sizes):
        sequences += await _Window(jetstream, messages[part], sizes[part]).store()
        if progress:
            progress(part.stop - part.start)
    return sequences


def _windows(messages: Sequence[Outgoing], sizes: list[int]) -> Iterator[slice]:
    """Two revisions of an id are never under way together: a resent first would replace the second."""
    ids: set[str | None] = set()
    start = 0
    size = 0
    for index, message in enumerate(messages):
        id = message.headers.get(_ID_HEADER)
        if index - start == _WINDOW_MESSAGES or size >= STEP_BYTES or (id and id in ids):
            yield slice(start, index)
            ids = set()
            start = index
            size = 0
        ids.add(id)
        size += sizes[index]
    if messages:
        yield slice(start, len(messages))


class _Window:
    """Messages that are under way together. Each is known by its index."""

    def __init__(self, jetstream: JetStream, messages: Sequence[Outgoing], sizes: list[int]) -> None:
        self._jetstream = jetstream
        self._channel = jetstream.channel
        self._messages = messages
        self._sizes = sizes
        self._sequences: dict[int, int] = {}  # of the messages that are acknowledged

    async def store(self) -> list[int]:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        batches = self._batches()
        while len(self._sequences) < len(self._messages):
            try:
                await self._attempt(batches)
            except Unavailable:
                self._jetstream.answering.clear()
                if self._channel.nc.is_closed or time.monotonic() > deadline:
                    raise
                await asyncio.sleep(_RETRY_SECONDS)
            batches = {}  # a retry sends singly
        return [self._sequences[index] for index in range(len(self._messages))]

    def _batches(self) -> dict[int, list[int]]:
        """The batches, each by its last message. A cluster groups its writes by itself."""
        if len(self._messages) < _FEWEST_IN_A_BATCH or self._channel.clustered:
            return {}
        by_stream: dict[str, list[int]] = {}
        for index, message in enumerate(self._messages):
            by_stream.setdefault(message.stream.name, []).append(index)
        return {batch[-1]: batch for batch in by_stream.values() if self._pays_as_a_batch(batch)}

    def _pays_as_a_batch(self, batch: list[int]) -> bool:
        sizes = [self._sizes[index] for index in batch]
        fits = max(sizes) + _BATCH_HEADER_BYTES <= self._channel.nc.max_payload
        small = sum(sizes) <= len(sizes) * _LARGEST_IN_A_BATCH_BYTES
        return len(batch) >= _FEWEST_IN_A_BATCH and fits and small

    def _singles(self, batches: dict[int, list[int]]) -> list[int]:
        """The messages to send one by one.

        A stream that is starting would drop the first messages and store the rest, out of order. So until
        a stream has answered on this connection, it gets a single message as a probe.
        """
        reconnects = self._channel.reconnects
        batched = {self._messages[last].stream.name for last in batches}
        singles = []
        probed = set()
        for index, message in enumerate(self._messages):
            name = message.stream.name
            if name in batched or index in self._sequences:
                continue
            is_answering = self._jetstream.answering.get(name) == reconnects
            if is_answering or name not in probed:
                singles.append(index)
                probed.add(name)
        return singles

    async def _attempt(self, batches: dict[int, list[int]]) -> None:
        """Send the batches, and some or all of the other messages that are not yet stored."""
        channel = self._channel
        if not channel.nc.is_connected:
            raise channel.lost()
        for guard in self._jetstream.guards:
            await guard()
        singles = self._singles(batches)
        reconnects = channel.reconnects
        first = self._messages[min([*singles, *batches])]
        with channel.inbox(first.subject) as box:
            for index in singles:
                message = self._messages[index]
                await channel.send(message.subject, message.body, f"{box.address}.{index}", message.headers)
            for last, batch in batches.items():
                await _send_batch(channel, [self._messages[each] for each in batch], f"{box.address}.{last}")
            unheard = await self._collect(box, len(singles) + len(batches), batches, reconnects)
        for stream in unheard:
            # On a new server nobody has made the stream yet. An agent that may not must wait for a service.
            with suppress(Forbidden, Conflict, NotFound):
                await self._jetstream.ensure_stream(stream, adjust=False)
        if unheard:
            raise Unavailable("no stream takes the message; start the services, and check SEMBUS_NAMESPACE")

    async def _collect(
        self, box: Inbox, expected: int, batches: dict[int, list[int]], reconnects: int
    ) -> set[Stream]:
        """Note each acknowledgement. Return the streams in which nobody listened."""
        unheard: set[Stream] = set()
        while expected > 0:
            replies = await box.take(_ACK_TIMEOUT_SECONDS, expected)
            if not replies:
                raise self._channel.lost()
            expected -= len(replies)
            for reply in replies:
                index = int(reply.subject.rpartition(".")[2])
                stream = self._messages[index].stream
                if status_of(reply):
                    unheard.add(stream)
                elif self._note(reply, batches.get(index, [index])):
                    self._jetstream.answering[stream.name] = reconnects
        return unheard

    def _note(self, reply: Msg, indexes: list[int]) -> bool:
        """Whether the messages are stored. Only the refusal of a single message is an error."""
        ack = from_json(reply.data)
        if "error" in ack and len(indexes) == 1:
            raise error_from(ack["error"])
        if "error" in ack or ack.get("count", 1) != len(indexes):
            return False
        first = ack["seq"] - len(indexes) + 1
        self._sequences.update(zip(indexes, range(first, ack["seq"] + 1), strict=True))
        return True


async def _send_batch(channel: Channel, messages: list[Outgoing], reply: str) -> None:
    """Only the last message, which commits the batch, is answered."""
    batch = secrets.token_urlsafe(9)
    for number, message in enumerate(messages[:-1], 1):
        headers = {**message.headers, BATCH_ID: batch, BATCH_SEQUENCE: str(number)}
        await channel.send(message.subject, message.body, "", headers)
    last = messages[-1]
    headers = {**last.headers, BATCH_ID: batch, BATCH_SEQUENCE: str(len(messages)), BATCH_COMMIT: "1"}
    await channel.send(last.subject, last.body, reply, headers)

"""Acknowledged writes, pipelined and retried. nats-py's `publish_async` hangs when the server refuses."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from pydantic_core import from_json

from sembus_core.errors import Forbidden, NotFound, TooLarge, Unavailable
from sembus_core.nats.channel import status_of
from sembus_core.nats.jetstream import Conflict, JetStream, error_from
from sembus_core.nats.streams import Outgoing, Stream

_WINDOW = 256
_WINDOW_BYTES = 8 * 1024 * 1024
_ACK_TIMEOUT = 3.0
_PATIENCE = 30.0  # a cluster takes about 6 s to elect a leader
_PAUSE = 0.2


async def store_all(
    jetstream: JetStream, messages: Sequence[Outgoing], progress: Callable[[int], None] | None = None
) -> list[int]:
    limit = jetstream.channel.nc.max_payload
    for message in messages:
        # The server would answer one that is too large by closing the connection for good.
        if (size := len(message.body) + message.header_size) > limit:
            raise TooLarge(f"the message has {size:,} bytes and the server takes {limit:,}; split it")
    sequences: list[int] = []
    for window in _windows(messages):
        sequences += await _store_window(jetstream, window)
        if progress:
            progress(len(window))
    return sequences


def _windows(messages: Sequence[Outgoing]) -> Iterator[Sequence[Outgoing]]:
    start = size = 0
    for end, message in enumerate(messages, 1):
        size += len(message.body)
        if end - start == _WINDOW or size >= _WINDOW_BYTES or end == len(messages):
            yield messages[start:end]
            start, size = end, 0


async def _store_window(jetstream: JetStream, window: Sequence[Outgoing]) -> list[int]:
    stored: dict[int, int] = {}
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            await _attempt(jetstream, window, stored)
            return [stored[index] for index in range(len(window))]
        except Unavailable:
            if jetstream.channel.nc.is_closed or time.monotonic() > deadline:
                raise
        await asyncio.sleep(_PAUSE)


async def _attempt(jetstream: JetStream, window: Sequence[Outgoing], stored: dict[int, int]) -> None:
    """Send what is not yet in `stored`, and note there the sequence of each that is acknowledged."""
    channel = jetstream.channel
    if not channel.nc.is_connected:
        raise channel.lost()
    waiting = [index for index in range(len(window)) if index not in stored]
    unanswered = len(waiting)
    unheard: set[Stream] = set()
    with channel.inbox(window[waiting[0]].subject) as box:
        for index in waiting:
            message = window[index]
            await channel.send(message.subject, message.body, f"{box.address}.{index}", message.headers)
        while unanswered > 0:
            replies = await box.take(_ACK_TIMEOUT)
            if not replies:
                raise channel.lost()
            unanswered -= len(replies)
            for reply in replies:
                index = int(reply.subject.rpartition(".")[2])
                if status_of(reply):
                    unheard.add(window[index].stream)
                    continue
                ack = from_json(reply.data)
                if "error" in ack:
                    raise error_from(ack["error"])
                stored[index] = ack["seq"]
    for stream in unheard:
        # On a new server nobody has made the stream yet. An agent that may not must wait for a service.
        with suppress(Forbidden, Conflict, NotFound):
            await jetstream.ensure_stream(stream, adjust=False)
    if len(stored) < len(window):
        raise Unavailable("no stream takes the message; start the services, and check SEMBUS_NAMESPACE")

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
_ID_HEADER = "Sembus-Id"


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
    """Two revisions of an id are never under way together: a resent first would replace the second."""
    window: list[Outgoing] = []
    ids: set[str | None] = set()
    size = 0
    for message in messages:
        id = message.headers.get(_ID_HEADER)
        if len(window) == _WINDOW or size >= _WINDOW_BYTES or (id and id in ids):
            yield window
            window, ids, size = [], set(), 0
        window.append(message)
        ids.add(id)
        size += len(message.body)
    if window:
        yield window


async def _store_window(jetstream: JetStream, window: Sequence[Outgoing]) -> list[int]:
    stored: dict[int, int] = {}
    deadline = time.monotonic() + _PATIENCE
    while len(stored) < len(window):
        try:
            await _attempt(jetstream, window, stored)
        except Unavailable:
            jetstream.answering.clear()
            if jetstream.channel.nc.is_closed or time.monotonic() > deadline:
                raise
            await asyncio.sleep(_PAUSE)
    return [stored[index] for index in range(len(window))]


def _next_to_send(jetstream: JetStream, window: Sequence[Outgoing], stored: dict[int, int]) -> list[int]:
    """A stream that is just coming up would drop the first messages and store the rest, so it gets one."""
    now = jetstream.channel.reconnects
    chosen, tried = [], set()
    for index, message in enumerate(window):
        name = message.stream.name
        if index not in stored and (jetstream.answering.get(name) == now or name not in tried):
            chosen.append(index)
            tried.add(name)
    return chosen


async def _attempt(jetstream: JetStream, window: Sequence[Outgoing], stored: dict[int, int]) -> None:
    """Send some of what is not yet in `stored`, and note there the sequence of each that is acknowledged."""
    channel = jetstream.channel
    if not channel.nc.is_connected:
        raise channel.lost()
    for guard in jetstream.guards:
        await guard()
    waiting = _next_to_send(jetstream, window, stored)
    unanswered, reconnects = len(waiting), channel.reconnects
    unheard: set[Stream] = set()
    with channel.inbox(window[waiting[0]].subject) as box:
        for index in waiting:
            message = window[index]
            await channel.send(message.subject, message.body, f"{box.address}.{index}", message.headers)
        while unanswered > 0:
            replies = await box.take(_ACK_TIMEOUT, unanswered)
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
                jetstream.answering[window[index].stream.name] = reconnects
    for stream in unheard:
        # On a new server nobody has made the stream yet. An agent that may not must wait for a service.
        with suppress(Forbidden, Conflict, NotFound):
            await jetstream.ensure_stream(stream, adjust=False)
    if unheard:
        raise Unavailable("no stream takes the message; start the services, and check SEMBUS_NAMESPACE")

"""Sending the parts of streamed answers: in order, and all that gather meanwhile in one request."""

import asyncio
from collections import deque
from contextlib import suppress

from sembus._client.background import Background
from sembus_core.errors import SembusError
from sembus_core.nats import Connection
from sembus_core.protocol.working import SEND, SendRequest, SentPart
from sembus_core.waiting import wait_until_set

PART_CHARS = 32_000  # a longer text is sent in several parts

_REQUEST_CHARS = 100_000  # a character can take six bytes of JSON
_ROOM_PER_PART = 30  # in characters, for its other fields
_FLUSH_SECONDS = 3.0


class Sender(Background):
    """Parts are not worth waiting for the router: an asker that misses some still gets the whole answer."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._parts: deque[tuple[SentPart, asyncio.Event]] = deque()

    def add(self, part: SentPart) -> asyncio.Event:
        """The event is set once the part has gone."""
        sent = asyncio.Event()
        self._parts.append((part, sent))
        return sent

    async def run(self) -> None:
        while self._parts:
            taken = []
            size = 0
            while self._parts and size < _REQUEST_CHARS:
                part, sent = self._parts.popleft()
                taken.append((part, sent))
                size += len(part.text) + _ROOM_PER_PART
            with suppress(SembusError):
                await self.connection.call(SEND, SendRequest(parts=[part for part, _ in taken]))
            for _, sent in taken:
                sent.set()


async def flushed(sent: asyncio.Event | None) -> None:
    if sent:
        await wait_until_set(sent, _FLUSH_SECONDS)

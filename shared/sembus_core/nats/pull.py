"""Pulling from a consumer. nats-py's own `fetch` mistakes a user's `Status` header for the server's."""

import asyncio
import math
import re
from contextlib import ExitStack, suppress
from typing import NamedTuple

from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from pydantic_core import to_json

from sembus_core.errors import Unavailable
from sembus_core.fairness import STEP_BYTES, WAITING_PULL_BYTES
from sembus_core.nats.channel import LOST, Channel, status_of
from sembus_core.nats.streams import nanoseconds

_GRACE_SECONDS = 3.0
_BRIEF_WAIT_SECONDS = 0.02
_END_SECONDS = 0.25  # a request whose bytes are used up exactly ends without a word
_RECONNECT_SECONDS = 0.2
_ENVELOPE_BYTES = 16 * 1024  # the server counts the subjects too
# On a secured bus the server keeps 0.85 kB a pull, for ten minutes or until nobody listens for its reply.
_PULLS_PER_ADDRESS = 256
_OUT_OF_BYTES = "Message Size Exceeds MaxBytes"
_NO_MORE = ("404", "408")  # the statuses for "no messages" and "request timeout"


class Metadata(NamedTuple):
    """Where a pulled message stands, from its reply subject."""

    attempt: int
    sequence: int
    consumer_sequence: int
    time_ns: int
    pending: int


def metadata_of(message: Msg) -> Metadata:
    """The subject is `$JS.ACK.STREAM.CONSUMER` and the five numbers, or has a domain and an account too."""
    tokens = message.reply.split(".")
    has_domain = len(tokens) > 9
    numbers = tokens[6:11] if has_domain else tokens[4:9]
    return Metadata(*map(int, numbers))


class Stalled(Unavailable):
    """A pull was cut short: the consumer is gone, or the server was."""


class Puller:
    def __init__(self, connection: Channel, stream: str, consumer: str) -> None:
        self._connection = connection
        self._subject = f"$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer}"
        self._exit = ExitStack()
        self._box = self._exit.enter_context(connection.inbox(self._subject, connection.nc.new_inbox()))
        self._subscription: Subscription | None = None
        self._previous: Subscription | None = None
        self._turn = asyncio.Lock()
        self._pulls = 0
        self._largest_batch = math.inf  # unless the server names a limit
        self._received: list[Msg] = []  # kept across a cancelled pull, so that nothing is dropped

    async def pull(self, batch: int, wait: float) -> list[Msg]:
        """Up to `batch` messages as soon as there is any; none after `wait` seconds."""
        async with self._turn:
            if self._connection.nc.is_closed:
                raise self._connection.lost()
            if not self._received:
                try:
                    await self._fill(batch, wait)
                except Stalled:
                    if not self._received:
                        raise
            taken = self._received[:batch]
            self._received = self._received[batch:]
            return taken

    async def close(self) -> list[Msg]:
        """Stop, and return what arrived but was never handed out."""
        self._exit.close()
        for subscription in filter(None, [self._previous, self._subscription]):
            with suppress(*LOST):
                await subscription.unsubscribe()
        return self._received + [message for message in self._box.messages if message.reply]

    async def _listen_at(self, address: str) -> None:
        """The last address is kept until the next change, since a cancelled pull may still be answered."""
        fresh = await self._connection.subscribe(f"{address}.*", self._box.put)
        stale = self._previous
        self._previous = self._subscription
        self._subscription = fresh
        if stale:
            with suppress(*LOST):
                await stale.unsubscribe()

    async def _fill(self, batch: int, wait: float) -> None:
        """Wait with a small request, and take more bytes only within the connection's budget."""
        cut_short = await self._request(batch, wait, WAITING_PULL_BYTES)
        if cut_short:
            size = max(STEP_BYTES, self._connection.nc.max_payload + _ENVELOPE_BYTES)
            async with self._connection.budget.hold(size):
                await self._request(batch, _BRIEF_WAIT_SECONDS, size)

    async def _request(self, batch: int, wait: float, max_bytes: int) -> bool:
        """Receive until there are `batch` messages, or no more. Return whether `max_bytes` cut it short."""
        batch = int(min(batch, self._largest_batch))
        if len(self._received) >= batch:
            return False
        reply = await self._send_request(batch - len(self._received), wait, max_bytes)
        end = await self._receive(batch, reply, wait)
        if end is None:
            return len(self._received) < batch
        description = (end.headers or {}).get("Description", "")
        if status_of(end) in _NO_MORE or description == "Batch Completed":
            return False
        if description == _OUT_OF_BYTES:
            return True
        limit = re.search(r"MaxRequestBatch of (\d+)", description)
        if limit:
            self._largest_batch = int(limit[1])
            return await self._request(batch, wait, max_bytes)
        raise Stalled(f"the NATS server ended a pull ({description or 'no consumer'}); try again")

    async def _send_request(self, count: int, wait: float, max_bytes: int) -> str:
        """Return the subject at which the server will say that the request has ended."""
        if not self._connection.nc.is_connected:
            await asyncio.sleep(min(wait, _RECONNECT_SECONDS))
            raise Stalled(str(self._connection.lost()))
        address = f"{self._box.address}.{self._pulls // _PULLS_PER_ADDRESS}"
        if self._subscription is None or self._subscription.subject != f"{address}.*":
            await self._listen_at(address)
        self._pulls += 1
        reply = f"{address}.{self._pulls}"
        # With both no_wait and expires, the server waits for a first message and then for no other.
        request = {"batch": count, "no_wait": True, "max_bytes": max_bytes, "expires": nanoseconds(wait)}
        await self._connection.send(self._subject, to_json(request), reply)
        return reply

    async def _receive(self, batch: int, reply: str, wait: float) -> Msg | None:
        """Return the message that ends the request; None if the batch is full first, or none follows."""
        answered = False
        while len(self._received) < batch:
            messages = await self._box.take(_END_SECONDS if answered else wait + _GRACE_SECONDS)
            if not messages and answered:
                break
            if not messages:
                raise Stalled("the NATS server did not answer a pull; check that it runs")
            self._received += [message for message in messages if message.reply]
            for message in messages:
                if message.subject == reply:
                    return message
                answered = answered or bool(message.reply)
        return None

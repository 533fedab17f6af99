"""Sending to NATS, and collecting the replies. Every failure leaves it as a SembusError."""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Self

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from sembus_core.errors import Forbidden, SembusError, Unavailable
from sembus_core.fairness import IN_FLIGHT_BYTES
from sembus_core.nats.budget import ByteBudget
from sembus_core.nats.connect import open_connection, without_secrets
from sembus_core.settings import Settings

# What a broken connection raises. RuntimeError is uvloop's, for a socket that has just closed.
LOST = (nats.errors.Error, OSError, RuntimeError)
_GATHER_SECONDS = 0.05
_LAST_LOOK_SECONDS = 0.02

logger = logging.getLogger("sembus")


@dataclass(slots=True, eq=False)
class Inbox:
    """Unlike nats-py's `request`, it takes many replies, and hears of a reconnect or a denial."""

    address: str
    asked: str  # the subject of the request, by which a denial finds its inbox
    messages: list[Msg] = field(default_factory=list)
    _error: SembusError | None = None
    _woken: asyncio.Event = field(default_factory=asyncio.Event)
    _interrupted: bool = False
    _wanted: int = 1

    async def put(self, message: Msg) -> None:
        self.messages.append(message)
        if len(self.messages) >= self._wanted:
            self._woken.set()

    def interrupt(self, error: SembusError | None = None) -> None:
        """What was asked so far may never be answered."""
        self._interrupted = True
        self._error = error
        self._woken.set()

    async def take(self, timeout: float, wanted: int = 1) -> list[Msg]:
        """All that has arrived; nothing after `timeout` seconds of silence or an interruption.

        It first waits a moment for `wanted` messages, which spares a turn of the event loop for each.
        """
        if wanted > 1:
            await self._wait_for(wanted, _GATHER_SECONDS)
        await self._wait_for(1, timeout)
        # If this process was the one held up, the answer is waiting in the socket.
        await self._wait_for(1, _LAST_LOOK_SECONDS)
        taken = self.messages
        self.messages = []
        if not taken:
            error = self._error
            self._error = None
            self._interrupted = False
            if error:
                raise error
        return taken

    async def _wait_for(self, count: int, seconds: float) -> None:
        if len(self.messages) >= count or self._interrupted:
            return
        self._wanted = count
        self._woken.clear()
        timer = asyncio.get_running_loop().call_later(seconds, self._woken.set)
        try:
            await self._woken.wait()
        finally:
            timer.cancel()


def status_of(message: Msg) -> str | None:
    """The code of a status message from the server, such as "503" when nobody listens."""
    return message.headers.get("Status") if message.headers and not message.data else None


class Channel:
    nc: Client
    _replies: str

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.closed = asyncio.Event()
        self.budget = ByteBudget(IN_FLIGHT_BYTES)
        self._inboxes: dict[str, Inbox] = {}
        self._tokens = itertools.count()
        self._warned_of_credentials = False

    @classmethod
    async def connect(cls, settings: Settings, name: str | None = None) -> Self:
        self = cls(settings)
        self.nc = await open_connection(
            settings, name or settings.agent, self._on_error, self._on_reconnect, self._on_close
        )
        self._replies = self.nc.new_inbox()
        await self.subscribe(f"{self._replies}.>", self._on_reply)
        return self

    @property
    def reconnects(self) -> int:
        return int(self.nc.stats["reconnects"])

    @property
    def clustered(self) -> bool:
        return len(self.nc.servers) > 1

    async def close(self) -> None:
        # The server may be gone; what was not acknowledged is then delivered again.
        with suppress(*LOST):
            if self.nc.is_connected:
                await self.nc.flush(timeout=2)
        with suppress(*LOST):
            await self.nc.close()

    @contextmanager
    def inbox(self, asked: str, address: str | None = None) -> Iterator[Inbox]:
        """Collect what is sent to the inbox's address, or below it."""
        token = str(next(self._tokens))
        box = Inbox(address or f"{self._replies}.{token}", asked)
        self._inboxes[token] = box
        try:
            yield box
        finally:
            del self._inboxes[token]

    async def send(
        self, subject: str, body: bytes, reply: str = "", headers: dict[str, str] | None = None
    ) -> None:
        try:
            await self.nc.publish(subject, body, reply, headers)
        except LOST as error:
            raise self.lost() from error

    async def subscribe(
        self, subject: str, receive: Callable[[Msg], Awaitable[None]], queue: str = ""
    ) -> Subscription:
        try:
            return await self.nc.subscribe(subject, queue, receive)
        except LOST as error:
            raise self.lost() from error

    def lost(self) -> Unavailable:
        if self._is_refused():
            return Unavailable("the NATS server no longer accepts the credentials; see `sembus auth`")
        if self.nc.is_closed:
            return Unavailable("the connection to NATS is closed; open a new Bus")
        where = without_secrets(self.settings.url)
        return Unavailable(f"the NATS server at {where} does not answer; check that it runs, and its disk")

    def _is_refused(self) -> bool:
        return not self.nc.is_connected and "authorization" in str(self.nc.last_error).lower()

    async def _on_reply(self, message: Msg) -> None:
        token = message.subject[len(self._replies) + 1 :].partition(".")[0]
        box = self._inboxes.get(token)
        if box:
            await box.put(message)

    def _on_error(self, error: Exception) -> None:
        text = str(error).lower()
        if "permissions violation" in text:
            # The server tells only the connection, and the request itself would just time out.
            for box in self._inboxes.values():
                if f'"{box.asked.lower()}"' in text:
                    denial = f"agent {self.settings.agent!r} may not use {box.asked}; see `sembus auth`"
                    box.interrupt(Forbidden(denial))
        if self._is_refused() and not self._warned_of_credentials:
            # Reconnecting goes on without end, so a waiting worker would otherwise just fall silent.
            self._warned_of_credentials = True
            logger.warning("%s", self.lost())
        usual = isinstance(error, LOST) and not isinstance(error, nats.errors.SlowConsumerError)
        logger.log(logging.INFO if usual else logging.WARNING, "nats: %r", error)

    async def _on_reconnect(self) -> None:
        logger.info("nats: reconnected")
        self._warned_of_credentials = False
        for box in self._inboxes.values():
            box.interrupt()

    async def _on_close(self) -> None:
        self.closed.set()
        for box in self._inboxes.values():
            box.interrupt(self.lost())

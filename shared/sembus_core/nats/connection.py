"""A connection to NATS, and requests to the services over it."""

import asyncio
import copy
import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Self

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from sembus_core.errors import Forbidden, TooLarge, Unavailable
from sembus_core.nats.connect import open_connection, without_secrets
from sembus_core.nats.inbox import Inbox, status_of
from sembus_core.nats.jetstream import JetStream
from sembus_core.nats.store import store_all
from sembus_core.nats.streams import Outgoing, Stream, Streams, StreamState
from sembus_core.protocol.base import Endpoint, Failure, RequestT, ResponseT
from sembus_core.protocol.names import Subjects
from sembus_core.settings import Settings

# A request with this header accepts its reply in parts; each part but the last carries it too.
# An empty part says that the service is still at work, so that a slow one is not taken for a dead one.
MORE_HEADER = "Sembus-More"
ERROR_HEADER = "Nats-Service-Error-Code"
HEADER_ROOM = 1024
_SILENCE = 10.0

logger = logging.getLogger("sembus")


class Connection:
    """Every failure leaves it as a SembusError."""

    nc: Client

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.subjects = Subjects(settings.namespace)
        self.streams = Streams(settings)
        self.jetstream = JetStream(self)
        self.closed = asyncio.Event()
        self._inboxes: dict[str, Inbox] = {}
        self._tokens = itertools.count()
        self._reply_prefix = ""

    @classmethod
    async def connect(cls, settings: Settings, name: str | None = None) -> Self:
        connection = cls(settings)
        connection.nc = await open_connection(
            settings,
            name or settings.agent,
            on_error=connection._on_error,
            on_reconnect=connection._on_reconnect,
            on_close=connection._on_close,
        )
        connection._reply_prefix = connection.nc.new_inbox()
        await connection.nc.subscribe(f"{connection._reply_prefix}.>", cb=connection._on_reply)
        return connection

    def acting_as(self, agent: str) -> Self:
        """The same connection under another agent's name, for those whose credentials allow that."""
        other = copy.copy(self)
        other.settings = self.settings.model_copy(update={"agent": agent})
        return other

    async def close(self) -> None:
        # The server may be gone; what was not acknowledged is then delivered again.
        with suppress(nats.errors.Error, OSError):
            if self.nc.is_connected:
                await self.nc.flush(timeout=2)
        with suppress(nats.errors.Error, OSError):
            await self.nc.close()

    @contextmanager
    def inbox(self, asked: str, address: str | None = None) -> Iterator[Inbox]:
        """Collect what is sent to the inbox's address, or to one token below it."""
        token = str(next(self._tokens))
        box = self._inboxes[token] = Inbox(address or f"{self._reply_prefix}.{token}", asked)
        try:
            yield box
        finally:
            del self._inboxes[token]

    async def send(
        self, subject: str, body: bytes, reply: str = "", headers: dict[str, str] | None = None
    ) -> None:
        try:
            await self.nc.publish(subject, body, reply, headers)
        except nats.errors.Error as error:
            raise self.lost() from error

    def lost(self) -> Unavailable:
        if self.nc.is_closed:
            return Unavailable("the connection to NATS is closed; open a new Bus")
        where = without_secrets(self.settings.url)
        return Unavailable(f"the NATS server at {where} does not answer; check that it runs")

    async def call(
        self, endpoint: Endpoint[RequestT, ResponseT], request: RequestT, *, silence: float = _SILENCE
    ) -> ResponseT:
        """Ask a service, and wait for as long as it shows signs of life every `silence` seconds."""
        body = request.encode()
        if len(body) > (limit := self.nc.max_payload - HEADER_ROOM):
            raise TooLarge(f"the request has {len(body):,} bytes and the server takes {limit:,}; send less")
        subject = self.subjects.api(endpoint.service, endpoint.name, self.settings.agent)
        parts = []
        with self.inbox(subject) as box:
            await self.send(subject, body, box.address, {MORE_HEADER: "1"})
            while replies := await box.take(silence):
                for reply in replies:
                    if status_of(reply):
                        raise Unavailable(
                            f"the {endpoint.service} service is not running; "
                            f"start it with `sembus up` or `sembus serve {endpoint.service}`"
                        )
                    headers = reply.headers or {}
                    if ERROR_HEADER in headers:
                        raise Failure.decode(reply.data).error()
                    parts.append(reply.data)
                    if MORE_HEADER not in headers:
                        return endpoint.response.decode(b"".join(parts))
        if not self.nc.is_connected:
            raise self.lost()
        raise Unavailable(
            f"the {endpoint.service} service did not answer; see `sembus status`, and try again"
        )

    async def ensure_stream(self, stream: Stream) -> StreamState:
        return await self.jetstream.ensure_stream(stream)

    async def store(self, message: Outgoing) -> int:
        """Write durably, and return the sequence."""
        return (await store_all(self, [message]))[0]

    async def store_many(
        self, messages: Sequence[Outgoing], progress: Callable[[int], None] | None = None
    ) -> list[int]:
        """Write durably, pipelined. `progress` hears how many more are stored."""
        return await store_all(self, messages, progress)

    async def _on_reply(self, message: Msg) -> None:
        token = message.subject[len(self._reply_prefix) + 1 :].partition(".")[0]
        if box := self._inboxes.get(token):
            box.put(message)

    def _on_error(self, error: Exception) -> None:
        text = str(error)
        if "permissions violation" in text.lower():
            # The server tells only the connection, and the request itself would just time out.
            for box in self._inboxes.values():
                if f'"{box.asked.lower()}"' in text.lower():
                    denial = f"agent {self.settings.agent!r} may not use {box.asked}; see `sembus auth`"
                    box.interrupt(Forbidden(denial))
        level = logging.INFO if isinstance(error, OSError | nats.errors.Error) else logging.WARNING
        logger.log(
            logging.WARNING if isinstance(error, nats.errors.SlowConsumerError) else level, "nats: %r", error
        )

    async def _on_reconnect(self) -> None:
        logger.info("nats: reconnected")
        for box in self._inboxes.values():
            box.interrupt()

    async def _on_close(self) -> None:
        self.closed.set()
        for box in self._inboxes.values():
            box.interrupt(self.lost())

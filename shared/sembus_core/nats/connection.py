"""A connection to NATS, and requests to the services over it."""

import asyncio
import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self

from sembus_core.errors import Forbidden, NotFound, StoreFull, TooLarge, Unavailable
from sembus_core.nats.channel import Channel, Inbox, status_of
from sembus_core.nats.jetstream import JetStream
from sembus_core.nats.reserve import Reserve, makes_room
from sembus_core.nats.store import store_all
from sembus_core.nats.streams import Outgoing, Stream, Streams, StreamState
from sembus_core.protocol.base import Empty, Endpoint, Failure, RequestT, ResponseT
from sembus_core.protocol.names import Subjects
from sembus_core.settings import Settings

# A request with this header accepts its reply in parts; each part but the last carries it too.
# An empty part says that the service is still at work, so that a slow one is not taken for a dead one.
MORE_HEADER = "Sembus-More"
ERROR_HEADER = "Nats-Service-Error-Code"
# Says that the caller is no operator. That can only lower its rights, so a service need not know who set it.
NO_OPERATOR_HEADER = "Sembus-No-Operator"
# A caller that stops waiting sends this header's value to the service's GIVE_UP endpoint.
REQUEST_HEADER = "Sembus-Request"
GIVE_UP = "give_up"
HEADER_ROOM = 1024  # bytes
_SILENCE_SECONDS = 10.0

MAKE_ROOM = Endpoint("router", "make_room", Empty, Empty, "In a full store, release the room for tombstones.")


class Connection(Channel):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.subjects = Subjects(settings.namespace)
        self.streams = Streams(settings)
        self.jetstream = JetStream(self)
        self.reserve = Reserve(self.jetstream, self.streams.log)

    def acting_as(self, agent: str) -> Self:
        """The same connection under another agent's name, for those whose credentials allow that."""
        other = copy.copy(self)
        other.settings = self.settings.model_copy(update={"agent": agent})
        return other

    async def call(
        self, endpoint: Endpoint[RequestT, ResponseT], request: RequestT, *, silence: float = _SILENCE_SECONDS
    ) -> ResponseT:
        """Ask a service, and wait for as long as it shows signs of life every `silence` seconds."""
        body = request.encode()
        limit = self.nc.max_payload - HEADER_ROOM
        if len(body) > limit:
            raise TooLarge(f"the request has {len(body):,} bytes and the server takes {limit:,}; send less")
        subject = self.subjects.api(endpoint.service, endpoint.name, self.settings.agent)
        request_headers = {MORE_HEADER: "1"}
        if not self.settings.is_operator(self.settings.agent):
            request_headers[NO_OPERATOR_HEADER] = "1"
        with self.inbox(subject) as box:
            request_headers[REQUEST_HEADER] = box.address
            try:
                await self.send(subject, body, box.address, request_headers)
                reply = await _whole_reply(box, endpoint.service, silence)
            except asyncio.CancelledError:
                await self._give_up(endpoint.service, box)
                raise
            if reply is not None:
                return endpoint.response.decode(reply)
            await self._give_up(endpoint.service, box)
        if not self.nc.is_connected:
            raise self.lost()
        raise Unavailable(
            f"the {endpoint.service} service did not answer; see `sembus status`, and try again"
        )

    async def _give_up(self, service: str, box: Inbox) -> None:
        with suppress(Unavailable):
            await self.send(self.subjects.api(service, GIVE_UP, self.settings.agent), box.address.encode())

    async def ensure_stream(self, stream: Stream) -> StreamState:
        return await self.jetstream.ensure_stream(stream)

    async def store(self, message: Outgoing) -> int:
        """Write durably, and return the sequence."""
        return (await self.store_many([message]))[0]

    async def store_many(
        self, messages: Sequence[Outgoing], progress: Callable[[int], None] | None = None
    ) -> list[int]:
        """Write durably, pipelined. `progress` hears how many more are stored."""
        try:
            return await store_all(self.jetstream, messages, progress)
        except StoreFull as full:
            if not all(map(makes_room, messages)):
                raise
            try:
                with suppress(Forbidden):
                    return await self.reserve.store(messages)
                await self.call(MAKE_ROOM, Empty())  # an agent with a password may not change streams
            except (NotFound, Unavailable):
                raise full from None
        return await store_all(self.jetstream, messages)


async def _whole_reply(box: Inbox, service: str, silence: float) -> bytes | None:
    """The reply's parts, joined; None if the service falls silent first."""
    parts = []
    while True:
        replies = await box.take(silence)
        if not replies:
            return None
        for reply in replies:
            if status_of(reply):
                raise Unavailable(
                    f"the {service} service is not running; "
                    f"start it with `sembus up` or `sembus serve {service}`"
                )
            headers = reply.headers or {}
            if ERROR_HEADER in headers:
                raise Failure.decode(reply.data).error()
            parts.append(reply.data)
            if reply.data and MORE_HEADER not in headers:
                return b"".join(parts)

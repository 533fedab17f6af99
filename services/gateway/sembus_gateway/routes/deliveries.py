"""Routes that hand out deliveries and take acknowledgements. The gateway remembers none of them."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, suppress
from typing import Annotated, Any, Self

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from nats.aio.msg import Msg
from pydantic import Field

from sembus_core.deliveries_client import read_deliveries
from sembus_core.errors import SembusError, Unavailable
from sembus_core.limits import MAX_FETCH
from sembus_core.nats import Connection
from sembus_core.nats.pull import Puller, Stalled, metadata_of
from sembus_core.protocol.base import Empty, Failure, Message, Request
from sembus_core.protocol.deliveries import QUEUE, DeliveryRecord, QueueName, QueuePage, QueueRequest
from sembus_core.protocol.names import Name, shard_of
from sembus_core.protocol.subscriptions import (
    SUBSCRIPTIONS,
    UNSUBSCRIBE,
    ListSubscriptions,
    Named,
    SubscriptionList,
)
from sembus_gateway.caller import CallerConnection, reply

router = APIRouter()

_HEARTBEAT = 5.0
_LONGEST_PULL = 5.0  # also how long a lost pull can go unnoticed
_STREAM_BATCH = 16
_UNBUFFERED = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
_EVENTS: dict[int | str, dict[str, Any]] = {200: {"content": {"text/event-stream": {}}}}


class Fetch(Request):
    batch: int = Field(default=10, ge=1, le=MAX_FETCH)
    timeout: float = Field(default=5, ge=0, le=60, description="Seconds to wait for a first delivery")


class Handed(DeliveryRecord):  # the name is released, in /openapi.json
    """A delivery as an HTTP client gets it."""

    attempt: int
    ack: str = Field(description="What to send to /ack once it is handled")


class Fetched(Message):
    deliveries: list[Handed]


class Acknowledge(Request):
    acks: list[Annotated[str, Field(pattern=r"^[0-9]{1,20}(\.[0-9]{1,20}){4}$")]] = Field(
        max_length=MAX_FETCH
    )


class Receiver:
    """Pulls deliveries for an HTTP client, which acknowledges them in a later request."""

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection, self._name = connection, name
        self._stream = connection.subjects.delivery_stream(connection.settings.agent, shard_of(name))
        self._puller: Puller | None = None
        self._held: list[str] = []  # the `ack` of each that is pulled and not yet handed out
        self.pulled: list[Handed] = []

    async def checked(self) -> Self:
        """Raise NotFound unless the subscription exists."""
        await self._connection.call(SUBSCRIPTIONS, ListSubscriptions(name=self._name, counts=False))
        return self

    async def pull(self, batch: int, timeout: float) -> bool:
        """Wait for up to `batch` deliveries, and say whether any came."""
        self._puller = self._puller or Puller(self._connection, self._stream, self._name)
        deadline = time.monotonic() + timeout
        while True:
            wait = min(max(deadline - time.monotonic(), 0), _LONGEST_PULL)
            try:
                await self._read(await self._puller.pull(batch, wait))
            except Stalled:  # the subscription has ended, or the server is restarting
                with suppress(Unavailable):
                    if self._connection.nc.is_connected:
                        await self.checked()
                await asyncio.sleep(0.1)
            if self.pulled or time.monotonic() >= deadline:
                return bool(self.pulled)

    async def _read(self, messages: list[Msg]) -> None:
        self._held = list(map(_ack_of, messages))
        records = await read_deliveries(self._connection, [message.data for message in messages])
        for record, message in zip(records, messages, strict=True):
            ack = _ack_of(message)
            if record:
                self.pulled.append(Handed(**dict(record), attempt=metadata_of(message).attempt, ack=ack))
            else:  # a join or a batch whose members are all forgotten
                self._held.remove(ack)
                await self.answer(b"+ACK", ack)

    def hand_out(self) -> Iterator[Handed]:
        """What is taken from here is the client's to acknowledge, and closing does not give it back."""
        while self.pulled:
            self._held.pop(0)
            yield self.pulled.pop(0)

    async def answer(self, answer: bytes, *acks: str) -> None:
        # The caller gives only numbers, so it can reach no other agent's consumer.
        for ack in acks:
            await self._connection.send(f"$JS.ACK.{self._stream}.{self._name}.{ack}", answer)

    async def aclose(self) -> None:
        late = await self._puller.close() if self._puller else []
        with suppress(Unavailable):  # then they come again after `ack_wait`
            await self.answer(b"-NAK", *self._held, *map(_ack_of, late))


def _ack_of(message: Msg) -> str:
    return ".".join(map(str, metadata_of(message)))


@router.get("/subscriptions", response_model=SubscriptionList, summary="List subscriptions.")
async def subscriptions(
    connection: CallerConnection,
    all_agents: bool = False,
    name: Name | None = None,
    owner: Name | None = None,
    counts: bool = True,
) -> Response:
    request = ListSubscriptions(all_agents=all_agents, name=name, owner=owner, counts=counts)
    return reply(await connection.call(SUBSCRIPTIONS, request))


@router.delete("/subscriptions/{name}", response_model=Empty, summary="End a subscription.")
async def unsubscribe(connection: CallerConnection, name: Name, owner: Name | None = None) -> Response:
    return reply(await connection.call(UNSUBSCRIBE, Named(name=name, owner=owner)))


@router.post("/subscriptions/{name}/fetch", response_model=Fetched, summary="Take deliveries.")
async def fetch(connection: CallerConnection, name: Name, body: Fetch | None = None) -> Response:
    wanted = body or Fetch()
    async with aclosing(await Receiver(connection, name).checked()) as receiver:
        await receiver.pull(wanted.batch, wanted.timeout)
        return reply(Fetched(deliveries=list(receiver.hand_out())))


@router.post("/subscriptions/{name}/ack", response_model=Empty, summary="Acknowledge deliveries.")
async def acknowledge(connection: CallerConnection, name: Name, body: Acknowledge) -> Response:
    await Receiver(connection, name).answer(b"+ACK", *body.acks)
    return reply(Empty())


@router.get(
    "/subscriptions/{name}/stream",
    response_class=StreamingResponse,
    responses=_EVENTS,
    summary="Follow deliveries as server-sent events.",
)
async def stream(
    connection: CallerConnection,
    name: Name,
    ack: Annotated[bool, Query(description="Acknowledge each as it is sent, and risk losing it")] = False,
    idle: Annotated[float | None, Query(ge=0, le=3600, description="End after so many quiet seconds")] = None,
) -> Response:
    events = _events(await Receiver(connection, name).checked(), ack, idle)
    return StreamingResponse(events, media_type="text/event-stream", headers=_UNBUFFERED)


@router.get("/queues/{queue}", response_model=QueuePage, summary=QUEUE.summary)
async def read_queue(
    connection: CallerConnection,
    queue: QueueName,
    after: int = 0,
    before: int | None = None,
    limit: int = 100,
    last: int | None = None,
    newest_first: bool = False,
    unresolved: bool = False,
    agent: str | None = None,
    subscription: str | None = None,
    type: str | None = None,
) -> Response:
    selection = {"queue": queue, "unresolved": unresolved, "agent": agent, "subscription": subscription}
    page = {"after": after, "before": before, "limit": limit, "last": last, "newest_first": newest_first}
    return reply(await connection.call(QUEUE, QueueRequest.checked(**selection, type=type, **page)))


async def _events(receiver: Receiver, ack: bool, idle: float | None) -> AsyncIterator[bytes]:
    patience = left = math.inf if idle is None else idle
    try:
        while await receiver.pull(_STREAM_BATCH, min(left, _HEARTBEAT)) or left > _HEARTBEAT:
            left = patience if receiver.pulled else left - _HEARTBEAT
            if not receiver.pulled:
                yield b": idle\n\n"  # proxies cut a stream that stays quiet
            for delivery in receiver.hand_out():
                yield b"data: %s\n\n" % delivery.encode()
                if ack:
                    await receiver.answer(b"+ACK", delivery.ack)
    except SembusError as error:
        yield b"event: error\ndata: %s\n\n" % Failure(code=error.code, message=str(error)).encode()
    finally:
        await receiver.aclose()

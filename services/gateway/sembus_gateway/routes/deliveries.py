"""Routes that hand out deliveries and take acknowledgements. The gateway remembers none of them."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from sembus import Delivery, SembusError, Subscription
from sembus_core.limits import MAX_FETCH
from sembus_core.protocol.base import Empty, Failure, Message, Request
from sembus_core.protocol.deliveries import QUEUE, DeliveryRecord, QueueName, QueuePage, QueueRequest
from sembus_core.protocol.names import Name, shard_of
from sembus_core.protocol.subscriptions import SubscriptionList
from sembus_gateway.caller import Caller, reply

router = APIRouter()

_HEARTBEAT = 10.0
_STREAM_BATCH = 16
_EVENTS: dict[int | str, dict[str, Any]] = {200: {"content": {"text/event-stream": {}}}}


class Fetch(Request):
    batch: int = Field(default=10, ge=1, le=MAX_FETCH)
    timeout: float = Field(default=5, ge=0, le=60, description="Seconds to wait for a first delivery")


class Handed(DeliveryRecord):
    attempt: int
    ack: str = Field(description="What to send to /ack once it is handled")


class Fetched(Message):
    deliveries: list[Handed]


class Acknowledge(Request):
    acks: list[Annotated[str, Field(pattern=r"^[0-9]{1,20}(\.[0-9]{1,20}){4}$")]] = Field(
        max_length=MAX_FETCH
    )


@router.get("/subscriptions", response_model=SubscriptionList, summary="List subscriptions.")
async def subscriptions(bus: Caller, all_agents: bool = False) -> Response:
    return reply(SubscriptionList(subscriptions=await bus.subscriptions(all_agents=all_agents)))


@router.delete("/subscriptions/{name}", response_model=Empty, summary="End a subscription.")
async def unsubscribe(bus: Caller, name: Name) -> Response:
    await bus.unsubscribe(name)
    return reply(Empty())


@router.post("/subscriptions/{name}/fetch", response_model=Fetched, summary="Take deliveries.")
async def fetch(bus: Caller, name: Name, body: Fetch | None = None) -> Response:
    wanted = body or Fetch()
    subscription = await bus.subscription(name)
    try:
        deliveries = await subscription.fetch(wanted.batch, wanted.timeout)
        return reply(Fetched(deliveries=[_hand_over(subscription, each) for each in deliveries]))
    finally:
        await subscription.close()


@router.post("/subscriptions/{name}/ack", response_model=Empty, summary="Acknowledge deliveries.")
async def acknowledge(bus: Caller, name: Name, body: Acknowledge) -> Response:
    connection = bus._session.connection
    # The caller gives only numbers, so it can reach no other agent's consumer.
    consumer = f"$JS.ACK.{connection.subjects.delivery_stream(bus.agent, shard_of(name))}.{name}"
    for ack in body.acks:
        await connection.send(f"{consumer}.{ack}", b"+ACK")
    return reply(Empty())


@router.get(
    "/subscriptions/{name}/stream",
    response_class=StreamingResponse,
    responses=_EVENTS,
    summary="Follow deliveries as server-sent events.",
)
async def stream(
    bus: Caller,
    name: Name,
    ack: Annotated[
        bool, Query(description="Acknowledge each as it is sent, at the risk of losing it")
    ] = False,
    idle: Annotated[float | None, Query(ge=0, le=3600, description="End after so many quiet seconds")] = None,
) -> Response:
    events = _events(await bus.subscription(name), ack, idle)
    return StreamingResponse(events, media_type="text/event-stream", headers={"Cache-Control": "no-store"})


@router.get("/queues/{queue}", response_model=QueuePage, summary=QUEUE.summary)
async def read_queue(
    bus: Caller, queue: QueueName, after: int = 0, limit: int = 100, last: int | None = None
) -> Response:
    return reply(
        await bus._session.call(QUEUE, QueueRequest.checked(queue=queue, after=after, limit=limit, last=last))
    )


async def _events(subscription: Subscription, ack: bool, idle: float | None) -> AsyncIterator[bytes]:
    try:
        while (
            found := await subscription.fetch(_STREAM_BATCH, _HEARTBEAT if idle is None else idle)
        ) or idle is None:
            if not found:
                yield b": idle\n\n"
            for delivery in found:
                yield b"data: %s\n\n" % _hand_over(subscription, delivery).encode()
                if ack:
                    await delivery.ack()
    except SembusError as error:
        yield b"event: error\ndata: %s\n\n" % Failure(code=error.code, message=str(error)).encode()
    finally:
        await subscription.close()


def _hand_over(subscription: Subscription, delivery: Delivery) -> Handed:
    """From here on it is the HTTP client's to acknowledge, and closing does not give it back."""
    subscription._unanswered.pop(delivery._sequence, None)
    tokens = delivery._reply.split(".")
    numbers = tokens[4:] if len(tokens) == 9 else tokens[6:11]
    return Handed(**dict(delivery._record), attempt=delivery.attempt, ack=".".join(numbers))

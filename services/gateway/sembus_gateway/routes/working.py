"""Routes for a worker: taking deliveries, and answering for them. The gateway remembers none of them."""

import math
import time
from collections.abc import AsyncGenerator
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import Field

from sembus import Artifact, Receipt
from sembus_core.limits import MAX_FETCH
from sembus_core.protocol import working
from sembus_core.protocol.base import Empty, Message, Request
from sembus_core.protocol.deliveries import DeliveryRecord
from sembus_core.protocol.durations import Duration
from sembus_core.protocol.names import Name, TypeName
from sembus_core.protocol.working import MAX_REASON_CHARS, AckToken, Token
from sembus_core.receiving import ACK, KEEP_ALIVE, Received, Receiver, hand_back
from sembus_gateway.caller import CallerBus, CallerConnection, reply
from sembus_gateway.events import EVENTS, HEARTBEAT, HEARTBEAT_SECONDS, event, event_stream

router = APIRouter(prefix="/subscriptions/{name}")

_STREAM_BATCH = 16


class Fetch(Request):
    batch: int = Field(default=10, ge=1, le=MAX_FETCH)
    timeout: float = Field(default=5, ge=0, le=60, description="Seconds to wait for a first delivery")


class Delivery(DeliveryRecord):
    attempt: int = Field(description="The number of this attempt")
    ack: str = Field(description="Names this delivery in every answer")


class Fetched(Message):
    deliveries: list[Delivery]


class Several(Request):
    acks: list[AckToken] = Field(max_length=MAX_FETCH)


class HandBack(Several):
    delay: Duration = Field(default=0, ge=0, lt=2**32, description="Seconds until they come again")


class KeptAlive(Message):
    cancelled: list[str] = Field(description="Those whose producer no longer wants them handled")


class Fail(Request):
    ack: AckToken
    error: str = Field(max_length=MAX_REASON_CHARS, description="For the dead queue")
    final: bool = Field(default=False, description="No further attempt could mend it")


class Decline(Request):
    ack: AckToken
    reason: str = Field(default="", max_length=MAX_REASON_CHARS)


class Send(Request):
    ack: AckToken
    index: int = Field(ge=0, description="Count the parts from 0")
    text: str
    attempt: int = Field(default=1, ge=1, description="The delivery's")


class Reply(Request):
    ack: AckToken
    payload: dict[str, Any] | str
    type: TypeName = "Answer"
    hold: bool = Field(default=False, description="Keep the thread's next message, whatever it says")
    visible_to: list[Name] | None = Field(default=None, description="By default, who may see the question")


@router.post("/fetch", response_model=Fetched, summary="Take deliveries.")
async def fetch(connection: CallerConnection, name: Name, body: Fetch | None = None) -> Response:
    wanted = body or Fetch()
    receiver = Receiver(connection, name)
    await receiver.check()
    try:
        received = await _pull(receiver, wanted.batch, wanted.timeout)
        return reply(Fetched(deliveries=[_handed_out(receiver, each) for each in received]))
    finally:
        await receiver.close()


@router.get("/stream", summary="Follow deliveries as server-sent events.", **EVENTS)
async def stream(
    connection: CallerConnection,
    name: Name,
    ack: Annotated[bool, Query(description="Acknowledge each as it is sent, and risk losing it")] = False,
    idle: Annotated[float | None, Query(ge=0, le=3600, description="End after so many quiet seconds")] = None,
) -> Response:
    receiver = Receiver(connection, name)
    await receiver.check()
    return event_stream(_events(receiver, ack, math.inf if idle is None else idle))


@router.post("/ack", response_model=Empty, summary="Acknowledge deliveries.")
async def acknowledge(connection: CallerConnection, name: Name, body: Several) -> Response:
    await _answer(Receiver(connection, name), body.acks, ACK)
    return reply(Empty())


@router.post("/nak", response_model=Empty, summary="Hand deliveries back. That uses no attempt.")
async def nak(connection: CallerConnection, name: Name, body: HandBack) -> Response:
    await _answer(Receiver(connection, name), body.acks, hand_back(body.delay))
    return reply(Empty())


@router.post("/keep-alive", response_model=KeptAlive, summary="Start the `ack_wait` of deliveries again.")
async def keep_alive(connection: CallerConnection, name: Name, body: Several) -> Response:
    await _answer(Receiver(connection, name), body.acks, KEEP_ALIVE)
    tokens = {Token.parse(each).sequence: each for each in body.acks}
    news = await connection.call(working.HOLDING, working.HoldingRequest(sequences={name: list(tokens)}))
    own = [sequence for subscription, sequence in news.cancelled if subscription == name]
    return reply(KeptAlive(cancelled=[tokens[each] for each in own if each in tokens]))


@router.post("/fail", response_model=working.Failed, summary=working.FAIL.summary)
async def fail(connection: CallerConnection, name: Name, body: Fail) -> Response:
    return reply(await connection.call(working.FAIL, working.FailRequest(subscription=name, **dict(body))))


@router.post("/decline", response_model=working.Declined, summary=working.DECLINE.summary)
async def decline(connection: CallerConnection, name: Name, body: Decline) -> Response:
    request = working.DeclineRequest(subscription=name, **dict(body))
    return reply(await connection.call(working.DECLINE, request))


@router.post("/send", response_model=Empty, summary="Stream a part of the answer to whoever asked.")
async def send(connection: CallerConnection, name: Name, body: Send) -> Response:
    part = working.SentPart.checked(subscription=name, **dict(body))
    return reply(await connection.call(working.SEND, working.SendRequest(parts=[part])))


@router.post("/reply", response_model=Receipt, summary="Answer a delivery. That does not acknowledge it.")
async def answer(bus: CallerBus, name: Name, body: Reply) -> Response:
    delivery = await (await bus.subscription(name)).delivery(body.ack)
    return reply(await delivery.reply(Artifact.checked(**body.model_dump(exclude={"ack"}))))


async def _answer(receiver: Receiver, tokens: list[str], answer: bytes) -> None:
    for token in tokens:
        await receiver.answer(token, answer)


async def _pull(receiver: Receiver, batch: int, timeout: float) -> list[Received]:
    deadline = time.monotonic() + timeout
    while True:
        received = await receiver.pull(batch, max(deadline - time.monotonic(), 0))
        if received or time.monotonic() >= deadline:
            return received


def _handed_out(receiver: Receiver, received: Received) -> Delivery:
    """From here it is the client's to answer for, and closing does not hand it back."""
    receiver.let_go(received.token)
    return Delivery.model_construct(**dict(received.record), ack=received.token)


async def _events(receiver: Receiver, ack: bool, patience: float) -> AsyncGenerator[bytes]:
    left = patience
    try:
        while True:
            received = await _pull(receiver, _STREAM_BATCH, min(left, HEARTBEAT_SECONDS))
            if not received and left <= HEARTBEAT_SECONDS:
                return
            left = patience if received else left - HEARTBEAT_SECONDS
            if not received:
                yield HEARTBEAT
            for each in received:
                yield event(_handed_out(receiver, each))
                if ack:
                    await receiver.answer(each.token, ACK)
    finally:
        await receiver.close()

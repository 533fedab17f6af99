"""The tools for asking and being asked. Nothing is remembered between calls, so any gateway can take each."""

import asyncio
import time
from typing import Annotated

from pydantic import Field

from sembus import Bus, Delivery, InvalidInput, NotFound, Subscription
from sembus._mcp.answers import PAGE, Answer, described
from sembus._mcp.server import ADDS, BusServer, caller
from sembus_core.settings import Settings

_INBOX = "inbox"
_ANSWERING_SECONDS = 900  # a coding agent takes minutes, and cannot keep a delivery alive meanwhile
_POLL_SECONDS = 0.25
_UNNAMED_AGENT = Settings.model_fields["agent"].default

_Seconds = Annotated[float, Field(ge=0, le=600)]


def add_tools(server: BusServer) -> None:
    @server.offer(ADDS)
    async def ask(
        question: str,
        type: str = "Question",
        timeout: Annotated[float, Field(gt=0, le=600)] = 30,
        to: Annotated[str | None, Field(description="A group, or one of its members")] = None,
        thread: Annotated[str | None, Field(description="Your name for a conversation")] = None,
    ) -> Answer:
        """Ask whichever agent subscribes to the topic, and wait up to `timeout` seconds for its answer."""
        answer = await caller.get().ask(question, type=type, timeout=timeout, to=to, thread=thread)
        return described(answer, length=PAGE)

    @server.offer(ADDS)
    async def inbox(
        topic: Annotated[str | None, Field(description="What you can be asked about, from now on")] = None,
        subscription: Annotated[str | None, Field(description="Only this one of yours")] = None,
        wait: _Seconds = 0,
        limit: Annotated[int, Field(ge=1, le=20)] = 5,
    ) -> Answer:
        """Take the questions that wait for you, waiting up to `wait` seconds for one. `reply` to each.

        To be asked at all, give a `topic` once, in a sentence. A question is shown once, and comes again
        only if you leave it unanswered.
        """
        bus = caller.get()
        if topic:
            await _subscribe(bus, subscription or _INBOX, topic)
        subscriptions = await _subscriptions(bus, subscription)
        taken: list[Delivery] = []
        try:
            taken = await _take(subscriptions, limit, wait)
        finally:
            for each in subscriptions:
                await each.close(hand_back=not taken)
        return {"questions": [await _question(delivery) for delivery in taken]}

    @server.offer(ADDS)
    async def reply(
        delivery: Annotated[str, Field(description="From `inbox`")],
        answer: str,
        hold: Annotated[bool, Field(description="You ask back, and want the thread's next message")] = False,
        decline: Annotated[bool, Field(description="It is not for you; `answer` says why")] = False,
    ) -> Answer:
        """Answer a question from your `inbox`, which finishes it."""
        name, colon, token = delivery.partition(":")
        if not colon:
            raise InvalidInput("`delivery` is the field of that name in a question from `inbox`")
        held = await (await caller.get().subscription(name)).delivery(token)
        if decline:
            return (await held.decline(answer)).model_dump(mode="json")
        receipt = await held.reply(answer, hold=hold)
        await held.ack()
        return receipt.model_dump()


async def _subscribe(bus: Bus, name: str, topic: str) -> None:
    try:
        await bus.update(name, description=topic)
    except NotFound:
        await bus.subscribe(name, "Question", description=topic, ack_wait=_ANSWERING_SECONDS)


async def _subscriptions(bus: Bus, name: str | None) -> list[Subscription]:
    if name:
        return [await bus.subscription(name)]
    names = [each.name for each in await bus.subscriptions()]
    if bus.agent == _UNNAMED_AGENT:  # every program without a name of its own has this one
        names = [each for each in names if each == _INBOX]
    if not names:
        raise NotFound("nobody can ask you yet; give `topic` to say what you can be asked about")
    return [await bus.subscription(each) for each in names]


async def _take(subscriptions: list[Subscription], limit: int, wait: float) -> list[Delivery]:
    deadline = time.monotonic() + wait
    taken: list[Delivery] = []
    while True:
        for subscription in subscriptions:
            if len(taken) < limit:
                taken += await subscription.fetch(limit - len(taken), timeout=0)
        if taken or time.monotonic() >= deadline:
            return taken
        await asyncio.sleep(_POLL_SECONDS)


async def _question(delivery: Delivery) -> Answer:
    question = described(delivery.artifact, length=PAGE)
    question["delivery"] = f"{delivery.subscription}:{delivery.token}"
    if delivery.artifact.thread:
        question["earlier"] = [described(each) for each in await delivery.history()]
    if len(delivery.artifacts) > 1:
        question["artifacts"] = [described(each) for each in delivery.artifacts]
    return question

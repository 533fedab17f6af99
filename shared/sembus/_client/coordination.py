"""Schedules and questions."""

import asyncio
import secrets
import time
from typing import Unpack

from sembus._client.drafts import Envelope, Labels, Publishable, one_artifact
from sembus._client.publishing import Publisher
from sembus._client.session import PASSING, Session
from sembus._client.subscribing import Subscriptions
from sembus_core.errors import InvalidInput, NoAnswer, NoMatch
from sembus_core.limits import MAX_REQUESTS_IN_FLIGHT
from sembus_core.protocol import coordination as wire
from sembus_core.protocol.artifacts import Receipt, StoredArtifact
from sembus_core.protocol.coordination import Answer, ScheduleInfo
from sembus_core.protocol.durations import DurationLike, seconds
from sembus_core.protocol.history import TRACE, TraceRequest

_POLL = 2.0
_PAUSE = 0.2


class Schedules:
    def __init__(self, session: Session, subscriptions: Subscriptions) -> None:
        self._call = session.call
        self._subscriptions = subscriptions

    async def schedule(
        self,
        name: str,
        item: Publishable,
        *,
        cron: str | None = None,
        timezone: str = "UTC",
        every: DurationLike | None = None,
        **labels: Unpack[Labels],
    ) -> ScheduleInfo:
        """Publish the item at each tick of a `cron` line in a `timezone`, or `every` so often.

        Declaring it again replaces it. After downtime only the latest missed tick is published.
        """
        artifact = one_artifact(item, labels)
        spec = wire.ScheduleSpec.checked(
            name=name, artifact=artifact, cron=cron, timezone=timezone, every=every
        )
        await self._subscriptions.declare_now()  # so that this bus's handlers miss no tick
        return await self._call(wire.SCHEDULE, spec)

    async def schedules(self, *, all_agents: bool = False) -> list[ScheduleInfo]:
        """This agent's schedules, each with its next tick; for an operator, on request, everyone's."""
        return (await self._call(wire.SCHEDULES, wire.ListSchedules(all_agents=all_agents))).schedules

    async def unschedule(self, name: str, *, owner: str | None = None) -> None:
        """End a schedule. An operator may name another agent as its `owner`."""
        await self._call(wire.UNSCHEDULE, wire.UnscheduleRequest.checked(name=name, owner=owner))


class Questions:
    def __init__(self, session: Session, publisher: Publisher) -> None:
        self._session = session
        self._publisher = publisher
        # Waiting has turns of its own, or it would hold up the handlers that it waits for.
        self._waiting = asyncio.Semaphore(MAX_REQUESTS_IN_FLIGHT * 3 // 8)

    async def ask(
        self, item: Publishable, /, *, timeout: DurationLike = 30, **envelope: Unpack[Envelope]
    ) -> StoredArtifact:
        """Publish a question, and return the first answer. A dict or a text is by default a `Question`.

        It raises NoMatch if no subscription takes it, and NoAnswer if every taker ends without an answer
        or after `timeout`. Asking again with the same `id` gives the stored answer.
        """
        if not (timeout := seconds(timeout)) >= 0:
            raise InvalidInput("the timeout is 0 or more")
        deadline = time.monotonic() + timeout
        draft = one_artifact(item, envelope, "Question")
        key = draft.idempotency_key or draft.id
        id = draft.id or key or secrets.token_hex(12)
        question = draft.model_copy(update={"question": True, "id": id, "idempotency_key": key or id})
        [receipt] = await self._publisher.store([question])
        answer = await self._wait(receipt, deadline)
        if answer.status == "no_match" and key and await self._is_repeat(receipt):
            # Nobody ever got it, and by now somebody may subscribe.
            await self._publisher.forget(receipt)
            [receipt] = await self._publisher.store([question])
            answer = await self._wait(receipt, deadline)
        if answer.artifact:
            return answer.artifact
        if answer.status == "no_match":
            nearest = "".join(
                f" (nearest: {miss.subscription}, {miss.reason})" for miss in answer.near_misses[:1]
            )
            raise NoMatch(
                f"no subscription takes this {question.type}{nearest}; add one, or teach one",
                answer.near_misses,
            )
        if answer.status == "open":
            raise NoAnswer(
                f"no answer after {timeout:g} s ({answer.reason or 'the question is still open'}); "
                f"to wait on, ask again with id={receipt.id!r}"
            )
        raise NoAnswer(
            f"{answer.reason or 'every taker ended without an answer'}; see the trace of {receipt.id!r}"
        )

    async def _wait(self, question: Receipt, deadline: float) -> Answer:
        """Outlasts a restart of the router, which keeps nothing of a question in memory alone."""
        connection = self._session.connection
        while True:
            try:
                async with self._waiting:
                    wait = min(max(deadline - time.monotonic(), 0), _POLL)
                    request = wire.AnswerRequest(question=question, wait=wait)
                    async with asyncio.timeout(wait + _POLL):
                        answer = await connection.call(wire.ANSWER, request)
            except (*PASSING, TimeoutError) as error:
                if connection.nc.is_closed:
                    raise
                answer = Answer(status="open", reason=str(error) or "the router does not answer")
                await asyncio.sleep(min(wait, _PAUSE))
            if answer.status != "open" or time.monotonic() >= deadline:
                return answer

    async def _is_repeat(self, receipt: Receipt) -> bool:
        name = self._session.name_of(receipt)
        return (
            await self._session.call(TRACE, TraceRequest(artifact=name))
        ).artifact.revision < receipt.revision

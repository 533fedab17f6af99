"""One caller's tasks in one group, as they stand on the bus.

A task's id is the id of its first question, and the `correlation_id` of all its turns. Later turns have the
ids TASK.2, TASK.3 and so on. They are the caller's own artifacts, so no other caller can name them.
"""

import asyncio
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from functools import lru_cache

from a2a.types import Message, TaskState
from a2a.utils.errors import MethodNotFoundError, TaskNotFoundError
from starlette.requests import Request

from sembus import Artifact, Bus, InvalidInput, NoAnswer, NoMatch, NotFound, Part, Receipt
from sembus_core.a2a import DEFAULT_TYPE, MESSAGE_TAG, message_payload, text_fields_of
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.coordination import ANSWER, AnswerRequest
from sembus_core.protocol.groups import GroupInfo
from sembus_core.read_ahead import in_batches
from sembus_gateway.a2a.turns import Turn, joined
from sembus_gateway.caller import connection_of, trace_context_of

CANCELLED_TYPE = "TaskCancelled"

_CANCELLING_SECONDS = 10.0
_FIRST_POLL_SECONDS = 0.05
_LONGEST_POLL_SECONDS = 1.0
_KEPT_CLIENTS = 1024


@lru_cache(_KEPT_CLIENTS)
def _client_of(gateway: Bus, agent: str) -> Bus:
    """A caller's requests share a client, so a burst waits there and the router refuses none."""
    return gateway.acting_as(agent)


class Tasks:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._bus = _client_of(request.app.state.bus, request.scope["agent"])
        self._connection = connection_of(request)
        self._group: str = request.path_params["group"]
        self._tag = f"a2a:{self._group}"

    async def group(self) -> GroupInfo:
        """Raises NotFound if there is no such group."""
        [group] = await self._bus.groups(self._group)
        return group

    async def read(self, task_id: str) -> list[Turn]:
        """All turns so far. Raises TaskNotFoundError if the task is unknown, or another caller's."""
        turns = await self.turns_of(task_id)
        if not turns:
            raise TaskNotFoundError
        return turns

    async def turns_of(self, task_id: str) -> list[Turn]:
        turns: list[Turn] = []
        while not turns or turns[-1].state == TaskState.TASK_STATE_INPUT_REQUIRED:
            question = await self._question(task_id, len(turns) + 1)
            if question is None:
                break
            turns.append(await self.turn_of(question))
        return turns

    async def turn_of(self, question: StoredArtifact) -> Turn:
        if not question.question:
            return Turn(question, TaskState.TASK_STATE_CANCELED, question.created_at)
        outcome = await self._connection.call(ANSWER, AnswerRequest(question=_receipt_of(question)))
        if outcome.artifact:
            return Turn.answered(question, outcome.artifact)
        if outcome.status == "open":
            return Turn.working(question)
        deliveries = (await self._bus.trace(question)).deliveries
        ended_at = max([question.created_at, *(each.finished_at for each in deliveries if each.finished_at)])
        if outcome.status == "no_match":
            reason = f"No agent of {self._group} takes this message."
            return Turn(question, TaskState.TASK_STATE_REJECTED, ended_at, reason=reason)
        if outcome.status == "cancelled":
            return Turn(question, TaskState.TASK_STATE_CANCELED, ended_at)
        reason = outcome.reason or "The agent ended without an answer."
        return Turn(question, TaskState.TASK_STATE_FAILED, ended_at, reason=reason)

    async def ask(self, message: Message, earlier: Sequence[Turn]) -> Turn:
        """Publish a new task's question, or the next turn of the task that has the `earlier` ones."""
        try:
            group = await self.group()
        except NotFound as error:
            raise MethodNotFoundError(str(error)) from None
        payload = message_payload(message)
        task_id = earlier[-1].task_id if earlier else str(uuid.uuid4())
        context_id = earlier[-1].context_id if earlier else message.context_id or str(uuid.uuid4())
        trusting = self._request.app.state.policy.trusting
        question = Artifact.checked(
            type=group.types[0] if group.types else DEFAULT_TYPE,
            payload=payload,
            text_fields=text_fields_of(payload),
            question=True,
            to=group.name,
            thread=context_id,
            tags=[self._tag, MESSAGE_TAG + message.message_id],
            visible_to=None if trusting else _agents_of(group),
            **trace_context_of(self._request),
        )
        return Turn.working(await self._publish(question, task_id, len(earlier) + 1))

    async def cancel(self, turns: Sequence[Turn]) -> None:
        last = turns[-1]
        if last.state == TaskState.TASK_STATE_WORKING:
            await self._bus.cancel(_receipt_of(last.question))
            # A question that is still being routed is cancelled only after that.
            with suppress(TimeoutError):
                async with asyncio.timeout(_CANCELLING_SECONDS):
                    await self.ended(last)
            return
        # A task that waits for input has no delivery to withdraw, so its end is a turn of its own.
        end = Artifact(
            type=CANCELLED_TYPE,
            payload={"text": "The task was cancelled."},
            thread=last.context_id,
            tags=[self._tag],
            visible_to=last.question.visible_to,
        )
        await self._publish(end, last.task_id, len(turns) + 1)

    async def follow(self, turn: Turn) -> AsyncIterator[Part | Turn]:
        """The streamed parts of a working turn, and at last the turn as it ended."""
        while turn.state == TaskState.TASK_STATE_WORKING:  # again if it failed, and was retried at once
            answer = None
            batches = in_batches(self._bus.follow(_receipt_of(turn.question), timeout=None))
            with suppress(NoMatch, NoAnswer):
                async with aclosing(batches):
                    async for batch in batches:
                        for part in joined(batch):
                            answer = part.answer
                            yield part
            turn = Turn.answered(turn.question, answer) if answer else await self.turn_of(turn.question)
        yield turn

    async def ended(self, turn: Turn) -> Turn:
        async for news in self.follow(turn):
            if isinstance(news, Turn):
                turn = news
        return turn

    async def next_turn(self, turns: Sequence[Turn]) -> Turn:
        """Wait for the input that a task needs, which may come through another gateway."""
        pause = _FIRST_POLL_SECONDS
        while True:
            question = await self._question(turns[-1].task_id, len(turns) + 1)
            if question:
                return Turn.working(question) if question.question else await self.turn_of(question)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_POLL_SECONDS)

    async def last_questions(self, context_id: str) -> AsyncIterator[StoredArtifact]:
        """The last question of each task; with a `context_id`, only of those in that context."""
        where = {"@producer": self._bus.agent, "@tags": self._tag}
        if context_id:
            where["@thread"] = context_id
        seen = set()
        async for question in self._bus.list(where=where, newest_first=True):
            if question.correlation_id not in seen and question.origin is None:
                seen.add(question.correlation_id)
                yield question

    async def _question(self, task_id: str, number: int) -> StoredArtifact | None:
        try:
            question = await self._bus.get(_turn_id(task_id, number))
        except (NotFound, InvalidInput):
            return None
        return question if self._tag in question.tags and question.correlation_id == task_id else None

    async def _publish(self, artifact: Artifact, task_id: str, number: int) -> StoredArtifact:
        names = {"id": _turn_id(task_id, number), "correlation_id": task_id, "created_at": datetime.now(UTC)}
        artifact = artifact.model_copy(update=names)
        # Of two requests that continue one task at once, the second gets a Conflict.
        receipt = await self._bus.publish(artifact, if_revision=0 if number > 1 else None)
        return StoredArtifact.model_construct(**(dict(artifact) | dict(receipt)))


def _turn_id(task_id: str, number: int) -> str:
    return task_id if number == 1 else f"{task_id}.{number}"


def _receipt_of(question: StoredArtifact) -> Receipt:
    return Receipt(producer=question.producer, id=question.id, revision=question.revision)


def _agents_of(group: GroupInfo) -> list[str]:
    """Those who may come to handle a message for the group."""
    agents = {group.creator, *(member.agent for member in group.members)}
    for address in (group.fallback, group.judge):
        if address and "/" in address:
            agents.add(address.partition("/")[0])
    return sorted(agents)

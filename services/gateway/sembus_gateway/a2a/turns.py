"""What A2A calls a task, an artifact and a status, made from questions and their answers.

A task is one question. If its answer holds the thread, the task needs input, and the next question is the
task's next turn. The task's state is that of its last turn.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from a2a.types import (
    Artifact,
    Message,
    Part,
    Role,
    Task,
    TaskArtifactUpdateEvent,
    TaskState,
    TaskStatus,
    TaskStatusUpdateEvent,
)

import sembus
from sembus_core.a2a import is_text, message_of, parts_of
from sembus_core.protocol.artifacts import StoredArtifact

_NANOSECONDS_IN_A_MILLISECOND = 1_000_000


@dataclass(frozen=True)
class Turn:
    question: StoredArtifact
    state: TaskState
    changed_at: datetime
    answer: StoredArtifact | None = None
    reason: str | None = None  # why it ended without an answer

    @classmethod
    def working(cls, question: StoredArtifact) -> "Turn":
        return cls(question, TaskState.TASK_STATE_WORKING, question.created_at)

    @classmethod
    def answered(cls, question: StoredArtifact, answer: StoredArtifact) -> "Turn":
        state = TaskState.TASK_STATE_INPUT_REQUIRED if answer.hold else TaskState.TASK_STATE_COMPLETED
        return cls(question, state, max(answer.created_at, question.created_at), answer)

    @property
    def task_id(self) -> str:
        return self.question.correlation_id or ""

    @property
    def context_id(self) -> str:
        return self.question.thread or ""


def task_of(turns: Sequence[Turn]) -> Task:
    last = turns[-1]
    task = Task(id=last.task_id, context_id=last.context_id, status=status_of(last))
    for turn in turns:
        if turn.question.question:
            task.history.append(_asked(turn))
        if turn.answer and turn.answer.hold:
            task.history.append(_said(turn, parts_of(turn.answer.payload)))
    if last.answer and not last.answer.hold:
        member = last.answer.origin or last.answer.producer
        task.artifacts.append(_artifact(last, member, parts_of(last.answer.payload)))
    return task


def status_of(turn: Turn) -> TaskStatus:
    status = TaskStatus(state=turn.state)
    status.timestamp.FromDatetime(turn.changed_at)
    status.timestamp.nanos -= status.timestamp.nanos % _NANOSECONDS_IN_A_MILLISECOND
    if turn.answer and turn.answer.hold:
        status.message.CopyFrom(_said(turn, parts_of(turn.answer.payload)))
    elif turn.reason:
        status.message.CopyFrom(_said(turn, [Part(text=turn.reason)]))
    return status


def status_update(turn: Turn) -> TaskStatusUpdateEvent:
    return TaskStatusUpdateEvent(task_id=turn.task_id, context_id=turn.context_id, status=status_of(turn))


def artifact_update(
    turn: Turn, part: sembus.Part, previous: sembus.Part | None
) -> TaskArtifactUpdateEvent | None:
    """A streamed part as a chunk of the turn's one artifact, which a new attempt replaces."""
    if previous is None and part.answer and part.answer.hold:
        return None  # the status carries it
    appends = previous is not None and _source(previous) == _source(part)
    if part.answer is None:
        parts = [Part(text=part.text)]
    elif appends:
        parts = [Part(text=part.text), *(each for each in parts_of(part.answer.payload) if not is_text(each))]
    else:
        parts = parts_of(part.answer.payload)
    return TaskArtifactUpdateEvent(
        task_id=turn.task_id,
        context_id=turn.context_id,
        artifact=_artifact(turn, part.subscription, parts),
        append=appends,
        last_chunk=part.answer is not None,
    )


def joined(parts: Sequence[sembus.Part]) -> list[sembus.Part]:
    """Parts that are ready together as one chunk, since an event costs far more than its text."""
    chunks: list[sembus.Part] = []
    for (_, is_last), same in groupby(parts, lambda part: (_source(part), part.answer is not None)):
        run = list(same)
        text = "".join(part.text for part in run)
        chunks += run if is_last else [run[0].model_copy(update={"text": text})]
    return chunks


def _source(part: sembus.Part) -> tuple[str, int]:
    return part.subscription, part.attempt


def _artifact(turn: Turn, member: str, parts: list[Part]) -> Artifact:
    return Artifact(artifact_id=f"{turn.question.id}.answer", name=member, parts=parts)


def _asked(turn: Turn) -> Message:
    message = message_of(turn.question)
    message.role = Role.ROLE_USER
    message.task_id = turn.task_id
    message.context_id = turn.context_id
    return message


def _said(turn: Turn, parts: list[Part]) -> Message:
    return Message(
        message_id=f"{turn.question.id}.answer",
        role=Role.ROLE_AGENT,
        task_id=turn.task_id,
        context_id=turn.context_id,
        parts=parts,
    )

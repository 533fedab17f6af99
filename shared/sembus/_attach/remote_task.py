"""An attached agent's task, as its events build it up. No I/O."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from a2a.types import Artifact, Message, Part, Role, StreamResponse, Task, TaskState, TaskStatus
from a2a.utils.constants import INTERRUPTED_TASK_STATES, TERMINAL_TASK_STATES

from sembus_core.a2a import is_text, payload_of
from sembus_core.errors import TooLarge
from sembus_core.limits import MAX_PAYLOAD_BYTES

_BETWEEN_TEXTS = "\n\n"


@dataclass
class _Output:
    """One artifact or message. Its text parts are chunks of one text."""

    chunks: list[str] = field(default_factory=list)
    others: list[Part] = field(default_factory=list)
    size: int = 0  # bytes; as a payload it has at least as many

    def add(self, parts: Iterable[Part]) -> str:
        """Gives the text that the parts add."""
        texts = []
        for part in parts:
            if is_text(part):
                texts.append(part.text)
                self.size += len(part.text.encode())
            else:
                self.others.append(part)
                self.size += len(part.raw) or 1
        text = "".join(texts)
        if text:
            self.chunks.append(text)
        return text


class RemoteTask:
    def __init__(self, continued: Task | None = None) -> None:
        """`continued` is the task as it waited for input. What it held then is no part of this answer."""
        self.id = continued.id if continued else ""
        self.context_id = continued.context_id if continued else ""
        self.state: TaskState = TaskState.TASK_STATE_SUBMITTED
        self._earlier = list(continued.artifacts) if continued else []
        self._earlier_status = continued.status if continued else None
        self._artifacts: dict[str, _Output] = {}
        self._progress = _Output()  # the messages of statuses that were not the last
        self._last_words = _Output()
        self._streamed: list[str] | None = []  # None once the agent has replaced what was streamed

    @property
    def has_ended(self) -> bool:
        return self.state in TERMINAL_TASK_STATES

    @property
    def needs_input(self) -> bool:
        return self.state in INTERRUPTED_TASK_STATES

    @property
    def last_words(self) -> str:
        """The message of its last status, such as the reason for a failure."""
        return "".join(self._last_words.chunks)

    def apply(self, event: StreamResponse) -> str:
        """Gives the text by which the answer has grown, for streaming."""
        news = ""
        match event.WhichOneof("payload"):
            case "task":
                news = self._take_snapshot(event.task)
            case "message":
                self.context_id = event.message.context_id or self.context_id
                self._set_status(TaskStatus(state=TaskState.TASK_STATE_COMPLETED, message=event.message))
            case "status_update":
                self._identify(event.status_update.task_id, event.status_update.context_id)
                self._set_status(event.status_update.status)
            case "artifact_update":
                self._identify(event.artifact_update.task_id, event.artifact_update.context_id)
                news = self._update(event.artifact_update.artifact, event.artifact_update.append)
        if self._progress.size > MAX_PAYLOAD_BYTES:
            self._progress = _Output()
        if sum(each.size for each in self._artifacts.values()) > MAX_PAYLOAD_BYTES:
            raise TooLarge(f"the agent's answer has more than {MAX_PAYLOAD_BYTES:,} bytes")
        if self._streamed is None:
            return ""
        self._streamed.append(news)
        return news

    def payload(self) -> dict[str, Any]:
        """The answer: its artifacts and any request for input, or else what the agent said."""
        outputs = list(self._artifacts.values())
        if not outputs:
            outputs = [self._last_words if self._last_words.size else self._progress]
        elif self.needs_input and self.last_words != _text_of(outputs):
            outputs.append(self._last_words)
        text = _text_of(outputs)
        others = [part for each in outputs for part in each.others]
        return payload_of([Part(text=text), *others] if text or not others else others)

    def _identify(self, task_id: str, context_id: str) -> None:
        self.id = task_id or self.id
        self.context_id = context_id or self.context_id

    def _set_status(self, status: TaskStatus) -> None:
        self.state = status.state
        self._last_words = _Output()
        if status.message.role != Role.ROLE_USER:
            is_last = self.has_ended or self.needs_input
            (self._last_words if is_last else self._progress).add(status.message.parts)

    def _take_snapshot(self, task: Task) -> str:
        self._identify(task.id, task.context_id)
        if self._is_stale(task.status):
            return ""
        self._set_status(task.status)
        if task.history or task.status.HasField("message"):
            self._progress = _Output()
            self._progress.add(_latest_said(task).parts)
        for artifact in task.artifacts:
            if artifact not in self._earlier:
                self._artifacts[artifact.artifact_id] = _Output()
                self._artifacts[artifact.artifact_id].add(artifact.parts)
        return self._unstreamed()

    def _is_stale(self, status: TaskStatus) -> bool:
        """An agent may first show a continued task as it was before it got the input."""
        earlier = self._earlier_status
        if earlier is None or status.state != earlier.state:
            return False
        if status.message.message_id:
            return status.message.message_id == earlier.message.message_id
        return status.HasField("timestamp") and status.timestamp == earlier.timestamp

    def _update(self, artifact: Artifact, append: bool) -> str:
        last_id = next(reversed(self._artifacts), None)
        if append and artifact.artifact_id == last_id and self._artifacts[last_id].chunks:
            return self._artifacts[last_id].add(artifact.parts)
        if not append or artifact.artifact_id not in self._artifacts:
            self._artifacts[artifact.artifact_id] = _Output()
        self._artifacts[artifact.artifact_id].add(artifact.parts)
        return self._unstreamed()

    def _unstreamed(self) -> str:
        text = _text_of(self._artifacts.values())
        streamed = "".join(self._streamed or ())
        if not text.startswith(streamed):
            self._streamed = None
        return text[len(streamed) :]


def _text_of(outputs: Iterable[_Output]) -> str:
    return _BETWEEN_TEXTS.join("".join(each.chunks) for each in outputs if each.chunks)


def _latest_said(task: Task) -> Message:
    """The agent's latest message, if that came after the question."""
    latest = task.status.message if task.status.HasField("message") else task.history[-1]
    return Message() if latest.role == Role.ROLE_USER else latest

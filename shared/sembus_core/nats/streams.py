"""The streams of a bus, and the messages that go into and come out of them."""

import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from sembus_core.protocol.names import Subjects
from sembus_core.settings import Settings

MESSAGE_ID = "Nats-Msg-Id"
FAILURE_REPORTS = "sembus-acks.FAILED"
_ANSWER_REPORTS = (
    "$JS.EVENT.METRIC.CONSUMER.ACK.>",
    "$JS.EVENT.ADVISORY.CONSUMER.MSG_NAKED.>",
    "$JS.EVENT.ADVISORY.CONSUMER.MSG_TERMINATED.>",
    "$JS.EVENT.ADVISORY.CONSUMER.MAX_DELIVERIES.>",
    f"{FAILURE_REPORTS}.>",
)
_HEADER_FRAME_BYTES = len("NATS/1.0\r\n\r\n")
_HEADER_LINE_BYTES = len(": \r\n")
_UNIX_EPOCH = datetime.fromtimestamp(0, UTC)


def nanoseconds(seconds: float) -> int:
    return int(seconds * 1e9)


def subject_parts(subject: str) -> tuple[str, str, str]:
    """Split NAMESPACE.KIND.NAME.REST into the last three. NAME is an agent, or the topic of an event."""
    _namespace, _, tail = subject.partition(".")
    kind, _, tail = tail.partition(".")
    name, _, rest = tail.partition(".")
    return kind, name, rest


def time_of(time_ns: int) -> datetime:
    return _UNIX_EPOCH + timedelta(microseconds=time_ns // 1000)


@dataclass(frozen=True)
class Stream:
    name: str
    subjects: tuple[str, ...]
    max_age: float = 0  # seconds; 0 keeps messages for ever
    last_only: bool = False  # keep one message a subject
    synced: bool = True  # False where losing the last messages loses no work
    own_ages: bool = False  # a message may say how long it is kept

    def config(self, replicas: int) -> dict[str, Any]:
        config = {
            "name": self.name,
            # The epoch: a recreated stream restarts its sequences, and only this tells the two apart.
            "description": secrets.token_hex(8),
            "retention": "limits",
            "storage": "file",
            "discard": "old" if self.last_only else "new",
            "max_msgs_per_subject": 1 if self.last_only else -1,
            # The server caps consumers at 1,000 unless told.
            "max_consumers": 1_000_000,
            # No duplicate_window: the server takes two minutes, or less to fit its limit and max_age.
            **self.adjustable(replicas),
        }
        # The server has this mode only for a stream with one copy, and only from its creation.
        if not self.synced and replicas == 1:
            config["persist_mode"] = "async"
        return config

    def adjustable(self, replicas: int) -> dict[str, Any]:
        """The part of the configuration that follows the settings and the release."""
        config = {
            "subjects": list(self.subjects),
            "num_replicas": replicas,
            "max_age": nanoseconds(self.max_age),
            "allow_atomic": self.synced,
        }
        if self.own_ages:
            config["allow_msg_ttl"] = True
        return config


@dataclass(frozen=True)
class StreamState:
    epoch: str
    end: int  # the last sequence given out, whether or not that message is still there
    first: int


class Streams:
    """The streams that every bus has."""

    def __init__(self, settings: Settings) -> None:
        subjects = Subjects(settings.namespace)
        self._subjects = subjects
        self.log = Stream(
            subjects.stream("log"),
            (
                subjects.publish("*", ">"),
                subjects.stage("*", "*", ">"),
                subjects.commit("*", "*"),
                subjects.forget("*"),
                subjects.event("*", "*"),
            ),
        )
        max_age = settings.delivery_max_age or 0
        self.queues = Stream(subjects.stream("queues"), (subjects.queue("*", ">"),), max_age, own_ages=True)
        self.held = Stream(subjects.stream("held"), (subjects.held("*"),))
        self.consensus = Stream(subjects.stream("consensus"), (subjects.consensus(),))
        self.history = Stream(subjects.stream("history"), (subjects.history(">"),), settings.history_max_age)
        self.coordination = Stream(subjects.stream("coordination"), (subjects.coordination("*"),))
        # Streams cannot share subjects, so all the buses of an account share this one.
        self.reports = Stream("sembus-acks", _ANSWER_REPORTS, settings.history_max_age, synced=False)
        self.checkpoints = Stream(subjects.stream("checkpoints"), (subjects.checkpoint("*"),), last_only=True)

    def deliveries(self, agent: str, shard: int) -> Stream:
        subject = self._subjects.delivery(agent, shard, "*")
        return Stream(self._subjects.delivery_stream(agent, shard), (subject,))

    def deliveries_named(self, name: str) -> Stream:
        _namespace, _kind, agent, shard = name.split("~")
        return self.deliveries(agent, int(shard))


@dataclass(slots=True)
class Outgoing:
    """A message to store. Without a Nats-Msg-Id it gets a random one, so a retry stores nothing twice."""

    stream: Stream
    subject: str
    body: bytes
    headers: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if MESSAGE_ID not in self.headers:
            self.headers[MESSAGE_ID] = secrets.token_hex(12)

    @property
    def header_size(self) -> int:
        """In bytes, as they are sent."""
        lines = sum(len(key) + len(value) + _HEADER_LINE_BYTES for key, value in self.headers.items())
        return _HEADER_FRAME_BYTES + lines


@dataclass(slots=True)
class Stored:
    """A message read from a stream."""

    sequence: int
    time_ns: int
    subject: str
    body: bytes
    headers: dict[str, str]

    @property
    def time(self) -> datetime:
        return time_of(self.time_ns)

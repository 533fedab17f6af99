"""What the router hands to subscribers, and what it sets aside in the built-in queues."""

from typing import Literal

from pydantic import Field

from sembus_core.protocol.artifacts import StoredArtifact, UtcTime
from sembus_core.protocol.base import Empty, Endpoint, Message, Request
from sembus_core.protocol.names import Name
from sembus_core.protocol.passages import Passage

QueueName = Literal["rejected", "unmatched", "dead"]
Check = Literal[
    "type",
    "from_agents",
    "tags",
    "visibility",
    "self_trigger",
    "where",
    "no_text",
    "semantic_match",
    "semantic_exclude",
    "examples",
    "counter_examples",
    "group",
    "degraded",
    "cheap_checks",
]


class QueryScore(Message):
    query: str
    field: str | None = None
    score: float
    threshold: float


class DeliveryRecord(Message):
    """An artifact on its way to one subscription. A repeat carries the same `id`."""

    id: str
    subscription: str
    artifact: StoredArtifact
    score: float | None = Field(default=None, description="A cosine; with several queries, the lowest")
    scores: list[QueryScore] = Field(default_factory=list, description="Each query's own")
    probability: float | None = Field(default=None, description="The group's classifier's")
    passage: Passage | None = None
    degraded: bool = Field(default=False, description="Matched on the cheap checks alone")


class Verdict(Message):
    """Whether one subscription takes an artifact, and which check decided that."""

    agent: str
    subscription: str
    group: str | None = None
    matched: bool
    check: Check
    reason: str
    score: float | None = None
    threshold: float | None = None
    probability: float | None = None
    passage: Passage | None = None
    scores: list[QueryScore] = Field(default_factory=list)


class QueueEntry(Message):
    """A message that was rejected, matched nobody, or could not be handled."""

    queue: QueueName
    agent: str = Field(description="Whose it is: the producer, or in `dead` the subscriber")
    reason: str
    sequence: int = Field(default=0, description="Its place in the queues")
    time: UtcTime | None = None
    artifact: StoredArtifact | None = None
    near_misses: list[Verdict] = Field(default_factory=list)
    subscription: str | None = Field(default=None, description="In `dead`: where it failed")
    delivery_id: str | None = None
    id: str | None = Field(default=None, description="In `rejected`: the id under which it can be forgotten")
    subject: str | None = None
    body: str | None = Field(default=None, description="In `rejected`: how the message begins")


class QueueRequest(Request):
    queue: QueueName
    after: int = Field(default=0, ge=0, description="The sequence of the last entry already seen")
    last: int | None = Field(default=None, ge=1, description="Look only at the queues' last so many entries")
    limit: int = Field(default=100, ge=1, le=1000)


class QueuePage(Message):
    entries: list[QueueEntry]


class BuryRequest(Request):
    subscription: Name
    sequence: int = Field(ge=1, description="The delivery's sequence in its stream")
    error: str = Field(max_length=2000)


class RetryRequest(Request):
    subscription: Name | None = None
    delivery_id: str | None = None
    agent: Name | None = Field(default=None, description="Another agent's; for operators")


class Retried(Message):
    count: int


QUEUE = Endpoint("router", "queue", QueueRequest, QueuePage, "Read a built-in queue, oldest first.")
BURY = Endpoint("router", "bury", BuryRequest, Empty, "Copy a failed delivery to the dead queue.")
RETRY = Endpoint("router", "retry", RetryRequest, Retried, "Send dead deliveries back to their subscription.")

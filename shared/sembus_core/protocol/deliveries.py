"""What the router hands to subscribers, and what it sets aside in the built-in queues."""

import operator
from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from sembus_core.protocol.artifacts import StoredArtifact, UtcTime
from sembus_core.protocol.base import Endpoint, Message, Request
from sembus_core.protocol.names import Name, TypeName
from sembus_core.protocol.passages import Passage

MAX_MEMBERS_PER_REQUEST = 1_000
MAX_QUEUE_PAGE = 1_000

QueueName = Literal["rejected", "unmatched", "dead"]
Check = Literal[
    "type",
    "from_agents",
    "tags",
    "visibility",
    "self_trigger",
    "where",
    "no_text",
    "language",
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
    artifacts: list[StoredArtifact] = Field(
        default_factory=list, exclude_if=operator.not_, description="Of a join or a batch, once fetched"
    )
    partial: bool = Field(default=False, exclude_if=operator.not_, description="Some members are missing")
    attempt: int = Field(default=1, description="At which this copy starts; see the request `attempts`")


class JoinedRecord(Message):
    """A join or a batch on its way. It names its members, so they may be of any size, and be forgotten."""

    members: list[int] = Field(
        description="Revisions: a join's in the order of its types, a batch's as they came"
    )
    id: str
    subscription: str
    partial: bool = False
    attempt: int = 1

    @staticmethod
    def is_one(body: bytes) -> bool:
        return body.startswith(b'{"members"')

    def with_artifacts(self, found: Mapping[int, StoredArtifact]) -> DeliveryRecord | None:
        artifacts = [found[revision] for revision in self.members if revision in found]
        if not artifacts:
            return None
        return DeliveryRecord(
            id=self.id,
            subscription=self.subscription,
            artifact=artifacts[0],
            artifacts=artifacts,
            partial=self.partial or len(artifacts) < len(self.members),
            attempt=self.attempt,
        )


class Evidence(Message):
    """What decided for a subscription that goes by examples."""

    words: list[str]
    examples: list[str]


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
    evidence: Evidence | None = None
    differs: str | None = Field(default=None, description="In `explain`: what was recorded, if that differs")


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
    members: list[int] = Field(default_factory=list, description="Of a dead join or batch: their revisions")
    resolved: bool = Field(default=False, description="In `unmatched`: it has been assigned")
    assigned_to: str | None = Field(default=None, description="To this subscription")


class QueueSelection(Request):
    """Entries of one queue. An operator selects among every agent's, and others among their own."""

    queue: QueueName
    agent: Name | None = None
    subscription: Name | None = None
    type: TypeName | None = None
    unresolved: bool = Field(default=False, description="Leave out what has been assigned")


class QueueRequest(QueueSelection):
    after: int = Field(default=0, ge=0, description="Only entries with a higher sequence")
    before: int | None = Field(default=None, ge=1, description="Only entries with a lower sequence")
    last: int | None = Field(default=None, ge=1, description="Look only at the queues' last so many entries")
    limit: int = Field(default=100, ge=1, le=MAX_QUEUE_PAGE)
    newest_first: bool = False


class QueuePage(Message):
    entries: list[QueueEntry]


class DiscardRequest(QueueSelection):
    sequences: list[int] | None = Field(default=None, max_length=MAX_QUEUE_PAGE, description="Only these")
    all_agents: bool = Field(
        default=False, description="Without `sequences` or `agent`: not only the caller's"
    )


class RetryRequest(Request):
    subscription: Name | None = None
    delivery_id: str | None = None
    agent: Name | None = Field(default=None, description="Another agent's; for operators")
    sequences: list[int] | None = Field(
        default=None, max_length=MAX_QUEUE_PAGE, description="Only these entries; for an operator, anybody's"
    )


class Retried(Message):
    count: int


class EntryCount(Message):
    count: int


class PeekRequest(Request):
    name: Name
    owner: Name | None = Field(default=None, description="Another agent's; for operators")
    limit: int = Field(default=100, ge=1, le=MAX_QUEUE_PAGE)


class Peeked(Message):
    deliveries: list[DeliveryRecord] = Field(description="Unfinished ones, oldest first")


class MembersRequest(Request):
    revisions: list[int] = Field(max_length=MAX_MEMBERS_PER_REQUEST)


class Members(Message):
    artifacts: list[StoredArtifact] = Field(description="Those that exist and that the caller may see")


QUEUE = Endpoint("router", "queue", QueueRequest, QueuePage, "Read a built-in queue.")
COUNT_QUEUE = Endpoint("router", "count_queue", QueueSelection, EntryCount, "Count a built-in queue.")
DISCARD = Endpoint("router", "discard", DiscardRequest, EntryCount, "Remove entries of a built-in queue.")
RETRY = Endpoint("router", "retry", RetryRequest, Retried, "Send dead deliveries back to their subscription.")
PEEK = Endpoint("router", "peek", PeekRequest, Peeked, "Show a subscription's deliveries, and take none.")
MEMBERS = Endpoint("router", "members", MembersRequest, Members, "Fetch the members of joins and batches.")

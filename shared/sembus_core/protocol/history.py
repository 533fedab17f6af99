"""Requests about what the bus did, and the one that corrects it."""

from typing import Literal

from pydantic import Field

from sembus_core.protocol.artifacts import ArtifactName, Receipt, StoredArtifact, UtcTime
from sembus_core.protocol.base import Endpoint, Message, Request
from sembus_core.protocol.deliveries import Check, Evidence, Verdict
from sembus_core.protocol.names import Name
from sembus_core.protocol.passages import Passage

MAX_TRACES = 100
MAX_CAUSED = 1_000

DeliveryState = Literal[
    "waiting", "working", "acked", "dead", "expired", "rerouted", "discarded", "declined", "cancelled"
]


class TracedDelivery(Message):
    """A producer sees no score, threshold, probability, passage or evidence of others' subscriptions."""

    id: str | None = Field(description="Null while the artifact waits in a join or a batch")
    agent: str
    subscription: str
    group: str | None = None
    via: Literal["match", "replay", "assign", "escalation", "to", "fallback", "decline", "handover"] = "match"
    check: Check | None = Field(default=None, description="What decided; null if it was not matched")
    reason: str = Field(description="Why it came here")
    score: float | None = None
    threshold: float | None = None
    probability: float | None = None
    passage: Passage | None = None
    evidence: Evidence | None = None
    state: DeliveryState
    detail: str | None = Field(default=None, description="Why it is in that state, if that needs saying")
    waits_for: list[str] = Field(default_factory=list, description="The types that its join lacks")
    attempts: int = Field(description="Of an unfinished delivery, at least so many")
    delivered_at: UtcTime | None
    finished_at: UtcTime | None = None


class Trace(Message):
    """What was recorded for one revision of an artifact."""

    artifact: StoredArtifact
    status: Literal["delayed", "cancelled", "routing", "routed", "unmatched", "rejected"]
    deliveries: list[TracedDelivery]
    near_misses: list[Verdict]
    caused: list[Receipt] = Field(description="The artifacts that it led to")
    complete: bool = Field(description="False where the history is gone, or was never kept")


class TraceRequest(Request):
    artifact: ArtifactName
    revision: int | None = Field(default=None, ge=1, description="By default the current one")


class TracesRequest(Request):
    revisions: list[int] = Field(max_length=MAX_TRACES)


class Traces(Message):
    traces: list[Trace] = Field(description="Of those that exist and that the caller may see")


class AssignRequest(Request):
    name: Name = Field(description="The subscription that is to get it")
    owner: Name | None = Field(default=None, description="That subscription's agent; by default the caller")
    artifact: ArtifactName
    revision: int | None = Field(default=None, ge=1, description="By default the current one")
    teach: bool | None = Field(default=None, description="By default it teaches, unless it is a reroute")
    instead_of: Name | None = Field(
        default=None, description="The caller's subscription whose delivery this reroutes"
    )


class Assigned(Message):
    delivered: bool = Field(description="False if that subscription already had it")
    withdrawn: list[str] = Field(description="The subscriptions whose unfinished deliveries were taken back")
    taught: bool


TRACE = Endpoint("router", "trace", TraceRequest, Trace, "Say what was done with an artifact.")
TRACES = Endpoint("router", "traces", TracesRequest, Traces, "Trace several revisions at once.")
ASSIGN = Endpoint("router", "assign", AssignRequest, Assigned, "Deliver an artifact to a subscription.")

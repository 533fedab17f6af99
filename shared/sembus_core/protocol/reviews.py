"""Reviewing what was routed: the cases that wait for a person, and the record of what people answered."""

from typing import Literal

from pydantic import Field

from sembus_core.protocol.artifacts import ArtifactName, StoredArtifact, UtcTime
from sembus_core.protocol.base import Endpoint, Message, Request
from sembus_core.protocol.changes import Whole
from sembus_core.protocol.deliveries import Verdict
from sembus_core.protocol.history import DeliveryState
from sembus_core.protocol.names import Name

TOPIC = "review"
MAX_CASES = 100
MAX_SKIPPED = 10_000

Reason = Literal["unmatched", "fallback", "doubtful", "unrouted", "sample"]


class Member(Message):
    """A subscription, by its agent and its name."""

    agent: str
    name: str


class Holder(Member):
    """A subscription that has an artifact, or has finished with it."""

    state: DeliveryState
    via: str = Field(description="As in a trace")


class ReviewRequest(Request):
    group: Name | None = Field(default=None, description="Only this group's traffic")
    sample: bool = Field(default=False, description="A random sample of a group's traffic, for its accuracy")
    limit: int = Field(default=20, ge=1, le=MAX_CASES)
    all_agents: bool = Field(default=False, description="For every agent's subscriptions; for operators")
    skip: list[int] = Field(
        default_factory=list, max_length=MAX_SKIPPED, description="Revisions to leave out"
    )


class ReviewCase(Message):
    artifact: StoredArtifact
    group: str | None = Field(description="Null for subscriptions that are in no group")
    owner: str | None = Field(description="The agent of those subscriptions; null for a group")
    reason: Reason = Field(description="Why it is asked about, as recorded")
    unmatched: bool = Field(description="No member took it when it was routed")
    holders: list[Holder] = Field(description="Who has it now, as recorded")
    choices: list[Verdict] = Field(description="A prediction: who would get it today, the likeliest first")


class Review(Message):
    cases: list[ReviewCase] = Field(description="First those whose answer would teach most")
    waiting: int = Field(description="How many cases are open, with these and the skipped ones")


class CaseName(Request):
    artifact: ArtifactName
    revision: int | None = Field(default=None, ge=1, description="By default the current one")
    group: Name | None = Field(default=None, description="The case's")
    owner: Name | None = Field(default=None, description="The case's; without a group, by default the caller")


class CaseAnswer(CaseName):
    belongs_to: Member | None = Field(description="Null for nobody")
    sampled: bool = Field(default=False, description="The case came from the random sample")
    deliver: bool | None = Field(default=None, description="By default it does, unless it was sampled")
    teach: bool = True
    replaces: int | None = Field(default=None, description="The `sequence` of the answer that this corrects")


class UndoRequest(CaseName):
    sequence: int | None = Field(default=None, description="Only if this is the answer that stands")


class Reviewed(Message):
    """What a person answered, and what followed from that."""

    sequence: int = Field(description="Its place in the log")
    time: UtcTime
    reviewer: str
    artifact: StoredArtifact
    group: str | None
    owner: str | None
    went_to: list[Member] = Field(description="Whom the bus had chosen")
    belongs_to: Member | None = Field(description="Null for nobody")
    sampled: bool
    moved: bool = Field(description="The answer gave it to another subscription, or took it from one")
    taught: list[Member] = Field(description="Who learnt from the answer, for it or against it")


class ReviewsRequest(Request):
    group: Name | None = None
    all_agents: bool = Field(default=False, description="For every agent's subscriptions; for operators")
    artifact: ArtifactName | None = Field(default=None, description="Only the answers about this one")
    before: int | None = Field(default=None, ge=1, description="Only answers with a lower sequence")
    limit: int = Field(default=20, ge=1, le=MAX_CASES)


class Reviews(Message):
    reviews: list[Reviewed] = Field(description="Newest first, without those that were taken back")


class Undone(Message):
    untaught: list[Member]
    holders: list[Holder] = Field(description="Who has it now. A delivery that is finished stays so")


class StoredMember(Whole):
    agent: str
    name: str


class StoredAnswer(Whole):
    went_to: list[StoredMember]
    belongs_to: StoredMember | None
    sampled: bool
    # What taking it back must restore.
    held_by: StoredMember | None
    moved: bool
    taught: list[StoredMember]


class ReviewChange(Whole):
    """Stored format. It holds no text, and is erased with its artifact. The subject names the reviewer."""

    version: Literal[3] = 3
    group: str | None
    owner: str | None
    revision: int
    time_ms: int  # by the router's clock, as the history's times are
    answer: StoredAnswer | None  # None takes the last one back


ANSWER_REVIEW = Endpoint("router", "answer_review", CaseAnswer, Reviewed, "Say whose an artifact is.")
UNDO_REVIEW = Endpoint(
    "router", "undo_review", UndoRequest, Undone, "Take an answer back, with what it taught."
)
REVIEWS = Endpoint("router", "reviews", ReviewsRequest, Reviews, "List who answered what.")
REVIEW = Endpoint("router", "review", ReviewRequest, Review, "List the artifacts most worth an answer.")

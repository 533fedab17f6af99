"""Stored format: the records of the consensus stream. They share no model with the requests.

A record that an older reader would misread has a higher `version`. One that names a proposal, as `id` or
`request.id`, must affect that proposal alone: older readers rely on that to go on with the others.
"""

from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import Field

from sembus_core.protocol.artifacts import UtcTime
from sembus_core.protocol.base import VERSION_HEADER, Message

LATEST = 2

Weight = Annotated[Decimal, Field(ge=Decimal("1e-324"), lt=Decimal("1e309"))]
Level = Literal["simple_majority", "qualified_majority", "unanimous", "weighted_vote", "adaptive_threshold"]


class ConsensusRecord(Message):
    version: int = Field(default=1, le=LATEST)
    at: UtcTime | None = Field(default=None, description="Overrides the stream's time, to import history")

    @property
    def headers(self) -> dict[str, str]:
        return {VERSION_HEADER: str(self.version)}


class VoterRecord(ConsensusRecord):
    record: Literal["voter"] = "voter"
    agent: str
    weight: Weight | None = Field(description="None removes the voter")


class Question(Message):
    id: str
    kind: str
    rationale: str = ""
    proposed_state: Any = None
    level: Level = "qualified_majority"
    timeout: float = Field(default=300, gt=0, le=1e10)
    correlation_id: str | None = None
    depth: int = 0


class ProposalRecord(ConsensusRecord):
    """Its pool is the voters as of its place in the stream."""

    record: Literal["proposal"] = "proposal"
    proposer: str
    request: Question
    voters: list[str] | None = Field(default=None, min_length=1, description="Only these; needs version 2")
    influences: dict[str, Weight] = Field(default_factory=dict)
    coherence: Decimal = Field(default=Decimal(0), ge=0, le=1, max_digits=20)
    secret: str = Field(description="Makes the message ids of its artifacts unguessable")


class VoteRecord(ConsensusRecord):
    record: Literal["vote"] = "vote"
    id: str
    voter: str
    approve: bool
    reason: str | None = None


class ExpiryRecord(ConsensusRecord):
    """Ends a proposal, if the record's time is past its deadline."""

    record: Literal["expiry"] = "expiry"
    id: str


class AnnouncedRecord(ConsensusRecord):
    """The log holds the `Proposal` artifact, and with `final` the `Decision` too."""

    record: Literal["announced"] = "announced"
    id: str
    final: bool


class ResumeRecord(ConsensusRecord):
    """Ends an import, during which the service neither expires nor announces anything unasked."""

    record: Literal["resume"] = "resume"


AnyRecord = Annotated[
    VoterRecord | ProposalRecord | VoteRecord | ExpiryRecord | AnnouncedRecord | ResumeRecord,
    Field(discriminator="record"),
]

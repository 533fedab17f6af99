"""Requests to the consensus service."""

import secrets
from datetime import datetime
from decimal import Decimal, InvalidOperation
from enum import StrEnum
from numbers import Real
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, WithJsonSchema

from sembus_core.errors import InvalidInput
from sembus_core.limits import MAX_QUERY_CHARS
from sembus_core.protocol.artifacts import Id, Names, check_payload
from sembus_core.protocol.base import Empty, Endpoint, Message, Request, unknown
from sembus_core.protocol.names import Name

MAX_VOTERS = 1_000
MAX_TIMEOUT = 10 * 365 * 86400
MAX_LISTED = 100
MAX_REASON_CHARS = 2_000
LONGEST_WAIT = 10


class ConsensusLevel(StrEnum):
    """How much of the pool's weight must say yes."""

    SIMPLE_MAJORITY = "simple_majority"
    QUALIFIED_MAJORITY = "qualified_majority"
    UNANIMOUS = "unanimous"
    WEIGHTED_VOTE = "weighted_vote"
    ADAPTIVE_THRESHOLD = "adaptive_threshold"


def _known_level(level: object) -> object:
    if level not in list(ConsensusLevel):
        raise unknown("level", str(level), map(str, ConsensusLevel))
    return level


def _decimal_text(weight: object) -> str:
    """A number as it was written, so that 0.1 is a tenth. The bounds keep the fractions small."""
    text = str(weight) if isinstance(weight, str | Real | Decimal) else ""
    try:
        if len(text) <= 64:
            number = Decimal(text)
            if Decimal("1e-324") <= number < Decimal("1e309"):  # the range of a float
                return str(number)
    except InvalidOperation:
        pass
    raise InvalidInput("must be a positive and finite decimal number, such as 1 or 0.25")


def _as_json(state: Any) -> Any:
    check_payload([state])
    return state


Status = Literal["open", "accepted", "rejected", "expired"]
Level = Annotated[ConsensusLevel, BeforeValidator(_known_level)]
Weight = Annotated[str, BeforeValidator(_decimal_text), WithJsonSchema({"type": ["string", "number"]})]


class Voter(Message):
    agent: Name
    weight: str = Field(description="A decimal number")


class Proposal(Message):
    """A question and its tally. It is also the payload of a `Proposal` artifact."""

    id: str
    kind: str
    rationale: str
    proposed_state: Any = None
    proposer: str
    level: ConsensusLevel
    status: Status
    ratio: float = Field(description="The weight that said yes, over the whole pool's")
    threshold: float = Field(description="The bar for `ratio`")
    votes: dict[str, bool]
    reasons: dict[str, str] = Field(default_factory=dict, description="Of the voters who gave one")
    pool: dict[str, str] = Field(description="Each voter's weight when the proposal was made")
    created_at: datetime
    deadline: datetime
    decided_at: datetime | None = None


class Decision(Proposal):
    """The payload of a `Decision` artifact: the proposal as it ended."""


class RegisterRequest(Request):
    agent: Name
    weight: Weight = "1"


class UnregisterRequest(Request):
    agent: Name


class Changed(Message):
    changed: bool


class Voters(Message):
    voters: list[Voter]


class ProposeRequest(Request):
    id: Name = Field(default_factory=lambda: secrets.token_hex(8), description="A repeat proposes nothing")
    kind: str = Field(min_length=1, max_length=256)
    rationale: str = Field(default="", max_length=MAX_QUERY_CHARS)
    proposed_state: Annotated[Any, AfterValidator(_as_json)] = None
    level: Level = ConsensusLevel.QUALIFIED_MAJORITY
    timeout: float = Field(default=300, gt=0, le=MAX_TIMEOUT, description="Seconds until it expires")
    voters: Annotated[Names, Field(min_length=1, max_length=MAX_VOTERS)] | None = Field(
        default=None, description="Those of the registered voters who are asked; by default all"
    )
    correlation_id: Id | None = None
    depth: int = Field(default=0, ge=0, description="How many handlers led to it")


class VoteRequest(Request):
    id: str
    approve: StrictBool
    reason: str | None = Field(default=None, max_length=MAX_REASON_CHARS)


class Counted(Message):
    counted: bool
    position: int = Field(default=0, description="A log sequence that covers what this wrote")


class GetRequest(Request):
    id: str
    wait: float = Field(default=0, ge=0, le=LONGEST_WAIT, description="Seconds to wait for a final status")


class Found(Message):
    proposal: Proposal
    position: int = Field(default=0, description="A log sequence that covers what this wrote")


class ListRequest(Request):
    status: Status | None = None
    limit: int = Field(default=MAX_LISTED, ge=1, le=MAX_LISTED)
    before: str | None = Field(default=None, description="Go on after the proposal with this id")


class Proposals(Message):
    proposals: list[Proposal]


REGISTER_VOTER = Endpoint("consensus", "register", RegisterRequest, Changed, "Add a voter, or reweigh one.")
UNREGISTER_VOTER = Endpoint("consensus", "unregister", UnregisterRequest, Changed, "Remove a voter.")
VOTERS = Endpoint("consensus", "voters", Empty, Voters, "List the voters.")
PROPOSE = Endpoint("consensus", "propose", ProposeRequest, Found, "Put a proposal to the present voters.")
VOTE = Endpoint("consensus", "vote", VoteRequest, Counted, "Vote on a proposal.")
GET_PROPOSAL = Endpoint("consensus", "get", GetRequest, Found, "Show a proposal, or wait for its outcome.")
PROPOSALS = Endpoint("consensus", "list", ListRequest, Proposals, "List proposals, newest first.")

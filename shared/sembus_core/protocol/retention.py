"""Bounding what the log keeps: retention rules, and forgetting in bulk."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from sembus_core.errors import InvalidInput
from sembus_core.limits import MAX_DELAY_SECONDS
from sembus_core.protocol.artifacts import ArtifactName, Id, ThreadName
from sembus_core.protocol.base import Empty, Endpoint, Message, Request
from sembus_core.protocol.durations import Duration
from sembus_core.protocol.names import Name, TypeName
from sembus_core.protocol.reading import Selection

TOPIC = "retention"
EXPIRY_TOPIC = "expiry"
INHERITED_TOPIC = "inherited"

_Number = Annotated[int, Field(ge=0, lt=2**63)]
_Ref = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]


class RetentionRule(Message):
    type: str
    max_age: float | None = Field(default=None, description="Seconds")
    revisions: int | None = Field(default=None, description="How many of each artifact are kept")
    searchable: bool = Field(default=True, description="Whether the type is in the search indexes")


class RetentionRules(Message):
    rules: list[RetentionRule]


class RetainRequest(Request):
    """A bound that is left out stays as it is, and null lifts it."""

    type: TypeName
    max_age: Annotated[Duration, Field(ge=1, le=MAX_DELAY_SECONDS)] | None = None
    revisions: Annotated[int, Field(ge=1, le=1_000_000, strict=True)] | None = None
    searchable: bool = Field(
        default=True,
        description="False keeps the type out of the search indexes; left out, it stays as it is",
    )

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if self.model_fields_set == {"type"}:
            raise InvalidInput("a retention rule needs `max_age`, `revisions` or `searchable`")
        return self

    def encode(self) -> bytes:
        return self.model_dump_json(exclude_unset=True).encode()


class ForgetRequest(Selection):
    """An operator's request covers all producers and restricted artifacts; another's covers its own."""

    producer: Name | None = Field(default=None, description="Only this agent's")
    caused: bool = Field(default=False, description="Also what they led to")
    confirm: int | None = Field(
        default=None,
        ge=0,
        lt=2**63,
        description="The `position` of an earlier reply. Without it, they are only counted",
    )

    @model_validator(mode="after")
    def _narrowed(self) -> Self:
        if not (self.type or self.where):
            raise InvalidInput("forgetting in bulk needs a `type` or a `where`; give one")
        return self


class ForgetReport(Message):
    count: int
    producers: dict[str, int] = Field(description="The count for each")
    position: int = Field(description="What was published after this sequence of the log is left out")


class ForgetCausedRequest(Request):
    """An artifact or a thread, with all that it led to."""

    id: Id | None = None
    thread: ThreadName | None = None
    producer: Name | None = Field(default=None, description="Whose it is; another agent's for operators")

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if (self.id is None) == (self.thread is None):
            raise InvalidInput("say what to forget by either an `id` or a `thread`")
        return self


class ForgetReceipt(Message):
    """What was forgotten, causes before their effects."""

    forgotten: list[ArtifactName]
    kept: list[ArtifactName] = Field(description="Other agents' that followed; an operator can forget them")
    position: int = Field(default=0, description="The sequence of the log from which they are gone")


class InheritedCorrections(Message):
    """Stored format: the refs of a correction, of a forgotten one that it names, and of that one's target."""

    model_config = ConfigDict(extra="forbid")

    version: Literal[1] = 1
    refs: list[tuple[_Ref, _Ref, _Ref]]


class RuleChange(Message):
    """Stored format: it sets the bounds that it holds. An unknown key may be a condition, and is refused."""

    model_config = ConfigDict(extra="forbid")

    version: Literal[1]
    type: str
    max_age: float | None = Field(default=None, gt=0, le=2**32)
    revisions: _Number | None = Field(default=None, ge=1)
    searchable: bool = True

    def encode(self) -> bytes:
        return self.model_dump_json(exclude_unset=True).encode()


class Expiry(Message):
    """Stored format: what expires here. It names a bound and no artifacts, so a later one can replace it."""

    model_config = ConfigDict(extra="forbid")

    version: Literal[1] = 1
    type: str
    # The records of the type up to the sequence `until` that were stored, and due, before this time.
    until: _Number = 0
    before_ns: _Number = 0
    replaced: list[tuple[_Number, _Number]] = Field(
        default_factory=list
    )  # old revisions: position and sequence
    erased: _Number = 0  # what was removed up to this sequence has left the stream


RETAIN = Endpoint("router", "retain", RetainRequest, RetentionRule, "Bound what is kept of a type.")
RETENTION = Endpoint("router", "retention", Empty, RetentionRules, "List the retention rules.")
FORGET_CAUSED = Endpoint(
    "router",
    "forget_caused",
    ForgetCausedRequest,
    ForgetReceipt,
    "Forget an artifact or a thread, with what it led to.",
)
FORGET_MANY = Endpoint(
    "router",
    "forget_many",
    ForgetRequest,
    ForgetReport,
    "Count, or forget, the artifacts that pass a filter.",
)

"""Subscriptions: what an agent declares, and the requests that manage them."""

import operator
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    field_validator,
    model_validator,
)

from sembus_core.errors import InvalidInput
from sembus_core.filters import as_json, compile_filter
from sembus_core.limits import MAX_EXAMPLES, MAX_QUERIES, MAX_QUERY_CHARS
from sembus_core.protocol.artifacts import (
    Names,
    NonEmpty,
    Revision,
    Strings,
    Unit,
    listed,
    revision_condition,
)
from sembus_core.protocol.base import Endpoint, Message, Request, unknown
from sembus_core.protocol.coordination import MAX_JOINED_TYPES, Batch, Join, Wait
from sembus_core.protocol.durations import Duration
from sembus_core.protocol.names import Address, Name, TypeName
from sembus_core.protocol.rates import RateText
from sembus_core.times import GivenTime

DEFAULT_THRESHOLD = 0.4
DEFAULT_ATTEMPTS = 5
DEFAULT_BACKOFF_SECONDS = 0.5
MAX_ATTEMPTS = 1_000_000
MAX_IN_FLIGHT = 100_000
RESERVED_NAMES = ("rejected", "unmatched", "dead")
_KEPT_UNLESS_NAMED = frozenset({"examples", "counter_examples"})


def _not_blank(text: str) -> str:
    if not text.strip():
        raise InvalidInput("the text is blank; give some words")
    return text


Phrase = Annotated[str, Field(max_length=MAX_QUERY_CHARS), AfterValidator(_not_blank)]
Examples = Annotated[list[Phrase], Field(max_length=MAX_EXAMPLES), BeforeValidator(listed)]


class Query(Request):
    """A meaning to look for, in the whole text or in one field."""

    query: Phrase
    threshold: Unit | None = None
    field: NonEmpty | None = None


def _as_queries(value: Any) -> Any:
    items = listed(value)
    if not isinstance(items, list | tuple):
        return items
    return [{"query": item} if isinstance(item, str) else item for item in items]


Queries = Annotated[list[Query], Field(max_length=MAX_QUERIES), BeforeValidator(_as_queries)]


def _option(description: str) -> Any:
    return Field(default=None, description=description, exclude_if=operator.not_)


def _without(texts: list[str], others: list[str]) -> list[str]:
    unwanted = set(others)
    return [text for text in texts if text not in unwanted]


class SubscriptionSpec(Request):
    """What a subscription wants. An absent condition admits everything.

    Declaring again keeps the `examples` and `counter_examples` that it leaves out; an empty list clears them.
    """

    name: Name
    type: Annotated[list[TypeName], BeforeValidator(listed)] | None = None
    from_agents: Names | None = None
    tags: Strings | None = None
    where: dict[str, Any] | None = None
    semantic_match: Queries | None = None
    semantic_exclude: Queries | None = None
    semantic_threshold: Unit | None = None
    examples: Examples = Field(default_factory=list)
    counter_examples: Examples = Field(default_factory=list)
    group: Name | None = None
    on_degraded: Literal["wait", "deliver"] = "wait"
    start: Literal["now", "beginning"] | GivenTime = "now"
    self_trigger: bool = Field(default=False, description="Also match what its own handler publishes")
    ack_wait: Duration = Field(
        default=30, ge=0.1, le=86400, description="Seconds until a delivery is repeated"
    )
    examples_field: NonEmpty | None = _option("Examples and teachings read this field alone")
    join: Join | None = _option("Deliver one artifact of each type together")
    batch: Batch | None = _option("Deliver several artifacts together")
    deadline: Wait | None = _option("Seconds in which a delivery must be acknowledged")
    escalate_to: Address | None = _option(
        "Where it goes after the deadline: a subscription's name, or AGENT/NAME"
    )
    description: Phrase | None = _option("What it does, in a sentence or a page; enough for routing")
    max_attempts: int = Field(
        default=DEFAULT_ATTEMPTS,
        ge=1,
        le=MAX_ATTEMPTS,
        description="After so many failures a delivery is dead",
    )
    backoff: Duration = Field(
        default=DEFAULT_BACKOFF_SECONDS,
        ge=0,
        le=86400,
        description="Seconds before a retry, doubled each time",
    )
    rate_limit: RateText | None = _option("How often deliveries are handed out, such as 60/min")
    max_in_flight: Annotated[int, Field(ge=1, le=MAX_IN_FLIGHT)] | None = _option(
        "How many deliveries all its workers together may hold"
    )
    if_revision: Revision | None = revision_condition("Declare it only if it is at this revision; 0 if new")

    def encode(self) -> bytes:
        return self.model_dump_json(exclude=set(_KEPT_UNLESS_NAMED - self.model_fields_set)).encode()

    def in_place_of(self, known: "SubscriptionSpec | None") -> Self:
        """The whole declaration, with the known examples that this one leaves unnamed."""
        fields = self.model_dump(exclude={"if_revision"})
        if known and "examples" not in self.model_fields_set:
            fields["examples"] = _without(known.examples, self.counter_examples)
        has_meaning = fields["examples"] or self.semantic_match or self.description
        if known and has_meaning and "counter_examples" not in self.model_fields_set:
            fields["counter_examples"] = _without(known.counter_examples, self.examples)
        return self.checked(**fields)

    @field_validator("name")
    @classmethod
    def _not_reserved(cls, name: str) -> str:
        if name in RESERVED_NAMES:
            raise InvalidInput(f"{name!r} is the name of a built-in queue; choose another")
        return name

    @field_validator("type", "from_agents", "tags", "semantic_match", "semantic_exclude")
    @classmethod
    def _not_empty(cls, items: list[Any] | None) -> list[Any] | None:
        if items == []:
            raise InvalidInput("the list is empty; give at least one, or leave it out")
        return items

    @field_validator("where", mode="before")
    @classmethod
    def _as_json(cls, where: Any) -> Any:
        return as_json(where) if isinstance(where, dict) else where

    @field_validator("where")
    @classmethod
    def _compiles(cls, where: dict[str, Any] | None) -> dict[str, Any] | None:
        if where is not None:
            compile_filter(where)
        return where

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        both = set(self.examples) & set(self.counter_examples)
        if both:
            raise InvalidInput(f"{min(both)[:80]!r} is both an example and a counter-example; remove one")
        # Unnamed examples may be stored. The router checks again, with those.
        may_have_examples = self.examples or "examples" not in self.model_fields_set
        has_meaning = self.semantic_match or may_have_examples or self.description
        if not has_meaning:
            if self.group:
                raise InvalidInput(
                    "a member of a group needs a description, examples or a semantic_match; give one"
                )
            if self.counter_examples:
                raise InvalidInput("counter_examples need examples or a semantic_match to sharpen; give one")
            if self.semantic_threshold is not None and not self.semantic_exclude:
                raise InvalidInput("semantic_threshold has nothing to apply to; add a semantic_match")
        if self.group and self.on_degraded == "deliver":
            raise InvalidInput("a member of a group cannot have on_degraded='deliver'; leave one of them out")
        if self.examples_field and not has_meaning:
            raise InvalidInput("examples_field needs examples or a semantic_match; give one")
        return self

    @model_validator(mode="after")
    def _coordinated(self) -> Self:
        if self.escalate_to and self.deadline is None:
            raise InvalidInput("escalate_to needs a deadline; give one")
        if self.join and self.batch:
            raise InvalidInput("a subscription has a join or a batch, not both; leave one out")
        if self.join:
            types = self.type or []
            if not 2 <= len(types) <= MAX_JOINED_TYPES or len(set(types)) < len(types):
                raise InvalidInput(f"a join needs 2 to {MAX_JOINED_TYPES} different types; list them")
            if isinstance(self.join.by, dict) and self.join.by.keys() != set(types):
                raise InvalidInput(f"the join's `by` must name exactly its types: {', '.join(types)}")
        return self


class SubscriptionInfo(Message):
    """A subscription as the router knows it."""

    agent: str
    name: str
    spec: SubscriptionSpec
    revision: int = Field(default=0, description="Rises whenever its declaration changes")
    taught: int = Field(default=0, description="Examples and counter-examples added by teaching")
    pending: int | None = Field(default=None, description="Deliveries not yet acknowledged")
    paused: bool = False
    open: int | None = Field(default=None, description="Open joins or batches")
    admitted: list[str] = Field(default_factory=list, description="To the group, if this agent made it")
    dropped: dict[str, Any] = Field(
        default_factory=dict, description="In a declaration's reply: the conditions that it no longer has"
    )


class SubscriptionList(Message):
    subscriptions: list[SubscriptionInfo]


class ListSubscriptions(Request):
    name: Name | None = None
    owner: Name | None = Field(default=None, description="Another agent's; for operators")
    all_agents: bool = Field(default=False, description="Every agent's; for operators")
    counts: bool = Field(default=True, description="Fill in `pending`, which takes a request for each")


class Named(Request):
    name: Name
    owner: Name | None = Field(default=None, description="Another agent's; for operators")


class UnsubscribeRequest(Named):
    move_to: Address | None = Field(default=None, description="Who gets its work; by default `dead` does")


class Unsubscribed(Message):
    moved: int = Field(description="Unfinished deliveries that went to `move_to`")
    dead: int = Field(description="Those that went to the dead queue")


class UpdateRequest(Named):
    changes: dict[str, Any] = Field(description="Keys of a subscription. Null returns one to its default")
    if_revision: Revision | None = revision_condition("Change it only if it is at this revision")

    @field_validator("changes")
    @classmethod
    def _known(cls, changes: dict[str, Any]) -> dict[str, Any]:
        fixed = changes.keys() & {"name", "start"}
        if fixed:
            raise InvalidInput(f"a subscription's {min(fixed)} cannot change; declare another subscription")
        fields = SubscriptionSpec.model_fields.keys() - {"if_revision"}
        stray = changes.keys() - fields
        if stray:
            raise unknown("field", min(stray), fields)
        where = changes.get("where")
        return changes | {"where": as_json(where)} if isinstance(where, dict) else changes


SUBSCRIBE = Endpoint(
    "router", "subscribe", SubscriptionSpec, SubscriptionInfo, "Declare or replace a subscription."
)
UPDATE = Endpoint("router", "update", UpdateRequest, SubscriptionInfo, "Change parts of a subscription.")
PAUSE = Endpoint("router", "pause", Named, SubscriptionInfo, "Collect deliveries, and hand out none.")
RESUME = Endpoint("router", "resume", Named, SubscriptionInfo, "Hand out deliveries again.")
UNSUBSCRIBE = Endpoint("router", "unsubscribe", UnsubscribeRequest, Unsubscribed, "End a subscription.")
SUBSCRIPTIONS = Endpoint(
    "router", "subscriptions", ListSubscriptions, SubscriptionList, "List subscriptions."
)

"""Subscriptions: what an agent declares, and the requests that manage them."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from sembus_core.errors import InvalidInput
from sembus_core.filters import compile_filter
from sembus_core.limits import MAX_EXAMPLES, MAX_QUERIES, MAX_QUERY_CHARS
from sembus_core.protocol.artifacts import Names, NonEmpty, Strings, Unit, UtcTime, listed
from sembus_core.protocol.base import Empty, Endpoint, Message, Request
from sembus_core.protocol.names import Name, TypeName

DEFAULT_THRESHOLD = 0.4
RESERVED_NAMES = ("rejected", "unmatched", "dead")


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


class SubscriptionSpec(Request):
    """What a subscription wants. An absent condition admits everything."""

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
    start: Literal["now", "beginning"] | UtcTime = "now"
    self_trigger: bool = Field(default=False, description="Also match what its own handler publishes")
    ack_wait: float = Field(default=30, ge=0.1, le=86400, description="Seconds until a delivery is repeated")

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

    @field_validator("where")
    @classmethod
    def _compiles(cls, where: dict[str, Any] | None) -> dict[str, Any] | None:
        if where is not None:
            compile_filter(where)
        return where

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if both := set(self.examples) & set(self.counter_examples):
            raise InvalidInput(f"{min(both)[:80]!r} is both an example and a counter-example; remove one")
        if not (self.semantic_match or self.examples):
            if self.group:
                raise InvalidInput("a member of a group needs examples or a semantic_match; give one")
            if self.counter_examples:
                raise InvalidInput("counter_examples need examples or a semantic_match to sharpen; give one")
            if self.semantic_threshold is not None and not self.semantic_exclude:
                raise InvalidInput("semantic_threshold has nothing to apply to; add a semantic_match")
        if self.group and self.on_degraded == "deliver":
            raise InvalidInput("a member of a group cannot have on_degraded='deliver'; leave one of them out")
        return self


class SubscriptionInfo(Message):
    """A subscription as the router knows it."""

    agent: str
    name: str
    spec: SubscriptionSpec
    taught: int = Field(default=0, description="Examples and counter-examples added by teaching")
    pending: int | None = Field(default=None, description="Deliveries not yet acknowledged")


class SubscriptionList(Message):
    subscriptions: list[SubscriptionInfo]


class ListSubscriptions(Request):
    name: Name | None = None
    all_agents: bool = Field(default=False, description="Every agent's; for operators")


class Named(Request):
    name: Name


SUBSCRIBE = Endpoint(
    "router", "subscribe", SubscriptionSpec, SubscriptionInfo, "Declare or update a subscription."
)
UNSUBSCRIBE = Endpoint("router", "unsubscribe", Named, Empty, "End a subscription.")
SUBSCRIPTIONS = Endpoint(
    "router", "subscriptions", ListSubscriptions, SubscriptionList, "List subscriptions."
)

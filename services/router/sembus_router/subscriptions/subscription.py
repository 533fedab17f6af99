"""A subscription as the router knows it, and reading one from a stored record."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from pydantic_core import from_json

from sembus_core.filters import as_json, compile_filter
from sembus_core.protocol.changes import Declaration
from sembus_core.protocol.coordination import Batch, Join
from sembus_core.protocol.subscriptions import Query, SubscriptionSpec

Key = tuple[str, str]  # agent and name


class Teaching(NamedTuple):
    sequence: int
    ref: str | None  # the artifact that it came from, and is forgotten with
    text: str
    belongs: bool
    by_model: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Subscription:
    """`id` is the sequence of its first declaration, so a later one of the same name has another."""

    agent: str
    spec: SubscriptionSpec
    id: int
    start: Literal["now", "beginning"] | datetime = "now"
    teachings: tuple[Teaching, ...] = ()
    paused: bool = False
    since: datetime | None = None  # of its first declaration, by the server's clock
    revision: int = 0  # the sequence of its latest declaration

    @property
    def key(self) -> Key:
        return self.agent, self.spec.name

    @property
    def teachable(self) -> bool:
        return bool(self.spec.semantic_match or self.spec.examples or self.spec.description)

    @property
    def needs_meaning(self) -> bool:
        return self.teachable or bool(self.spec.semantic_exclude)

    @property
    def collects(self) -> bool:
        return bool(self.spec.join or self.spec.batch)

    @property
    def escalates_to(self) -> Key | None:
        agent, _, name = (self.spec.escalate_to or "").rpartition("/")
        return (agent or self.agent, name) if name else None


def spec_of(declared: Declaration) -> SubscriptionSpec:
    """It was checked when it was stored, and today's checks on requests do not apply to it."""
    fields: dict[str, Any] = {name: list(each) if type(each) is tuple else each for name, each in declared}
    if declared.where:
        fields["where"] = as_json(declared.where, stored=True)
        compile_filter(fields["where"])
    for name in ("semantic_match", "semantic_exclude"):
        fields[name] = fields[name] and [Query.model_construct(**dict(each)) for each in fields[name]]
    fields["join"] = declared.join and Join.model_construct(**dict(declared.join))
    fields["batch"] = declared.batch and Batch.model_construct(**dict(declared.batch))
    return SubscriptionSpec.model_construct(**fields)


def declared_name(body: bytes) -> str | None:
    """Of a record that cannot be read whole."""
    try:
        return str(from_json(body)["subscribe"]["name"])
    except (ValueError, LookupError, TypeError):
        return None

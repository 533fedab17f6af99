"""A subscription's keywords, as the declaration that travels."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, Literal, TypedDict

from pydantic import BaseModel

from sembus._client.models import Model, is_model, models_in, wire_filter, wire_path
from sembus_core.errors import InvalidInput
from sembus_core.protocol.durations import DurationLike
from sembus_core.protocol.subscriptions import SubscriptionSpec

Kind = str | type[BaseModel]
Kinds = Kind | Sequence[Kind] | None
QueryLike = str | dict[str, Any]


class Conditions(TypedDict, total=False):
    """What a subscription asks of an artifact, beside its type."""

    from_agents: Sequence[str] | None
    tags: Sequence[str] | None
    where: dict[str, Any] | Callable[[Any], Any] | None
    semantic_match: QueryLike | Sequence[QueryLike] | None
    semantic_exclude: QueryLike | Sequence[QueryLike] | None
    semantic_threshold: float | None
    examples: Sequence[str] | None
    counter_examples: Sequence[str] | None
    group: str | None
    on_degraded: Literal["wait", "deliver"] | None
    start: Literal["now", "beginning"] | datetime | str | None
    self_trigger: bool | None
    ack_wait: DurationLike | None


def spec_of(name: str, kinds: Kinds, conditions: Conditions) -> SubscriptionSpec:
    """The part of a declaration that travels, which leaves out a callable `where`."""
    fields = {key: value for key, value in conditions.items() if value is not None}
    if callable(fields.get("where")):
        del fields["where"]
        if "group" in fields:
            raise InvalidInput("a member of a group cannot have a callable `where`; write it as a filter")
    elif "where" in fields:
        fields["where"] = wire_filter(kinds, fields["where"])
    if kinds is not None:
        fields["type"] = type_names(kinds)
    spec = SubscriptionSpec.checked(name=name, **fields)
    return _with_aliases(spec, kinds) if models_in(kinds) else spec


def type_names(kinds: Kinds) -> list[Any]:
    several: Sequence[Any] = kinds if isinstance(kinds, list | tuple) else models_in(kinds) or [kinds]
    return [kind.__name__ if isinstance(kind, type) else kind for kind in several]


def model_of(kinds: object) -> Model | None:
    return kinds if is_model(kinds) else None


def _with_aliases(spec: SubscriptionSpec, kinds: Kinds) -> SubscriptionSpec:
    """A payload has a field's alias, where the user may well write its Python name."""

    def respelt(owner: Any, name: str) -> Any:
        path = getattr(owner, name)
        return owner.model_copy(update={name: wire_path(kinds, path)}) if path else owner

    update: dict[str, Any] = {}
    for name in ("semantic_match", "semantic_exclude"):
        if queries := getattr(spec, name):
            update[name] = [respelt(query, "field") for query in queries]
    return spec.model_copy(update=update)

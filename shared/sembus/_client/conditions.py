"""A subscription's keywords, as the declaration that travels."""

import graphlib
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, TypedDict

from pydantic import BaseModel

from sembus._client.models import Model, is_model, models_in, wire_filter, wire_path
from sembus_core.errors import InvalidInput
from sembus_core.protocol.base import type_name
from sembus_core.protocol.coordination import Batch, Join
from sembus_core.protocol.durations import DurationLike, seconds
from sembus_core.protocol.subscriptions import SubscriptionSpec

Kind = str | type[BaseModel]
Kinds = Kind | Sequence[Kind] | None
QueryLike = str | dict[str, Any]

_SHORT = reprlib.Repr()
_SHORT.maxstring, _SHORT.maxlist = 60, 3


class _Changeable(TypedDict, total=False):
    from_agents: Sequence[str] | None
    tags: Sequence[str] | None
    where: dict[str, Any] | Callable[[Any], Any] | None
    semantic_match: QueryLike | Sequence[QueryLike] | None
    semantic_exclude: QueryLike | Sequence[QueryLike] | None
    semantic_threshold: float | None
    examples: Sequence[str] | None
    counter_examples: Sequence[str] | None
    examples_field: str | None
    group: str | None
    on_degraded: Literal["wait", "deliver"] | None
    self_trigger: bool | None
    ack_wait: DurationLike | None
    join: Join | None
    batch: Batch | None
    deadline: DurationLike | None
    escalate_to: str | None
    description: str | None
    max_attempts: int | None
    backoff: DurationLike | None
    rate_limit: str | None
    max_in_flight: int | None


class Conditions(_Changeable, total=False):
    """What a subscription asks of an artifact, beside its type."""

    start: Literal["now", "beginning"] | datetime | str | None
    if_revision: int | None


class Changes(_Changeable, total=False):
    type: Kinds


def spec_of(name: str, kinds: Kinds, conditions: Conditions) -> SubscriptionSpec:
    """The part of a declaration that travels, which leaves out a callable `where`."""
    fields = {key: value for key, value in {**conditions, "type": kinds}.items() if value is not None}
    if callable(fields.get("where")):
        del fields["where"]
        if "group" in fields:
            raise InvalidInput("a member of a group cannot have a callable `where`; write it as a filter")
        if fields.keys() & {"join", "batch"}:
            raise InvalidInput("the bus forms a join or a batch, and runs no code; write `where` as a filter")
    return SubscriptionSpec.checked(name=name, **_travelling(fields))


def changes_of(changes: Changes) -> dict[str, Any]:
    if not changes:
        raise InvalidInput("nothing to change; name a condition or an option, as in ack_wait=120")
    if callable(changes.get("where")):
        raise InvalidInput("a callable `where` runs in a handler, and is not stored; write it as a filter")
    return dict.fromkeys(changes) | _travelling(
        {key: each for key, each in changes.items() if each is not None}
    )


def type_names(kinds: Kinds) -> list[Any]:
    several: Sequence[Any] = kinds if isinstance(kinds, list | tuple) else models_in(kinds) or [kinds]
    return [type_name(kind) for kind in several]


def model_of(kinds: object) -> Model | None:
    return kinds if is_model(kinds) else None


def _travelling(fields: dict[str, Any]) -> dict[str, Any]:
    """With types by name, durations in seconds, and each field's alias in place of its Python name."""
    kinds = fields.get("type")
    converters: dict[str, Callable[[Any], Any]] = {
        "type": type_names,
        "ack_wait": seconds,
        "deadline": seconds,
        "backoff": seconds,
        "where": lambda where: wire_filter(kinds, where),
        "semantic_match": lambda queries: _queries(queries, kinds),
        "semantic_exclude": lambda queries: _queries(queries, kinds),
        "examples_field": lambda path: _path(path, kinds),
        "join": lambda join: _join(join, kinds),
        "batch": lambda batch: _batch(batch, kinds),
    }
    return {key: converters[key](value) if key in converters else value for key, value in fields.items()}


def _path(path: Any, kinds: Kinds) -> Any:
    return wire_path(kinds, path) if isinstance(path, str) else path


def _queries(queries: Any, kinds: Kinds) -> Any:
    if isinstance(queries, list | tuple):
        return [_queries(query, kinds) for query in queries]
    if isinstance(queries, dict) and "field" in queries:
        return queries | {"field": _path(queries["field"], kinds)}
    return queries


def _join(join: Any, kinds: Kinds) -> Any:
    join = Join(**join) if isinstance(join, dict) else join
    if not isinstance(join, Join):
        raise InvalidInput('`join` takes a Join, as in Join(by="order_id")')
    models = {type_name(model): model for model in models_in(kinds)}
    given = join.by if isinstance(join.by, dict) else dict.fromkeys(type_names(kinds), join.by)
    paths = {kind: _path(path, models.get(kind)) for kind, path in given.items()}
    return join if paths == given else join.model_copy(update={"by": paths})


def _batch(batch: Any, kinds: Kinds) -> Any:
    batch = Batch(**batch) if isinstance(batch, dict) else batch
    if not isinstance(batch, Batch):
        raise InvalidInput("`batch` takes a Batch, as in Batch(size=20, wait=60)")
    return batch.model_copy(update={"by": _path(batch.by, kinds)})


def targets_first(specs: Iterable[SubscriptionSpec], agent: str = "") -> list[SubscriptionSpec]:
    """In an order in which each one's `escalate_to` is declared before it."""
    by_name = {spec.name: spec for spec in specs}
    targets = {name: (spec.escalate_to or "").removeprefix(f"{agent}/") for name, spec in by_name.items()}
    graph = {name: {target} & by_name.keys() for name, target in targets.items()}
    try:
        return [by_name[name] for name in graphlib.TopologicalSorter(graph).static_order()]
    except graphlib.CycleError as error:
        circle = " to ".join(reversed(error.args[1]))
        raise InvalidInput(f"escalation goes in a circle, from {circle}; remove one escalate_to") from None


def dropped_notice(name: str, dropped: Mapping[str, Any], show: Callable[[Any], str] = _SHORT.repr) -> str:
    what = ", ".join(f"{key}={show(value)}" for key, value in dropped.items())
    return (
        f"declaring {name!r} again replaced its conditions, and dropped {what}. To change a part "
        "of one use `update`, and to attach a handler use `handles`"
    )

"""Which units may share a lane. Those that could hold each other up do not."""

from typing import NamedTuple

from sembus_router.matching.prefilter import is_costly
from sembus_router.subscriptions.state import Subscription, Unit


class LaneKind(NamedTuple):
    types: frozenset[str] | None
    waits_for: str  # "plain" needs no embedder, and "degradable" goes on without; see `_waits_for`
    collects: bool  # joins and batches, which take a further write
    only_unit: int | None  # a unit whose fit or filter could be slow has a lane to itself


def kind_of(unit: Unit, members: list[Subscription]) -> LaneKind:
    first = members[0]
    types = None
    if all(member.spec.type is not None for member in members):
        types = frozenset(type for member in members for type in member.spec.type or ())
    fitted = first.spec.group or first.spec.examples or first.spec.counter_examples or first.teachings
    only_unit = unit.id if fitted or is_costly(first.spec) else None
    return LaneKind(types, _waits_for(first), any(member.collects for member in members), only_unit)


def _waits_for(subscription: Subscription) -> str:
    """By the declaration alone. These are also the names of the lanes in a checkpoint of version 1."""
    if not subscription.needs_meaning:
        return "plain"
    if subscription.spec.on_degraded == "deliver":
        return "degradable"
    return "taught" if subscription.spec.group or subscription.spec.examples else "semantic"

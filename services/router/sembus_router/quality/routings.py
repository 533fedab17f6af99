"""What the history says that a group did with one artifact: a fold over the artifact's rows. No I/O."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from sembus_core.protocol.deliveries import Check
from sembus_router.history.rows import Delivered, Ended, Missed, Picked, Row
from sembus_router.matching.doubt import worth_of
from sembus_router.matching.scored import Scored
from sembus_router.subscriptions.state import Subscription

ON_MEANING = ("semantic_match", "examples", "counter_examples", "group", "language")
FIRST_CHOICES = ("match", "replay", "to")


class Scope(NamedTuple):
    """What is reviewed as one: a group, or all of an agent's subscriptions that are in none."""

    group: str | None
    owner: str | None = None

    @classmethod
    def of(cls, subscription: Subscription) -> "Scope":
        group = subscription.spec.group
        return cls(group) if group else cls(None, subscription.agent)

    @classmethod
    def parse(cls, key: str) -> "Scope":
        return cls(None, key[1:]) if key.startswith("/") else cls(key)

    @property
    def key(self) -> str:
        return self.group or f"/{self.owner}"


@dataclass(slots=True)
class Routing:
    """A subscription is named by its id, and 0 is nobody. Rows may be applied twice, as after a crash."""

    decided_ms: int = 0  # 0 while the scope has made no choice
    chosen: int = 0  # the first that it chose
    holder: int = 0  # who has it now, among its members
    nearest: int = 0  # the likeliest of those that it did not choose
    assigned_ms: int = 0  # of the latest assignment or reroute
    declined: bool = False
    judged: bool = False
    addressed: bool = False  # by `to`, so the scope had no say
    follows_thread: bool = False  # it stayed with its thread, whatever its text
    # The figures of the chosen member, or else of the nearest.
    check: Check | None = None
    score: float | None = None
    threshold: float | None = None
    probability: float | None = None
    runner_up: float = 0  # the next member's probability

    @property
    def doubt(self) -> float | None:
        """What an answer would be worth. None if there is nothing to ask."""
        if self.addressed or not self.decided_ms:
            return None
        if self.holder and (self.follows_thread or self.judged):
            return None
        if self.chosen and self.holder != self.chosen:
            return None if self.holder else 1.0
        worth = None
        if self.check:
            best = Scored(self.check, self.score, self.threshold, self.probability)
            worth = worth_of(best, bool(self.chosen), self.runner_up)
        # What nobody has is listed whatever it would teach.
        return worth if self.holder else worth or 0.0

    def deliver(self, row: Delivered, time_ms: int) -> None:
        if row.via in ("assign", "decline"):
            self.holder = row.subscription
        elif not self.chosen:
            self.decided_ms = self.decided_ms or time_ms
            self.chosen = row.subscription
            self.holder = self.holder or row.subscription
            self.addressed |= row.via == "to"
            self.runner_up = self.probability or 0
            self._take_figures(row.scored)

    def miss(self, subscription: int, scored: Scored, time_ms: int) -> None:
        self.decided_ms = self.decided_ms or time_ms
        if subscription == self.nearest:
            return
        if self.chosen:
            if not self.nearest or (scored.probability or 0) > self.runner_up:
                self.nearest = subscription
                self.runner_up = scored.probability or 0
        elif not self.nearest or _rank(scored) > _rank(self):
            self.nearest = subscription
            self.runner_up = self.probability or 0
            self._take_figures(scored)
        else:
            self.runner_up = max(self.runner_up, scored.probability or 0)

    def pick(self, row: Picked, time_ms: int) -> None:
        self.judged |= row.why in ("waits", "judged", "unjudged")
        self.addressed |= row.why == "to"
        self.follows_thread |= row.why in ("stayed", "held")
        if row.why != "waits":
            self.decided_ms = self.decided_ms or time_ms

    def end(self, row: Ended) -> None:
        self.declined |= row.state == "declined"
        if row.subscription == self.holder:
            self.holder = 0
            self.assigned_ms = 0 if row.state == "declined" else self.assigned_ms

    def _take_figures(self, scored: Scored | None) -> None:
        if scored:
            self.check, self.score, self.threshold, self.probability = scored[:4]


def apply(
    routings: dict[str, Routing], row: Row, time_ms: int, scope_of: Callable[[int], str | None]
) -> None:
    """Take one row of an artifact into its routings, which are by the key of their scope.

    `scope_of` gives that key for a subscription's id or a group's unit, and None for what it does not know.
    """
    if isinstance(row, Missed):
        if row.scored and row.scored.check in ON_MEANING:
            scope = scope_of(row.subscription)
            if scope:
                routings.setdefault(scope, Routing()).miss(row.subscription, row.scored, time_ms)
    elif isinstance(row, Delivered):
        _apply_delivery(routings, row, time_ms, scope_of(row.subscription))
    elif isinstance(row, Picked):
        scope = scope_of(row.unit)
        if scope:
            routings.setdefault(scope, Routing()).pick(row, time_ms)
    elif isinstance(row, Ended) and row.state in ("declined", "rerouted"):
        routing = routings.get(scope_of(row.subscription) or "")
        if routing:
            routing.end(row)


def _apply_delivery(routings: dict[str, Routing], row: Delivered, time_ms: int, scope: str | None) -> None:
    if scope is None:
        return
    is_choice = row.via in FIRST_CHOICES and (
        Scope.parse(scope).group or (row.scored and row.scored.check in ON_MEANING)
    )
    if is_choice or row.via in ("assign", "decline"):
        routings.setdefault(scope, Routing()).deliver(row, time_ms)
    if row.via == "assign":
        # Whoever assigns it outside a scope has also dealt with that scope's refusal.
        for key, routing in routings.items():
            if key == scope or not routing.holder:
                routing.assigned_ms = time_ms


def _rank(figures: Scored | Routing) -> tuple[float, float]:
    return figures.probability or 0, (figures.score or 0) - (figures.threshold or 0)

"""The cheap checks, which need no meaning. Each is made only when something depends on it."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from sembus_core.filters import And, Condition, Filter, compile_filter
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.deliveries import Check
from sembus_core.protocol.subscriptions import SubscriptionSpec
from sembus_router.subscriptions.state import Subscription

# A text as it is cut for scoring: the field (None for the artifact's text) and how many units stay whole.
View = tuple[str | None, int]

_FEW = 8  # prefilters; so few are simply tried in turn


@lru_cache(16_384)
def _compiled(where: str) -> Filter:
    return compile_filter(json.loads(where))


def is_costly(spec: SubscriptionSpec) -> bool:
    """Whether its filter reads through text, which takes as long as the text is."""
    return bool(spec.where) and _compiled(json.dumps(spec.where)).costly


@dataclass(slots=True, eq=False)
class Prefilter:
    """Conditions that any number of subscriptions share, so that they are checked once for all."""

    types: frozenset[str] | None
    producers: frozenset[str] | None
    tags: frozenset[str] | None
    where: Filter | None
    # Of the subscriptions behind it:
    agents: set[str] = field(default_factory=set)
    views: set[View] = field(default_factory=set)
    waits: bool = False  # one of them would rather wait for the embedder than do without

    def refusal(self, artifact: StoredArtifact, envelope: dict[str, Any]) -> Check | None:
        """The first check that an artifact fails."""
        if self.types is not None and artifact.type not in self.types:
            return "type"
        if self.producers is not None and artifact.producer not in self.producers:
            return "from_agents"
        if self.tags is not None and self.tags.isdisjoint(artifact.tags):
            return "tags"
        if artifact.visible_to is not None and not any(map(artifact.is_visible_to, self.agents)):
            return "visibility"
        if self.where and not self.where.matches(artifact.payload, envelope):
            return "where"
        return None


class _Lookup:
    """Finds, among many prefilters, those that an artifact may pass, by a value that each demands."""

    def __init__(self, prefilters: list[Prefilter], *, by_value: bool = True) -> None:
        self.all = prefilters
        self._rest: list[Prefilter] = []
        self._by_value: dict[str, dict[Any, list[Prefilter]]] = {}
        for prefilter in prefilters:
            demand = _demand(prefilter) if by_value and len(prefilters) > _FEW else None
            if demand:
                field, values = demand
                for value in values:
                    self._by_value.setdefault(field, {}).setdefault(value, []).append(prefilter)
            else:
                self._rest.append(prefilter)

    def possible(self, artifact: StoredArtifact, envelope: dict[str, Any]) -> list[Prefilter]:
        if not self._by_value:
            return self._rest
        if artifact.decimal_fields:  # then text may equal a number
            return self.all
        found: dict[Prefilter, None] = {}
        for name, by_value in self._by_value.items():
            value = envelope[name] if name in envelope else artifact.payload.get(name)
            for each in value if isinstance(value, list) else [value]:
                if isinstance(each, str | int | float):
                    found |= dict.fromkeys(by_value.get(each, ()))
        return [*found, *self._rest]


def _demand(prefilter: Prefilter) -> tuple[str, Iterable[Any]] | None:
    """A field at the top of the payload or the envelope, and the values of which it must hold one."""
    tree = prefilter.where and prefilter.where.tree
    for node in tree.children if isinstance(tree, And) else [tree]:
        if isinstance(node, Condition) and len(node.path) == 1 and node.op in ("$eq", "$in"):
            values = node.operand if node.op == "$in" else [node.operand]
            if all(isinstance(value, str | int | float) for value in values):
                return node.path[0], values
    if prefilter.tags is not None:
        return "@tags", prefilter.tags
    return None if prefilter.producers is None else ("@producer", prefilter.producers)


class Prefilters:
    def __init__(self) -> None:
        self.costly = False
        self._by_conditions: dict[object, Prefilter] = {}
        self._by_type: dict[str | None, list[Prefilter]] = {None: []}
        self._lookups: dict[str | None, tuple[_Lookup, dict[View, _Lookup]]] = {}

    def __iter__(self) -> Iterator[Prefilter]:
        return iter(self._by_conditions.values())

    def add(self, spec: SubscriptionSpec) -> Prefilter:
        types, producers, tags = (
            None if names is None else frozenset(names) for names in (spec.type, spec.from_agents, spec.tags)
        )
        written = json.dumps(spec.where) if spec.where else None
        prefilter = self._by_conditions.get((types, producers, tags, written))
        if prefilter is None:
            where = _compiled(written) if written else None
            self.costly |= bool(where and where.costly)
            prefilter = self._by_conditions[types, producers, tags, written] = Prefilter(
                types, producers, tags, where
            )
            for type in types or [None]:
                self._by_type.setdefault(type, []).append(prefilter)
        return prefilter

    def lookups(self, type: str) -> tuple[_Lookup, dict[View, _Lookup]]:
        """Among all the prefilters of a type, and among those behind which each view is read."""
        key = type if type in self._by_type else None
        if key not in self._lookups:
            own = self._by_type[None] + (self._by_type[key] if key else [])
            views = {view for each in own for view in each.views}
            self._lookups[key] = _Lookup(own), {v: _Lookup([e for e in own if v in e.views]) for v in views}
        return self._lookups[key]


class Refusals:
    """What the cheap checks say of one artifact."""

    __slots__ = ("_all", "_artifact", "_by_view", "_envelope", "_known")

    def __init__(self, prefilters: Prefilters, artifact: StoredArtifact, *, bare: bool = False) -> None:
        """A `bare` text has no envelope, and passes every check."""
        self._artifact = artifact
        self._envelope = artifact.envelope()
        self._all, self._by_view = prefilters.lookups(artifact.type)
        self._known: dict[Prefilter, Check | None] = {}
        if bare:
            self._known, self._all = dict.fromkeys(prefilters), _Lookup(list(prefilters), by_value=False)
        elif prefilters.costly:  # now, while this runs off the event loop
            for prefilter in self._all.all:
                self.of(prefilter)

    def __bool__(self) -> bool:
        """Whether anybody wants its type."""
        return bool(self._all.all)

    def of(self, prefilter: Prefilter) -> Check | None:
        if prefilter not in self._known:
            self._known[prefilter] = prefilter.refusal(self._artifact, self._envelope)
        return self._known[prefilter]

    def passed(self) -> list[Prefilter]:
        return [each for each in self._all.possible(self._artifact, self._envelope) if not self.of(each)]

    def views(self) -> list[View]:
        """Those that somebody whose checks it passes will read."""
        return [
            view
            for view, lookup in self._by_view.items()
            if not all(map(self.of, lookup.possible(self._artifact, self._envelope)))
        ]


def personal_refusal(subscription: Subscription, artifact: StoredArtifact) -> Check | None:
    """The checks that depend on who subscribes."""
    if artifact.visible_to is not None and not artifact.is_visible_to(subscription.agent):
        return "visibility"
    own = artifact.origin and (artifact.producer, artifact.origin) == subscription.key
    return "self_trigger" if own and not subscription.spec.self_trigger else None

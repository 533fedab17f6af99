"""The cheap checks, which need no meaning."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from sembus_core.filters import Filter, compile_filter
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.deliveries import Check
from sembus_core.protocol.subscriptions import SubscriptionSpec
from sembus_router.subscriptions.state import Subscription

# A text as it is cut for scoring: the field (None for the artifact's text) and how many units stay whole.
View = tuple[str | None, int]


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

    def refusal(self, artifact: StoredArtifact) -> Check | None:
        """The first check that an artifact of one of `types` fails."""
        if self.producers is not None and artifact.producer not in self.producers:
            return "from_agents"
        if self.tags is not None and self.tags.isdisjoint(artifact.tags):
            return "tags"
        if artifact.visible_to is not None and not any(map(artifact.is_visible_to, self.agents)):
            return "visibility"
        if self.where and not self.where.matches(artifact.payload, artifact.envelope()):
            return "where"
        return None


class Prefilters:
    def __init__(self) -> None:
        self._by_conditions: dict[object, Prefilter] = {}
        self._by_type: dict[str | None, list[Prefilter]] = {None: []}

    def __iter__(self) -> Iterator[Prefilter]:
        return iter(self._by_conditions.values())

    def add(self, spec: SubscriptionSpec) -> Prefilter:
        types, producers, tags = (
            None if names is None else frozenset(names) for names in (spec.type, spec.from_agents, spec.tags)
        )
        conditions = (types, producers, tags, json.dumps(spec.where) if spec.where else None)
        if (prefilter := self._by_conditions.get(conditions)) is None:
            where = compile_filter(spec.where) if spec.where else None
            prefilter = self._by_conditions[conditions] = Prefilter(types, producers, tags, where)
            for type in types or [None]:
                self._by_type.setdefault(type, []).append(prefilter)
        return prefilter

    def of_type(self, type: str) -> list[Prefilter]:
        return self._by_type.get(type, []) + self._by_type[None]


def personal_refusal(member: Subscription, artifact: StoredArtifact) -> Check | None:
    """The checks that depend on who subscribes."""
    if artifact.visible_to is not None and not artifact.is_visible_to(member.agent):
        return "visibility"
    if (
        artifact.origin
        and (artifact.producer, artifact.origin) == member.key
        and not member.spec.self_trigger
    ):
        return "self_trigger"
    return None

"""Who subscribes to what: a pure fold over the changes in the log.

Changes share the log with artifacts, so a subscription applies to exactly the artifacts that follow it.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from pydantic_core import from_json

from sembus_core.filters import compile_filter
from sembus_core.log.entries import Entry, Event, Forgotten
from sembus_core.protocol.changes import TOPIC, SubscriptionChange
from sembus_core.protocol.subscriptions import Query, SubscriptionSpec

Key = tuple[str, str]  # agent and name


class Teaching(NamedTuple):
    sequence: int
    ref: str | None  # the artifact that it came from, and is forgotten with
    text: str
    belongs: bool


@dataclass(frozen=True, slots=True, eq=False)
class Subscription:
    """A subscription. `id` is the sequence of its first declaration, and so names this life of it."""

    agent: str
    spec: SubscriptionSpec
    id: int
    start: Literal["now", "beginning"] | datetime = "now"
    teachings: tuple[Teaching, ...] = ()

    @property
    def key(self) -> Key:
        return self.agent, self.spec.name

    @property
    def teachable(self) -> bool:
        return bool(self.spec.semantic_match or self.spec.examples)

    @property
    def needs_meaning(self) -> bool:
        return self.teachable or bool(self.spec.semantic_exclude)


@dataclass(slots=True)
class Group:
    creator: str
    admitted: set[str]
    members: set[Key] = field(default_factory=set)


class SubscriptionState:
    def __init__(self) -> None:
        self.members: dict[Key, Subscription] = {}
        self.groups: dict[str, Group] = {}
        self.unreadable: dict[int, str] = {}  # why, by sequence
        self.version = 0  # rises with every change

    def may_join(self, agent: str, group: str | None) -> bool:
        return group is None or group not in self.groups or agent in self.groups[group].admitted

    def apply(self, entry: Entry) -> Subscription | None:
        """Take in an entry of any kind, and return the subscription that it creates, if it does."""
        if isinstance(entry, Forgotten):
            self._forget(entry.ref)
        if not is_change(entry):
            return None
        assert isinstance(entry, Event)
        self.version += 1
        change, spec = _read(entry.body)
        if spec:
            return self._subscribe(entry, spec)
        if change is None:
            # Its earlier declaration may admit what this one forbids, so that ends too.
            self.unreadable[entry.sequence] = f"{entry.agent} changed a subscription; upgrade the router"
            change = SubscriptionChange(unsubscribe=_declared_name(entry.body))
        if change.unsubscribe and (member := self.members.pop((entry.agent, change.unsubscribe), None)):
            self._leave(member)
        if change.teach and (member := self.members.get((entry.agent, change.teach.name))):
            teaching = Teaching(entry.sequence, entry.ref, change.teach.text, change.teach.belongs)
            self.members[member.key] = replace(member, teachings=(*member.teachings, teaching))
        if change.admit and (group := self.groups.get(change.admit.group)):
            group.admitted.add(change.admit.agent)
        return None

    def _subscribe(self, event: Event, spec: SubscriptionSpec) -> Subscription | None:
        agent = event.agent
        # Decided here and not only by the request's handler, because two agents can race for a new group.
        if not self.may_join(agent, spec.group):
            return None
        old = self.members.get((agent, spec.name))
        member = replace(old, spec=spec) if old else Subscription(agent, spec, event.sequence, spec.start)
        self.members[member.key] = member
        if old and old.spec.group != spec.group:
            self._leave(old)
        if spec.group:
            self.groups.setdefault(spec.group, Group(agent, {agent})).members.add(member.key)
        return None if old else member

    def _leave(self, member: Subscription) -> None:
        if name := member.spec.group:
            self.groups[name].members.discard(member.key)
            if not self.groups[name].members:
                del self.groups[name]

    def _forget(self, ref: str) -> None:
        for member in [member for member in self.members.values() if member.teachings]:
            kept = tuple(teaching for teaching in member.teachings if teaching.ref != ref)
            if len(kept) < len(member.teachings):
                self.members[member.key] = replace(member, teachings=kept)
                self.version += 1


def is_change(entry: Entry) -> bool:
    return isinstance(entry, Event) and entry.topic == TOPIC


def is_teaching(event: Event) -> bool:
    change, _ = _read(event.body)
    return bool(change and change.teach)


@lru_cache(64)  # every lane folds the same changes
def _read(body: bytes) -> tuple[SubscriptionChange | None, SubscriptionSpec | None]:
    try:
        change = SubscriptionChange.decode(body)
        if (declared := change.subscribe) is None:
            return change, None
        compile_filter(declared.where or {})
    except ValueError:
        return None, None
    fields: dict[str, Any] = {name: list(each) if type(each) is tuple else each for name, each in declared}
    for name in ("semantic_match", "semantic_exclude"):
        fields[name] = fields[name] and [Query.model_construct(**dict(each)) for each in fields[name]]
    return change, SubscriptionSpec.model_construct(**fields)


def _declared_name(body: bytes) -> str | None:
    try:
        return str(from_json(body)["subscribe"]["name"])
    except (ValueError, LookupError, TypeError):
        return None

"""Who subscribes to what: a pure fold over the changes in the log.

Changes share the log with artifacts, so a declaration applies to exactly the artifacts that follow it.
A unit is what is routed as one: a group, or a subscription that is in none.
"""

import bisect
from collections import deque
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import NamedTuple

from sembus_core.log.entries import Entry, Event, Forgotten
from sembus_core.protocol.artifacts import digest
from sembus_core.protocol.changes import TOPIC, SubscriptionChange
from sembus_core.protocol.subscriptions import SubscriptionSpec
from sembus_router.subscriptions.ended import Ended, EndedSubscriptions
from sembus_router.subscriptions.shares import Shares
from sembus_router.subscriptions.subscription import Key, Subscription, Teaching, declared_name, spec_of

__all__ = ["Key", "Subscription", "SubscriptionState", "Teaching", "Unit", "Version"]


class Version(NamedTuple):
    """A unit's members as they were declared, for the artifacts after `sequence`."""

    sequence: int
    members: tuple[Subscription, ...]
    follows: int = 0  # the unit that one of them came from, whose deliveries go first


@dataclass(slots=True, eq=False)
class Unit:
    id: int  # its subscription's; for a group, minus the sequence that made it
    share: int
    versions: list[Version] = field(default_factory=list)


@dataclass(slots=True)
class Group:
    creator: str
    admitted: set[str]
    unit: Unit
    members: set[Key] = field(default_factory=set)


class _Retired(NamedTuple):
    sequence: int  # at which the unit ended
    unit: int


class SubscriptionState:
    def __init__(self) -> None:
        self.members: dict[Key, Subscription] = {}
        self.by_id: dict[int, Subscription] = {}
        self.ended = EndedSubscriptions()
        self.groups: dict[str, Group] = {}
        self.units: dict[int, Unit] = {}
        self.shares = Shares()
        self.changes: list[tuple[int, Unit]] = []  # the sequence of each change to a unit
        self.unreadable: dict[int, str] = {}  # why, by sequence
        self.version = 0  # rises with every change
        self._retired: deque[_Retired] = deque()

    def may_join(self, agent: str, group: str | None) -> bool:
        return group is None or group not in self.groups or agent in self.groups[group].admitted

    def unit_of(self, subscription: Subscription) -> Unit:
        group = subscription.spec.group
        return self.groups[group].unit if group else self.units[subscription.id]

    def as_taught_now(self, declared: Subscription) -> Subscription:
        """What is taught holds at once, also for artifacts that came before and are not yet routed."""
        now = self.by_id.get(declared.id, declared)
        return now if now.spec is declared.spec else replace(now, spec=declared.spec)

    def trim(self, routed: int) -> None:
        """Drop what no artifact after that sequence needs."""
        done = bisect.bisect_right(self.changes, routed, key=itemgetter(0))
        for _, unit in self.changes[:done]:
            begun = sum(version.sequence <= routed for version in unit.versions)
            if begun > 1:
                del unit.versions[: begun - 1]  # the last one that has begun is still in force
        del self.changes[:done]
        while self._retired and self._retired[0].sequence <= routed:
            self.units.pop(self._retired.popleft().unit, None)

    def apply(self, entry: Entry) -> None:
        """Take in an entry of any kind."""
        if isinstance(entry, Forgotten) and not entry.expired:
            taught = [each for each in self.members.values() if each.teachings]
            for subscription in taught:
                kept = [teaching for teaching in subscription.teachings if teaching.ref != entry.ref]
                self._set_teachings(subscription, kept, entry.sequence)
        elif isinstance(entry, Event) and entry.topic == TOPIC:
            self.version += 1
            try:
                change = SubscriptionChange.decode(entry.body)
                spec = change.subscribe and spec_of(change.subscribe)
            except ValueError:
                # Its earlier declaration may admit what this one forbids, so that is not routed by either.
                self.unreadable[entry.sequence] = f"{entry.agent} changed a subscription; upgrade the router"
                change = SubscriptionChange(unsubscribe=declared_name(entry.body))
                spec = None
            if spec:
                self._subscribe(entry, spec)
            else:
                self._change(entry, change)

    def _change(self, event: Event, change: SubscriptionChange) -> None:
        """A change to a subscription or a group that no longer exists changes nothing."""
        if change.unsubscribe:
            self._unsubscribe(event, change.unsubscribe)
        if change.teach:
            self._teach(
                event, change.teach.name, change.teach.text, change.teach.belongs, change.teach.by_model
            )
        if change.unteach:
            self._unteach(event, change.unteach.name, change.unteach.digest)
        if change.pause:
            self._set_paused(event, change.pause, paused=True)
        elif change.resume:
            self._set_paused(event, change.resume, paused=False)
        if change.admit and change.admit.group in self.groups:
            self.groups[change.admit.group].admitted.add(change.admit.agent)
        if change.expel and change.expel.group in self.groups:
            self.groups[change.expel.group].admitted.discard(change.expel.agent)

    def _unsubscribe(self, event: Event, name: str) -> None:
        known = self.members.pop((event.agent, name), None)
        if known:
            del self.by_id[known.id]
            self.ended[known.id] = Ended(*known.key, known.spec.group, event.time, known.since)
            self._leave(known, event.sequence)
            self._retired.append(_Retired(event.sequence, known.id))

    def _teach(self, event: Event, name: str, text: str, belongs: bool, by_model: bool) -> None:
        known = self.members.get((event.agent, name))
        if known:
            teaching = Teaching(event.sequence, event.ref, text, belongs, by_model)
            self._set_teachings(known, [*known.teachings, teaching], event.sequence)

    def _unteach(self, event: Event, name: str, text_digest: str) -> None:
        """An event that is about an artifact takes back only what was taught from that artifact."""
        known = self.members.get((event.agent, name))
        if known:
            kept = [
                each
                for each in known.teachings
                if digest(each.text) != text_digest or event.ref not in (None, each.ref)
            ]
            self._set_teachings(known, kept, event.sequence)

    def _set_paused(self, event: Event, name: str, paused: bool) -> None:
        known = self.members.get((event.agent, name))
        if known:
            self._set(replace(known, paused=paused))

    def _subscribe(self, event: Event, spec: SubscriptionSpec) -> None:
        agent = event.agent
        sequence = event.sequence
        # Decided here and not only by the request's handler, because two agents can race for a new group.
        if not self.may_join(agent, spec.group):
            return
        old = self.members.get((agent, spec.name))
        if old:
            new = replace(old, spec=spec, revision=sequence)
        else:
            new = Subscription(agent, spec, sequence, spec.start, since=event.time, revision=sequence)
        self._set(new)
        moved = old is not None and old.spec.group != spec.group
        follows = 0
        if old and moved:
            former_unit = self._leave(old, sequence)
            follows = former_unit.id
        if spec.group and spec.group not in self.groups:
            self.groups[spec.group] = Group(agent, {agent}, self._new_unit(-sequence, spec))
        if spec.group:
            self.groups[spec.group].members.add(new.key)
        elif new.id not in self.units:
            self._new_unit(new.id, spec)
        unit = self.unit_of(new)
        if old is None or moved:
            self.shares.sizes[unit.share] += 1
        self.shares.want(unit.share, spec.type, sequence)
        keys = sorted(self.groups[spec.group].members) if spec.group else [new.key]
        self._add_version(unit, Version(sequence, tuple(self.members[key] for key in keys), follows))

    def _new_unit(self, id: int, spec: SubscriptionSpec) -> Unit:
        unit = Unit(id, self.shares.choose(spec.type))
        self.units[id] = unit
        return unit

    def _leave(self, subscription: Subscription, sequence: int) -> Unit:
        """Take a subscription out of its unit, and return that unit."""
        unit = self.unit_of(subscription)
        rest: set[Key] = set()
        name = subscription.spec.group
        if name:
            rest = self.groups[name].members
            rest.discard(subscription.key)
            if not rest:
                del self.groups[name]
                self._retired.append(_Retired(sequence, unit.id))
        self.shares.sizes[unit.share] -= 1
        self._add_version(unit, Version(sequence, tuple(self.members[key] for key in sorted(rest))))
        return unit

    def _add_version(self, unit: Unit, version: Version) -> None:
        unit.versions.append(version)
        self.changes.append((version.sequence, unit))

    def _set_teachings(self, subscription: Subscription, teachings: list[Teaching], sequence: int) -> None:
        if len(teachings) != len(subscription.teachings):
            self.revise(replace(subscription, teachings=tuple(teachings)), sequence)

    def revise(self, subscription: Subscription, sequence: int) -> None:
        """It is declared as before, but has learnt something else."""
        self._set(subscription)
        self.changes.append((sequence, self.unit_of(subscription)))
        self.version += 1

    def _set(self, subscription: Subscription) -> None:
        self.members[subscription.key] = subscription
        self.by_id[subscription.id] = subscription

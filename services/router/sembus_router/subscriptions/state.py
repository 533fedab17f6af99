"""Who subscribes to what: a pure fold over the changes in the log.

Changes share the log with artifacts, so a declaration applies to exactly the artifacts that follow it.
A unit is what is routed as one: a group, or a subscription that is in none.
"""

import bisect
from collections import deque
from dataclasses import dataclass, field, replace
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
        self._retired: deque[tuple[int, int]] = deque()  # the sequence at which a unit ended, and its id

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
        done = bisect.bisect_right(self.changes, routed, key=lambda change: change[0])
        for _, unit in self.changes[:done]:
            del unit.versions[: max(sum(each.sequence <= routed for each in unit.versions) - 1, 0)]
        del self.changes[:done]
        while self._retired and self._retired[0][0] <= routed:
            self.units.pop(self._retired.popleft()[1], None)

    def apply(self, entry: Entry) -> None:
        """Take in an entry of any kind."""
        if isinstance(entry, Forgotten) and not entry.expired:
            for each in [each for each in self.members.values() if each.teachings]:
                self._keep(each, [one for one in each.teachings if one.ref != entry.ref], entry.sequence)
        elif isinstance(entry, Event) and entry.topic == TOPIC:
            self.version += 1
            try:
                change = SubscriptionChange.decode(entry.body)
                spec = change.subscribe and spec_of(change.subscribe)
            except ValueError:
                # Its earlier declaration may admit what this one forbids, so that is not routed by either.
                self.unreadable[entry.sequence] = f"{entry.agent} changed a subscription; upgrade the router"
                change, spec = SubscriptionChange(unsubscribe=declared_name(entry.body)), None
            if spec:
                self._subscribe(entry, spec)
            else:
                self._change(entry, change)

    def _change(self, event: Event, change: SubscriptionChange) -> None:
        def named(name: str | None) -> Subscription | None:
            return self.members.get((event.agent, name or ""))

        if known := named(change.unsubscribe):
            del self.members[known.key], self.by_id[known.id]
            self.ended[known.id] = Ended(*known.key, known.spec.group, event.time, known.since)
            self._leave(known, event.sequence)
            self._retired.append((event.sequence, known.id))
        if (taught := change.teach) and (known := named(taught.name)):
            teaching = Teaching(event.sequence, event.ref, taught.text, taught.belongs, taught.by_model)
            self._keep(known, [*known.teachings, teaching], event.sequence)
        if (untaught := change.unteach) and (known := named(untaught.name)):
            kept = [
                each
                for each in known.teachings
                if digest(each.text) != untaught.digest or event.ref not in (None, each.ref)
            ]
            self._keep(known, kept, event.sequence)
        if known := named(change.pause or change.resume):
            self._set(replace(known, paused=bool(change.pause)))
        if change.admit and (group := self.groups.get(change.admit.group)):
            group.admitted.add(change.admit.agent)
        if change.expel and (group := self.groups.get(change.expel.group)):
            group.admitted.discard(change.expel.agent)

    def _subscribe(self, event: Event, spec: SubscriptionSpec) -> None:
        agent, sequence = event.agent, event.sequence
        # Decided here and not only by the request's handler, because two agents can race for a new group.
        if not self.may_join(agent, spec.group):
            return
        old = self.members.get((agent, spec.name))
        new = (
            replace(old, spec=spec, revision=sequence)
            if old
            else Subscription(agent, spec, sequence, spec.start, since=event.time, revision=sequence)
        )
        self._set(new)
        moved = old is not None and old.spec.group != spec.group
        follows = self._leave(old, sequence).id if old and moved else 0
        if spec.group and spec.group not in self.groups:
            self.groups[spec.group] = Group(agent, {agent}, self._new_unit(-sequence, spec))
        if spec.group:
            self.groups[spec.group].members.add(new.key)
        elif new.id not in self.units:
            self._new_unit(new.id, spec)
        unit = self.unit_of(new)
        self.shares.sizes[unit.share] += old is None or moved
        self.shares.want(unit.share, spec.type, sequence)
        keys = sorted(self.groups[spec.group].members) if spec.group else [new.key]
        self._add_version(unit, Version(sequence, tuple(self.members[key] for key in keys), follows))

    def _new_unit(self, id: int, spec: SubscriptionSpec) -> Unit:
        unit = self.units[id] = Unit(id, self.shares.choose(spec.type))
        return unit

    def _leave(self, subscription: Subscription, sequence: int) -> Unit:
        unit, rest = self.unit_of(subscription), set[Key]()
        if name := subscription.spec.group:
            rest = self.groups[name].members
            rest.discard(subscription.key)
            if not rest:
                del self.groups[name]
                self._retired.append((sequence, unit.id))
        self.shares.sizes[unit.share] -= 1
        self._add_version(unit, Version(sequence, tuple(self.members[key] for key in sorted(rest))))
        return unit

    def _add_version(self, unit: Unit, version: Version) -> None:
        unit.versions.append(version)
        self.changes.append((version.sequence, unit))

    def _keep(self, subscription: Subscription, teachings: list[Teaching], sequence: int) -> None:
        if len(teachings) != len(subscription.teachings):
            self.revise(replace(subscription, teachings=tuple(teachings)), sequence)

    def revise(self, subscription: Subscription, sequence: int) -> None:
        """It is declared as before, but has learnt something else."""
        self._set(subscription)
        self.changes.append((sequence, self.unit_of(subscription)))
        self.version += 1

    def _set(self, subscription: Subscription) -> None:
        self.members[subscription.key] = self.by_id[subscription.id] = subscription

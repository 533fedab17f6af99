"""Each group's settings: a pure fold over the log, so they hold for exactly the artifacts after them."""

import bisect
from collections.abc import Iterable
from operator import itemgetter

from sembus_core.log.entries import Entry, Event
from sembus_core.protocol.groups import TOPIC, GroupChange, GroupSettings
from sembus_router.subscriptions.state import Key, SubscriptionState

DEFAULTS = GroupSettings()


def key_of(address: str, agent: str) -> Key:
    """The subscription that NAME or AGENT/NAME means when `agent` says it."""
    owner, _, name = address.rpartition("/")
    return owner or agent, name


class SettingsState:
    """Settings end with their group: one that is made anew under the same name has the defaults."""

    def __init__(self, subscriptions: SubscriptionState) -> None:
        self.unreadable: dict[int, str] = {}  # why, by sequence
        self.has_had_judges = False
        self._subscriptions = subscriptions
        self._versions: dict[int, list[tuple[int, GroupSettings]]] = {}  # by unit, each with its sequence
        self._creators: dict[int, str] = {}  # by unit
        self._fallbacks: dict[Key, set[int]] = {}  # the units that have ever named a subscription

    def at(self, unit: int, sequence: int) -> GroupSettings:
        """What holds for an artifact at that place in the log."""
        versions = self._versions.get(unit, [])
        later = bisect.bisect_left(versions, sequence, key=itemgetter(0))
        return versions[later - 1][1] if later else DEFAULTS

    def now(self, unit: int) -> GroupSettings:
        versions = self._versions.get(unit)
        return versions[-1][1] if versions else DEFAULTS

    def named(self, unit: int, address: str | None) -> Key | None:
        """The subscription that one of a group's settings names."""
        return key_of(address, self._creators[unit]) if address else None

    def ever_fallback_of(self, subscription: Key) -> Iterable[int]:
        return self._fallbacks.get(subscription, ())

    def apply(self, entry: Entry) -> None:
        """Take in an entry of any kind, after the subscriptions have."""
        if not isinstance(entry, Event) or entry.topic != TOPIC:
            return
        try:
            self._change(GroupChange.decode(entry.body), entry.sequence)
        except ValueError:
            self.unreadable[entry.sequence] = f"{entry.agent} changed a group's settings; upgrade the router"

    def _change(self, change: GroupChange, sequence: int) -> None:
        group = self._subscriptions.groups.get(change.group)
        if group is None or group.creator != change.creator:
            return
        unit = group.unit.id
        settings = self.now(unit).changed(change.changes)
        self._creators[unit] = group.creator
        self._versions.setdefault(unit, []).append((sequence, settings))
        self.has_had_judges |= settings.judge is not None
        if settings.fallback:
            self._fallbacks.setdefault(key_of(settings.fallback, group.creator), set()).add(unit)

"""Look-ups among today's subscriptions that routing makes for each artifact."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from sembus_router.subscriptions.group_settings import SettingsState
from sembus_router.subscriptions.state import Subscription, SubscriptionState


@dataclass
class _Tables:
    version: int
    # Types, with None for every type.
    by_meaning: set[str | None] = field(default_factory=set)
    of_groups: dict[int, set[str | None]] = field(default_factory=lambda: defaultdict(set))  # by unit
    members: dict[str, list[Subscription]] = field(default_factory=lambda: defaultdict(list))  # by address


def addresses_of(subscription: Subscription) -> tuple[str, str]:
    return subscription.spec.name, f"{subscription.agent}/{subscription.spec.name}"


def takes_type(subscription: Subscription, type: str) -> bool:
    return subscription.spec.type is None or type in subscription.spec.type


def chooses(subscription: Subscription) -> bool:
    """Whether it looks at what an artifact says. One that does not only listens, as an audit does."""
    return bool(subscription.teachable or subscription.spec.where or subscription.spec.tags)


class Directory:
    def __init__(self, state: SubscriptionState, settings: SettingsState) -> None:
        self._state = state
        self._settings = settings
        self._cached = _Tables(-1)

    def is_chosen_by_meaning(self, type: str) -> bool:
        """Whether some subscription picks among the artifacts of a type by their meaning."""
        types = self._tables().by_meaning
        return type in types or None in types

    def members_at(self, address: str, type: str) -> list[Subscription]:
        """The members of any group that NAME or AGENT/NAME means, and that take the type."""
        return [each for each in self._tables().members.get(address, ()) if takes_type(each, type)]

    def is_group_address(self, address: str, type: str) -> bool:
        """Whether `to` means a whole group. AGENT/NAME reaches a member that is named like its group."""
        group = self._state.groups.get(address)
        if group is None or not self._takes(group.unit.id, type):
            return False
        return all(each.spec.group == address for each in self.members_at(address, type))

    def stands_by(self, subscription: Subscription, type: str, sequence: int) -> bool:
        """Whether it is the fallback of a group that takes the type, and has no meaning of its own."""
        settings = self._settings
        for unit in settings.ever_fallback_of(subscription.key):
            is_fallback = settings.named(unit, settings.at(unit, sequence).fallback) == subscription.key
            if is_fallback and self._takes(unit, type):
                return not subscription.teachable
        return False

    def _takes(self, unit: int, type: str) -> bool:
        types = self._tables().of_groups.get(unit, ())
        return type in types or None in types

    def _tables(self) -> _Tables:
        state = self._state
        if self._cached.version != state.version:
            self._cached = tables = _Tables(state.version)
            for each in state.members.values():
                types: Sequence[str | None] = each.spec.type or (None,)
                if each.teachable:
                    tables.by_meaning.update(types)
                if each.spec.group:
                    tables.of_groups[state.unit_of(each).id].update(types)
                    for address in addresses_of(each):
                        tables.members[address].append(each)
        return self._cached

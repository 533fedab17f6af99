"""Requests that list groups and change their settings."""

from sembus_core.errors import Forbidden, InvalidInput, NotFound
from sembus_core.protocol.base import Empty
from sembus_core.protocol.groups import (
    SHOWN_EXAMPLES,
    TOPIC,
    AddressCheck,
    ConfigureGroup,
    GroupChange,
    GroupInfo,
    GroupList,
    GroupMember,
    ListGroups,
)
from sembus_core.settings import OPERATOR_REMEDY, Settings
from sembus_router.subscriptions.follower import SubscriptionFollower
from sembus_router.subscriptions.group_settings import key_of
from sembus_router.subscriptions.state import Group, Key


class GroupApi:
    def __init__(self, settings: Settings, follower: SubscriptionFollower) -> None:
        self._settings = settings
        self._follower = follower
        self._state = follower.state

    async def groups(self, request: ListGroups, caller: str) -> GroupList:
        await self._follower.catch_up()
        names = [request.name] if request.name else sorted(self._state.groups)
        return GroupList(groups=[self._info(name, caller) for name in names])

    async def configure(self, request: ConfigureGroup, caller: str) -> GroupInfo:
        await self._follower.catch_up()
        group = self._group(request.name)
        if caller != group.creator and not self._settings.is_operator(caller):
            raise Forbidden(
                f"only {group.creator}, who made the group, or an operator configures it; {OPERATOR_REMEDY}"
            )
        changes = request.changes
        for role in ("fallback", "judge"):
            if changes.get(role):
                changes[role] = self._address(role, changes[role], group, caller)
        change = GroupChange(group=request.name, creator=group.creator, changes=changes)
        await self._follower.change(caller, change, topic=TOPIC)
        return self._info(request.name, caller)

    async def check_address(self, request: AddressCheck, caller: str) -> Empty:
        if self._refusal(request, caller):
            await self._follower.catch_up()  # another router may just have declared it
        refusal = self._refusal(request, caller)
        if refusal:
            raise InvalidInput(refusal)
        return Empty()

    def _refusal(self, request: AddressCheck, caller: str) -> str | None:
        directory = self._follower.directory
        if directory.is_group_address(request.to, request.type):
            return None
        members = directory.members_at(request.to, request.type)
        if not members:
            return (
                f"`to` is {request.to!r}, but no member of a group has that name and takes the type "
                f"{request.type}; see `sembus groups`"
            )
        for group in {each.spec.group for each in members}:
            agents = sorted(each.agent for each in members if each.spec.group == group)
            if len(agents) > 1 and caller not in agents:
                return f"{' and '.join(agents)} each have a member {request.to!r}; give `to` as AGENT/NAME"
        return None

    def _group(self, name: str) -> Group:
        if name not in self._state.groups:
            raise NotFound(f"there is no group {name!r}; subscribe its first member, or see `sembus groups`")
        return self._state.groups[name]

    def _address(self, role: str, given: str, group: Group, caller: str) -> str:
        """The subscription for a role, as the group's creator would name it."""
        agent, name = self._find(role, given, group, caller)
        subscription = self._state.members[agent, name]
        if role == "judge" and (subscription.spec.group or subscription.collects):
            raise InvalidInput(
                f"{name} is in a group, or has a join or a batch, so it cannot judge; "
                "give the judge a subscription of its own, to the type Choice"
            )
        return name if agent == group.creator else f"{agent}/{name}"

    def _find(self, role: str, given: str, group: Group, caller: str) -> Key:
        for agent in (caller, group.creator, *sorted(group.admitted)):
            key = key_of(given, agent)
            if key in self._state.members:
                return key
        raise NotFound(
            f"there is no subscription {given!r} to be the {role}; declare it first, "
            "and name another agent's as AGENT/NAME"
        )

    def _info(self, name: str, caller: str) -> GroupInfo:
        group = self._group(name)
        members = [self._state.members[key] for key in sorted(group.members)]
        declared = [each.spec.type for each in members]
        # Examples are often customers' own words, while a description is written to be shown.
        sees_all = caller == group.creator or self._settings.is_operator(caller)
        return GroupInfo(
            **self._follower.settings.now(group.unit.id).model_dump(),
            name=name,
            creator=group.creator,
            types=None if None in declared else sorted({type for each in declared for type in each or ()}),
            members=[
                GroupMember(
                    agent=each.agent,
                    name=each.spec.name,
                    types=each.spec.type,
                    description=each.spec.description,
                    examples=each.spec.examples[:SHOWN_EXAMPLES] if sees_all or each.agent == caller else [],
                )
                for each in members
            ],
        )

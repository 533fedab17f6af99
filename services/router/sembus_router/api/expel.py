"""The request that takes an agent out of a group."""

from collections.abc import Awaitable, Callable
from functools import partial

from sembus_core.errors import Forbidden, InvalidInput, NotFound
from sembus_core.protocol.changes import SubscriptionChange
from sembus_core.protocol.teaching import AdmitRequest, Expelled
from sembus_core.settings import OPERATOR_REMEDY, Settings
from sembus_router.subscriptions.follower import SubscriptionFollower
from sembus_router.subscriptions.state import Group, Subscription

Pause = Callable[[Subscription], Awaitable[None]]


class ExpelApi:
    def __init__(self, settings: Settings, follower: SubscriptionFollower, pause: Pause) -> None:
        self._settings = settings
        self._follower = follower
        self._pause = pause

    async def expel(self, request: AdmitRequest, agent: str) -> Expelled:
        """Its members lose nothing, but are paused: outside the group they would double its work."""
        follower = self._follower
        await follower.catch_up()
        group = follower.state.groups.get(request.group)
        if group is None:
            raise NotFound(f"there is no group {request.group!r}; see `sembus subscriptions`")
        if agent != group.creator and not self._settings.is_operator(agent):
            raise Forbidden(
                f"only {group.creator}, who made the group, or an operator expels from it; {OPERATOR_REMEDY}"
            )
        if request.agent == group.creator:
            raise InvalidInput(
                f"{group.creator} made the group and cannot be expelled; unsubscribe its members"
            )
        if request.agent in group.admitted:
            await follower.write(agent, partial(self._expulsion, request, group))
        names = sorted(name for owner, name in group.members if owner == request.agent)
        for name in names:
            await self._pause(follower.member(request.agent, name))
            await follower.write(request.agent, partial(self._leaving, request, name))
        return Expelled(subscriptions=names)

    def _expulsion(self, request: AdmitRequest, group: Group) -> SubscriptionChange:
        if self._follower.state.groups.get(request.group) is not group:
            raise NotFound(f"the group {request.group!r} ended meanwhile; see `sembus groups`")
        return SubscriptionChange.checked(expel=dict(request))

    def _leaving(self, request: AdmitRequest, name: str) -> SubscriptionChange | None:
        """The member as it is declared now, without the group. None if it has ended or left meanwhile."""
        member = self._follower.state.members.get((request.agent, name))
        if member is None or member.spec.group != request.group:
            return None
        return SubscriptionChange.checked(subscribe=member.spec.model_dump() | {"group": None})

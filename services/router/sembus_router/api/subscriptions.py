"""Requests that declare, list and end subscriptions."""

from sembus_core.errors import Forbidden, NotFound
from sembus_core.nats import Connection
from sembus_core.protocol.base import Empty
from sembus_core.protocol.changes import SubscriptionChange
from sembus_core.protocol.subscriptions import (
    ListSubscriptions,
    Named,
    SubscriptionInfo,
    SubscriptionList,
    SubscriptionSpec,
)
from sembus_core.protocol.teaching import AdmitRequest
from sembus_router.pipeline.outbox import Outbox
from sembus_router.subscriptions.consumers import Consumers
from sembus_router.subscriptions.follower import SubscriptionFollower
from sembus_router.subscriptions.state import Subscription


def info_of(member: Subscription, pending: int | None = None) -> SubscriptionInfo:
    taught = len({teaching.text for teaching in member.teachings})
    return SubscriptionInfo(
        agent=member.agent, name=member.spec.name, spec=member.spec, taught=taught, pending=pending
    )


class SubscriptionApi:
    def __init__(self, connection: Connection, follower: SubscriptionFollower, outbox: Outbox) -> None:
        self._settings = connection.settings
        self._consumers = Consumers(connection)
        self._follower = follower
        self._outbox = outbox

    async def subscribe(self, spec: SubscriptionSpec, agent: str) -> SubscriptionInfo:
        follower = self._follower
        await follower.catch_up()
        self._check_admitted(agent, spec)
        # The consumer comes first, so that no delivery is ever made without one.
        await self._consumers.ensure(*self._outbox.address(agent, spec.name), spec)
        known = follower.state.members.get((agent, spec.name))
        if known is None or known.spec.encode() != spec.encode():
            await follower.change(agent, SubscriptionChange.checked(subscribe=spec.model_dump()))
            self._check_admitted(agent, spec)
        return info_of(follower.member(agent, spec.name))

    async def unsubscribe(self, request: Named, agent: str) -> Empty:
        await self._follower.catch_up()
        self._follower.member(agent, request.name)
        await self._consumers.delete(self._outbox.address(agent, request.name)[0], request.name)
        await self._follower.change(agent, SubscriptionChange(unsubscribe=request.name))
        return Empty()

    async def subscriptions(self, request: ListSubscriptions, agent: str) -> SubscriptionList:
        await self._follower.catch_up()
        if request.all_agents and not self._settings.is_operator(agent):
            raise Forbidden("only an operator lists other agents' subscriptions; see `sembus auth`")
        if request.name:
            members = [self._follower.member(agent, request.name)]
        else:
            members = [
                m for m in self._follower.state.members.values() if request.all_agents or m.agent == agent
            ]
        found = []
        for member in sorted(members, key=lambda member: member.key):
            stream, _ = self._outbox.address(*member.key)
            found.append(info_of(member, await self._consumers.pending(stream, member.spec.name)))
        return SubscriptionList(subscriptions=found)

    async def admit(self, request: AdmitRequest, agent: str) -> Empty:
        await self._follower.catch_up()
        group = self._follower.state.groups.get(request.group)
        if group is None:
            raise NotFound(
                f"there is no group {request.group!r}; subscribe its first member, then admit others"
            )
        if agent != group.creator and not self._settings.is_operator(agent):
            raise Forbidden(f"only {group.creator}, who made the group, or an operator admits to it")
        if request.agent not in group.admitted:
            await self._follower.change(agent, SubscriptionChange.checked(admit=dict(request)))
        return Empty()

    def _check_admitted(self, agent: str, spec: SubscriptionSpec) -> None:
        state = self._follower.state
        if spec.group and not state.may_join(agent, spec.group):
            raise Forbidden(
                f"the group {spec.group!r} is {state.groups[spec.group].creator}'s; "
                f"have that agent run `sembus admit {spec.group} {agent}`, or choose another name"
            )

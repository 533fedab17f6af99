"""Requests that declare, list and end subscriptions."""

from sembus_core.errors import Forbidden, NotFound
from sembus_core.nats import Link
from sembus_core.protocol.base import Empty
from sembus_core.protocol.changes import Change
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
from sembus_router.subscriptions.follower import Roster
from sembus_router.subscriptions.state import Member


def info_of(member: Member, pending: int | None = None) -> SubscriptionInfo:
    taught = len({teaching.text for teaching in member.teachings})
    return SubscriptionInfo(
        agent=member.agent, name=member.spec.name, spec=member.spec, taught=taught, pending=pending
    )


class Managing:
    def __init__(self, link: Link, roster: Roster, outbox: Outbox) -> None:
        self._settings = link.settings
        self._consumers = Consumers(link)
        self._roster = roster
        self._outbox = outbox

    async def subscribe(self, spec: SubscriptionSpec, agent: str) -> SubscriptionInfo:
        roster = self._roster
        await roster.catch_up()
        self._check_admitted(agent, spec)
        # The consumer comes first, so that no delivery is ever made without one.
        await self._consumers.ensure(*self._outbox.address(agent, spec.name), spec)
        known = roster.registry.members.get((agent, spec.name))
        if known is None or known.spec.encode() != spec.encode():
            await roster.change(agent, Change(subscribe=spec))
            self._check_admitted(agent, spec)
        return info_of(roster.member(agent, spec.name))

    async def unsubscribe(self, request: Named, agent: str) -> Empty:
        await self._roster.catch_up()
        self._roster.member(agent, request.name)
        await self._consumers.delete(self._outbox.address(agent, request.name)[0], request.name)
        await self._roster.change(agent, Change(unsubscribe=request.name))
        return Empty()

    async def subscriptions(self, request: ListSubscriptions, agent: str) -> SubscriptionList:
        await self._roster.catch_up()
        if request.all_agents and not self._settings.is_operator(agent):
            raise Forbidden("only an operator lists other agents' subscriptions; see `sembus auth`")
        if request.name:
            members = [self._roster.member(agent, request.name)]
        else:
            members = [
                m for m in self._roster.registry.members.values() if request.all_agents or m.agent == agent
            ]
        found = []
        for member in sorted(members, key=lambda member: member.key):
            stream, _ = self._outbox.address(*member.key)
            found.append(info_of(member, await self._consumers.pending(stream, member.spec.name)))
        return SubscriptionList(subscriptions=found)

    async def admit(self, request: AdmitRequest, agent: str) -> Empty:
        await self._roster.catch_up()
        group = self._roster.registry.groups.get(request.group)
        if group is None:
            raise NotFound(
                f"there is no group {request.group!r}; subscribe its first member, then admit others"
            )
        if agent != group.creator and not self._settings.is_operator(agent):
            raise Forbidden(f"only {group.creator}, who made the group, or an operator admits to it")
        if request.agent not in group.admitted:
            await self._roster.change(agent, Change(admit=request))
        return Empty()

    def _check_admitted(self, agent: str, spec: SubscriptionSpec) -> None:
        registry = self._roster.registry
        if spec.group and not registry.may_join(agent, spec.group):
            raise Forbidden(
                f"the group {spec.group!r} is {registry.groups[spec.group].creator}'s; "
                f"have that agent run `sembus admit {spec.group} {agent}`, or choose another name"
            )

"""Requests that declare, change, list and end subscriptions."""

import asyncio
from typing import Any
from weakref import WeakValueDictionary

from sembus_core.errors import Forbidden, InvalidInput, NotFound
from sembus_core.protocol.base import Empty
from sembus_core.protocol.changes import SubscriptionChange
from sembus_core.protocol.subscriptions import (
    ListSubscriptions,
    Named,
    SubscriptionInfo,
    SubscriptionList,
    SubscriptionSpec,
    UpdateRequest,
)
from sembus_core.protocol.teaching import AdmitRequest
from sembus_core.settings import OPERATOR_REMEDY
from sembus_router.api.access import owner_for
from sembus_router.parts import Pipeline
from sembus_router.subscriptions.state import Key, Subscription

# What a subscription would miss if it were declared again without it.
_CONDITIONS = (
    *("type", "from_agents", "tags", "where", "semantic_match", "semantic_exclude", "semantic_threshold"),
    *("examples", "counter_examples", "examples_field", "group", "join", "batch", "deadline", "escalate_to"),
)
_CHANGES = "change another agent's subscription"
_AT_ONCE = 32
_UNUSED_SECONDS = 600


def info_of(subscription: Subscription, **more: Any) -> SubscriptionInfo:
    return SubscriptionInfo(
        agent=subscription.agent,
        name=subscription.spec.name,
        spec=subscription.spec,
        taught=len({teaching.text for teaching in subscription.teachings}),
        paused=subscription.paused,
        **more,
    )


class SubscriptionApi:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._settings = pipeline.connection.settings
        self._consumers = pipeline.consumers
        self._follower = pipeline.follower
        self._state = pipeline.state
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def subscribe(self, spec: SubscriptionSpec, agent: str) -> SubscriptionInfo:
        async with self._turn((agent, spec.name)):
            await self._follower.catch_up()
            return await self._declare(agent, spec)

    async def update(self, request: UpdateRequest, caller: str) -> SubscriptionInfo:
        agent = owner_for(self._settings, caller, request.owner, _CHANGES)
        async with self._turn((agent, request.name)):
            await self._follower.catch_up()
            fields = self._follower.member(agent, request.name).spec.model_dump() | request.changes
            given = {name: value for name, value in fields.items() if value is not None}
            return await self._declare(agent, SubscriptionSpec.checked(**given))

    async def pause(self, request: Named, caller: str) -> SubscriptionInfo:
        paused = await self._set_paused(request, caller, SubscriptionChange(pause=request.name))
        await self._consumers.outlast_pulls(paused.key)
        return info_of(paused)

    async def hold(self, subscription: Subscription) -> None:
        await self.pause(Named(name=subscription.spec.name), subscription.agent)

    async def resume(self, request: Named, caller: str) -> SubscriptionInfo:
        return info_of(await self._set_paused(request, caller, SubscriptionChange(resume=request.name)))

    async def unsubscribe(self, request: Named, caller: str) -> Empty:
        agent = owner_for(self._settings, caller, request.owner, _CHANGES)
        await self._follower.catch_up()
        await self.end(self._follower.member(agent, request.name))
        return Empty()

    async def end(self, subscription: Subscription) -> None:
        async with self._turn(subscription.key):
            # The record comes first, so that a subscription is never left without its consumer.
            await self._follower.change(
                subscription.agent, SubscriptionChange(unsubscribe=subscription.spec.name)
            )
            await self._consumers.delete(subscription.key)
            await self._delete_if_unused(self._stream_of(subscription.key), subscription.id)

    async def delete_unused_streams(self) -> None:
        """Those that were kept for a worker's late answer, or that an earlier release left."""
        connection = self._pipeline.connection
        while True:
            await asyncio.sleep(_UNUSED_SECONDS)
            names = await connection.jetstream.stream_names(f"{connection.subjects.namespace}.delivery.>")
            for stream in set(names) - set(map(self._stream_of, self._state.members)):
                async with self._locks.setdefault(stream, asyncio.Lock()):
                    await self._delete_if_unused(stream, 0)

    async def subscriptions(self, request: ListSubscriptions, caller: str) -> SubscriptionList:
        action = "list other agents' subscriptions"
        agent = owner_for(self._settings, caller, request.owner, action)
        if request.all_agents:
            self._settings.require_operator(caller, action)
        await self._follower.catch_up()
        if request.name:
            found = [self._follower.member(agent, request.name)]
        else:
            found = [
                each for each in self._state.members.values() if request.all_agents or each.agent == agent
            ]
        found.sort(key=lambda each: each.key)
        listed: list[SubscriptionInfo] = []
        for start in range(0, len(found), _AT_ONCE):
            listed += await asyncio.gather(
                *(self._describe(e, request.counts) for e in found[start:][:_AT_ONCE])
            )
        return SubscriptionList(subscriptions=listed)

    async def admit(self, request: AdmitRequest, agent: str) -> Empty:
        await self._follower.catch_up()
        group = self._state.groups.get(request.group)
        if group is None:
            raise NotFound(
                f"there is no group {request.group!r}; subscribe its first member, then admit others"
            )
        if agent != group.creator and not self._settings.is_operator(agent):
            raise Forbidden(
                f"only {group.creator}, who made the group, or an operator admits to it; {OPERATOR_REMEDY}"
            )
        if request.agent not in group.admitted:
            await self._follower.change(agent, SubscriptionChange.checked(admit=dict(request)))
        return Empty()

    def _turn(self, key: Key) -> asyncio.Lock:
        """One change at a time for each stream, because its last subscription takes it along."""
        return self._locks.setdefault(self._stream_of(key), asyncio.Lock())

    def _stream_of(self, key: Key) -> str:
        return self._consumers.address(key)[0].name

    async def _delete_if_unused(self, stream: str, after: int) -> None:
        await self._consumers.delete_if_unused(stream)
        await self._follower.catch_up()  # another router may have declared one in that stream meanwhile
        for each in list(self._state.members.values()):
            if each.id > after and self._stream_of(each.key) == stream:
                await self._ensure(each)

    async def _declare(self, agent: str, spec: SubscriptionSpec) -> SubscriptionInfo:
        self._check_admitted(agent, spec)
        known = self._state.members.get((agent, spec.name))
        changed = known is None or known.spec.encode() != spec.encode()
        if changed:
            self._check_consistent(Subscription(agent, spec, 0))
        # The consumer comes first, so that no delivery is ever made without one.
        await self._consumers.ensure((agent, spec.name), spec.ack_wait, bool(known and known.paused))
        if changed:
            await self._follower.change(agent, SubscriptionChange.checked(subscribe=spec.model_dump()))
            self._check_admitted(agent, spec)
        declared = self._follower.member(agent, spec.name)
        if known is None:
            await self._ensure(declared)  # another router may have deleted the stream as empty
            return info_of(declared)
        gone = {
            name for name in _CONDITIONS if getattr(known.spec, name) and getattr(spec, name) in (None, [])
        }
        return info_of(declared, dropped=known.spec.model_dump(mode="json", include=gone))

    async def _set_paused(self, request: Named, caller: str, change: SubscriptionChange) -> Subscription:
        agent = owner_for(self._settings, caller, request.owner, _CHANGES)
        async with self._turn((agent, request.name)):
            await self._follower.catch_up()
            if self._follower.member(agent, request.name).paused != bool(change.pause):
                await self._follower.change(agent, change)
            await self._ensure(subscription := self._follower.member(agent, request.name))
            return subscription

    async def _ensure(self, subscription: Subscription) -> None:
        await self._consumers.ensure(subscription.key, subscription.spec.ack_wait, subscription.paused)

    async def _describe(self, subscription: Subscription, counts: bool) -> SubscriptionInfo:
        more: dict[str, Any] = {}
        if (
            group := self._state.groups.get(subscription.spec.group or "")
        ) and group.creator == subscription.agent:
            more["admitted"] = sorted(group.admitted - {group.creator})
        if counts and subscription.collects:
            more["open"] = (await self._pipeline.collectors.view(subscription, fresh=True)).fold.state.open
        if counts:
            more["pending"] = await self._consumers.pending(subscription.key)
        return info_of(subscription, **more)

    def _check_admitted(self, agent: str, spec: SubscriptionSpec) -> None:
        if spec.group and not self._state.may_join(agent, spec.group):
            raise Forbidden(
                f"the group {spec.group!r} is {self._state.groups[spec.group].creator}'s; "
                f"have that agent run `sembus admit {spec.group} {agent}`, or choose another name"
            )

    def _check_consistent(self, draft: Subscription) -> None:
        spec = draft.spec
        for rival in self._follower.rivals(draft) if spec.examples_field else ():
            if rival.spec.examples_field not in (None, spec.examples_field):
                raise InvalidInput(
                    f"a group reads one field, and {rival.spec.name} has the examples_field "
                    f"{rival.spec.examples_field!r}; give the same, or clear that one first"
                )
        if (spec.deadline or 0) > (max_age := self._settings.delivery_max_age):
            raise InvalidInput(
                f"deliveries expire after {max_age:g} s, before that deadline; shorten it, "
                "or raise SEMBUS_DELIVERY_MAX_AGE"
            )
        chain, target = [draft.key], draft.escalates_to
        if target and target != draft.key and target not in self._state.members:
            raise NotFound(f"there is no subscription {spec.escalate_to!r} to escalate to; declare it first")
        while target and target not in chain:
            chain.append(target)
            target = known.escalates_to if (known := self._state.members.get(target)) else None
        if target:
            circle = " to ".join(name for _, name in [*chain, target])
            raise InvalidInput(f"escalation would go in a circle, from {circle}; end it somewhere")

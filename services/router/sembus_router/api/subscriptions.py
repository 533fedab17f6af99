"""Requests that declare, change, list and end subscriptions."""

import asyncio
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

from sembus_core.errors import Conflict, Forbidden, InvalidInput, NotFound, Unavailable
from sembus_core.log.conditional import require_revision
from sembus_core.protocol.base import Empty
from sembus_core.protocol.changes import TOPIC, SubscriptionChange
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
    *("examples_field", "group", "join", "batch", "deadline", "escalate_to"),
)
_CHANGE_ANOTHERS = "change another agent's subscription"
_DESCRIBED_AT_ONCE = 32
_UNUSED_SECONDS = 600

Decision = Callable[[], SubscriptionChange | None]


def info_of(subscription: Subscription, **more: Any) -> SubscriptionInfo:
    return SubscriptionInfo(
        agent=subscription.agent,
        name=subscription.spec.name,
        spec=subscription.spec,
        revision=subscription.revision,
        taught=len({teaching.text for teaching in subscription.teachings}),
        paused=subscription.paused,
        **more,
    )


def _dropped(old: SubscriptionSpec, new: SubscriptionSpec) -> dict[str, Any]:
    gone = {name for name in _CONDITIONS if getattr(old, name) and getattr(new, name) is None}
    return old.model_dump(mode="json", include=gone)


def _settings_of(subscription: Subscription | None) -> tuple[int, bool] | None:
    """All that its consumer depends on."""
    return (subscription.revision, subscription.paused) if subscription else None


class SubscriptionApi:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._settings = pipeline.connection.settings
        self._consumers = pipeline.consumers
        self._follower = pipeline.follower
        self._state = pipeline.state
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def subscribe(self, request: SubscriptionSpec, agent: str) -> SubscriptionInfo:
        key = agent, request.name
        replaced: Subscription | None = None

        def decide() -> SubscriptionChange | None:
            nonlocal replaced
            replaced = self._state.members.get(key)
            require_revision(repr(request.name), replaced.revision if replaced else 0, request.if_revision)
            return self._declaration(agent, request.in_place_of(replaced.spec if replaced else None))

        async with self._turn(key):
            await self._follower.catch_up()
            if key not in self._state.members:
                decide()  # so that a refusal makes no consumer
                # The consumer comes first, so that no delivery is ever made without one.
                await self._ensure(Subscription(agent, request, 0))
            await self._change(key, decide)
        declared = self._follower.member(*key)
        return info_of(declared, dropped=_dropped(replaced.spec, declared.spec) if replaced else {})

    async def update(self, request: UpdateRequest, caller: str) -> SubscriptionInfo:
        agent = owner_for(self._settings, caller, request.owner, _CHANGE_ANOTHERS)
        key = agent, request.name

        def decide() -> SubscriptionChange | None:
            known = self._follower.member(*key)
            require_revision(repr(request.name), known.revision, request.if_revision)
            fields = known.spec.model_dump() | request.changes
            given = {name: value for name, value in fields.items() if value is not None}
            return self._declaration(agent, SubscriptionSpec.checked(**given).in_place_of(None))

        async with self._turn(key):
            await self._change(key, decide)
        return info_of(self._follower.member(*key))

    async def pause(self, request: Named, caller: str) -> SubscriptionInfo:
        paused = await self._set_paused(request, caller, SubscriptionChange(pause=request.name))
        return info_of(paused)

    async def hold(self, subscription: Subscription) -> None:
        await self.pause(Named(name=subscription.spec.name), subscription.agent)

    async def resume(self, request: Named, caller: str) -> SubscriptionInfo:
        return info_of(await self._set_paused(request, caller, SubscriptionChange(resume=request.name)))

    async def end(self, subscription: Subscription) -> None:
        key = subscription.key

        def decide() -> SubscriptionChange | None:
            # One of that name that was declared since is another subscription.
            exists = subscription.id in self._state.by_id
            return SubscriptionChange(unsubscribe=subscription.spec.name) if exists else None

        async with self._turn(key):
            # The record comes first, so that a subscription is never left without its consumer.
            await self._change(key, decide)
            await self._delete_if_unused(self._stream_of(key), subscription.id)

    async def delete_unused_streams(self) -> None:
        """The streams that were kept for a worker's late answer, or that an earlier release left."""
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
        for start in range(0, len(found), _DESCRIBED_AT_ONCE):
            batch = found[start : start + _DESCRIBED_AT_ONCE]
            listed += await asyncio.gather(*(self._describe(each, request.counts) for each in batch))
        return SubscriptionList(subscriptions=listed)

    async def admit(self, request: AdmitRequest, agent: str) -> Empty:
        def decide() -> SubscriptionChange | None:
            group = self._state.groups.get(request.group)
            if group is None:
                raise NotFound(
                    f"there is no group {request.group!r}; subscribe its first member, then admit others"
                )
            if agent != group.creator and not self._settings.is_operator(agent):
                raise Forbidden(
                    f"only {group.creator}, who made the group, or an operator admits to it; "
                    f"{OPERATOR_REMEDY}"
                )
            if request.agent in group.admitted:
                return None
            return SubscriptionChange.checked(admit=dict(request))

        await self._write(agent, decide)
        return Empty()

    async def _write(self, agent: str, decide: Decision) -> None:
        await self._pipeline.log.conditional.event(TOPIC, agent, decide, follower=self._follower.position)

    async def _change(self, key: Key, decide: Decision) -> None:
        """Write a change to one subscription, and make its consumer agree with the log."""
        agent, _ = key
        try:
            await self._write(agent, decide)
        except (Conflict, Forbidden, InvalidInput):
            if key not in self._state.members:  # a new one's consumer is made before its record
                await self._follow_with_consumer(key)
            raise
        await self._follow_with_consumer(key)

    async def _follow_with_consumer(self, key: Key) -> None:
        """Another router may change it meanwhile, so whoever touches the consumer last looks again."""
        while True:
            subscription = self._state.members.get(key)
            try:
                if subscription:
                    await self._ensure(subscription)
                else:
                    await self._consumers.delete(key)
            except (NotFound, Unavailable):  # as when the other router deletes the consumer or its stream
                if await self._is_still(key, subscription):
                    raise
            else:
                if await self._is_still(key, subscription):
                    return

    async def _is_still(self, key: Key, subscription: Subscription | None) -> bool:
        await self._follower.catch_up()
        return _settings_of(self._state.members.get(key)) == _settings_of(subscription)

    def _turn(self, key: Key) -> asyncio.Lock:
        """One change at a time for each stream, because its last subscription takes it along."""
        return self._locks.setdefault(self._stream_of(key), asyncio.Lock())

    def _stream_of(self, key: Key) -> str:
        stream, _ = self._consumers.address(key)
        return stream.name

    async def _delete_if_unused(self, stream: str, after: int) -> None:
        await self._consumers.delete_if_unused(stream)
        await self._follower.catch_up()  # another router may have declared one in that stream meanwhile
        for each in list(self._state.members.values()):
            if each.id > after and self._stream_of(each.key) == stream:
                await self._ensure(each)

    def _declaration(self, agent: str, spec: SubscriptionSpec) -> SubscriptionChange | None:
        """None if it is declared so already."""
        self._check_admitted(agent, spec)
        known = self._state.members.get((agent, spec.name))
        if known and known.spec.encode() == spec.encode():
            return None
        self._check_consistent(Subscription(agent, spec, 0))
        return SubscriptionChange.checked(subscribe=spec.model_dump())

    async def _set_paused(self, request: Named, caller: str, change: SubscriptionChange) -> Subscription:
        agent = owner_for(self._settings, caller, request.owner, _CHANGE_ANOTHERS)
        key = agent, request.name

        def decide() -> SubscriptionChange | None:
            return None if self._follower.member(*key).paused == bool(change.pause) else change

        async with self._turn(key):
            await self._change(key, decide)
        return self._follower.member(*key)

    async def _ensure(self, subscription: Subscription) -> None:
        await self._consumers.ensure(subscription.key, subscription.spec, subscription.paused)

    async def _describe(self, subscription: Subscription, counts: bool) -> SubscriptionInfo:
        more: dict[str, Any] = {}
        group = self._state.groups.get(subscription.spec.group or "")
        if group and group.creator == subscription.agent:
            more["admitted"] = sorted(group.admitted - {group.creator})
        if counts and subscription.collects:
            more["open"] = (await self._pipeline.collectors.open_in(subscription)).open
        if counts:
            held = await self._pipeline.gates.held_count(subscription)
            more["pending"] = await self._consumers.pending(subscription.key) + held
        return info_of(subscription, **more)

    def _check_admitted(self, agent: str, spec: SubscriptionSpec) -> None:
        if spec.group and not self._state.may_join(agent, spec.group):
            raise Forbidden(
                f"the group {spec.group!r} is {self._state.groups[spec.group].creator}'s; "
                f"have that agent run `sembus admit {spec.group} {agent}`, or choose another name"
            )

    def _check_consistent(self, draft: Subscription) -> None:
        spec = draft.spec
        rivals = self._follower.rivals(draft) if spec.examples_field else ()
        for rival in rivals:
            if rival.spec.examples_field not in (None, spec.examples_field):
                raise InvalidInput(
                    f"a group reads one field, and {rival.spec.name} has the examples_field "
                    f"{rival.spec.examples_field!r}; give the same, or clear that one first"
                )
        max_age = self._settings.delivery_max_age
        if max_age and (spec.deadline or 0) > max_age:
            raise InvalidInput(
                f"deliveries expire after {max_age:g} s, before that deadline; shorten it, "
                "or raise SEMBUS_DELIVERY_MAX_AGE"
            )
        self._check_escalation(draft)

    def _check_escalation(self, draft: Subscription) -> None:
        chain = [draft.key]
        target = draft.escalates_to
        if target and target != draft.key and target not in self._state.members:
            raise NotFound(
                f"there is no subscription {draft.spec.escalate_to!r} to escalate to; declare it first"
            )
        while target and target not in chain:
            chain.append(target)
            known = self._state.members.get(target)
            target = known.escalates_to if known else None
        if target:
            circle = " to ".join(name for _, name in [*chain, target])
            raise InvalidInput(f"escalation would go in a circle, from {circle}; end it somewhere")

"""Ending a subscription without stranding its work: that goes to another subscription, or to `dead`."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import structlog

from sembus_core.errors import Forbidden, InvalidInput, StoreFull
from sembus_core.protocol.deliveries import JoinedRecord
from sembus_core.protocol.subscriptions import Unsubscribed, UnsubscribeRequest
from sembus_core.settings import OPERATOR_REMEDY
from sembus_router.api.access import owner_for
from sembus_router.coordination.results import joined_id
from sembus_router.delivery.handover import Leaving
from sembus_router.delivery.outbox import record_of
from sembus_router.parts import Pipeline
from sembus_router.subscriptions.state import Subscription

_ROUTING_SECONDS = 2.0  # what is routed later still goes to `dead`
_WHY = "its subscription ended"

logger = structlog.get_logger()


class EndingApi:
    def __init__(self, pipeline: Pipeline, end: Callable[[Subscription], Awaitable[None]]) -> None:
        self._pipeline = pipeline
        self._follower = pipeline.follower
        self._end = end

    async def unsubscribe(self, request: UnsubscribeRequest, caller: str) -> Unsubscribed:
        pipeline = self._pipeline
        action = "change another agent's subscription"
        agent = owner_for(pipeline.connection.settings, caller, request.owner, action)
        await self._follower.catch_up()
        subscription = self._follower.member(agent, request.name)
        target = self._target(subscription, request.move_to, caller) if request.move_to else None
        position = pipeline.log.position
        for type in subscription.spec.type or ():
            await pipeline.progress.reach(type, position, _ROUTING_SECONDS)
        left = _Left(pipeline, subscription, target)
        try:
            await left.move_all()
        except StoreFull:
            if target:
                raise
            # Ending a subscription is a way to make room, so it has to work without any.
            logger.warning("deliveries_discarded", agent=agent, name=request.name, reason="the store is full")
        await self._end(subscription)
        return Unsubscribed(moved=left.moved, dead=left.dead)

    def _target(self, source: Subscription, address: str, caller: str) -> Subscription:
        owner, _, name = address.rpartition("/")
        mates = {each.key: each for each in self._follower.rivals(source)}
        key = owner or source.agent, name
        if not owner and key not in self._pipeline.state.members:
            key = next((each for each in mates if each[1] == name), key)
        may_choose = key[0] == source.agent or key in mates
        if not (may_choose or self._pipeline.connection.settings.is_operator(caller)):
            raise Forbidden(f"only an operator moves work outside its agent and its group; {OPERATOR_REMEDY}")
        target = self._follower.member(*key)
        if target.id == source.id:
            raise InvalidInput("`move_to` names the subscription that ends; name another")
        if target.spec.type and not set(source.spec.type or ["*"]) <= set(target.spec.type):
            raise InvalidInput(
                f"{name} does not take every type of {source.spec.name}; add them with `update`"
            )
        return target


class _Left:
    """What a subscription has not finished. Its copies stay until the next sweep."""

    def __init__(self, pipeline: Pipeline, source: Subscription, target: Subscription | None) -> None:
        self.moved = 0
        self.dead = 0
        self._pipeline = pipeline
        self._source = source
        self._target = target
        self._seen: set[str] = set()

    async def move_all(self) -> None:
        """Again and again while more comes, since it takes deliveries until its end is recorded."""
        consumers = self._pipeline.consumers
        source = self._source
        with suppress(StoreFull):
            await consumers.adjust(source.key, source.spec, paused=True)
        try:
            for _ in range(3):
                if not await self._move_once():
                    break
        except BaseException:
            await consumers.adjust(source.key, source.spec, source.paused)
            raise

    async def _move_once(self) -> bool:
        pipeline = self._pipeline
        source = self._source
        before = len(self._seen)
        async for copies in pipeline.outcomes.copies(source, headers_only=False):
            await self._move(
                [Leaving(record_of(each.message.body), each.message.sequence) for each in copies]
            )
        async for messages in pipeline.gates.held(source, headers_only=False):
            await self._move([Leaving(record_of(each.body), 0) for each in messages])
        if source.collects:
            waiting = [each.revision for each in (await pipeline.collectors.open_in(source)).members.values()]
            name = source.spec.name
            records = [
                JoinedRecord(members=[each], id=joined_id(each, source.id), subscription=name, partial=True)
                for each in waiting
            ]
            await self._move([Leaving(record, 0) for record in records])
        return len(self._seen) > before

    async def _move(self, leaving: list[Leaving]) -> None:
        new = [each for each in leaving if each.record.id not in self._seen]
        to = self._target.key if self._target else None
        moved = await self._pipeline.handover.pass_on(self._source, new, to, _WHY, "handover")
        self._seen.update(each.record.id for each in new)
        self.moved += sum(moved)
        self.dead += len(moved) - sum(moved)

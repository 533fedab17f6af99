"""Deliveries that stay unfinished for too long: past their deadline, or past the age at which all expire."""

import asyncio
import time
from typing import NamedTuple

import structlog
from prometheus_client import Counter

from sembus_core.nats import Connection
from sembus_core.nats.streams import nanoseconds
from sembus_core.protocol.durations import spelt
from sembus_router.delivery.gates import Gates
from sembus_router.delivery.life import UNFINISHED
from sembus_router.delivery.lives import Lives
from sembus_router.delivery.outbox import since_ns
from sembus_router.delivery.outcomes import Outcomes
from sembus_router.subscriptions.follower import SubscriptionFollower
from sembus_router.subscriptions.state import Subscription

_SHORTEST_PAUSE_SECONDS = 0.1
_LOOKING_SHARE = 0.1  # of the time, at most, for one subscription
_SUBSCRIPTIONS_AT_ONCE = 4
_COPIES_AT_ONCE = 32
_OVERDUE = Counter("sembus_overdue_deliveries", "Deliveries that were unfinished for too long", ["outcome"])
_BY_OUTCOME = {name: _OVERDUE.labels(name) for name in ("rerouted", "dead", "expired")}

logger = structlog.get_logger()


class Place(NamedTuple):
    """Where an unfinished delivery is stored."""

    since_ns: int
    sequence: int
    is_held: bool


class Deadlines:
    """It stores nothing of its own: each copy says since when its delivery has been unfinished."""

    def __init__(
        self,
        connection: Connection,
        follower: SubscriptionFollower,
        outcomes: Outcomes,
        gates: Gates,
        lives: Lives,
    ) -> None:
        self._follower = follower
        self._state = follower.state
        self._outcomes = outcomes
        self._gates = gates
        self._lives = lives
        self._max_age = connection.settings.delivery_max_age
        self._turns = asyncio.Semaphore(_SUBSCRIPTIONS_AT_ONCE)

    async def run(self) -> None:
        watched: dict[tuple[int, float], asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                version = self._state.version
                allowed = {id: each.spec.deadline or self._max_age for id, each in self._state.by_id.items()}
                wanted = {(id, seconds) for id, seconds in allowed.items() if seconds}
                for key in watched.keys() - wanted:
                    watched.pop(key).cancel()
                for key in wanted - watched.keys():
                    watched[key] = tasks.create_task(self._watch(*key))
                await self._follower.changed(version)

    async def _watch(self, id: int, allowed: float) -> None:
        while id in self._state.by_id:
            subscription = self._state.by_id[id]
            async with self._turns:
                started_ns = time.time_ns()
                places = await self._unfinished(subscription)
                looking = (time.time_ns() - started_ns) / 1e9
                limit_ns = time.time_ns() - nanoseconds(allowed)
                overdue = [each for each in places if each.since_ns <= limit_ns]
                for start in range(0, len(overdue), _COPIES_AT_ONCE):
                    part = overdue[start : start + _COPIES_AT_ONCE]
                    await asyncio.gather(*(self._end(subscription, each, allowed) for each in part))
            if overdue and not subscription.spec.deadline:
                agent, name = subscription.key
                logger.warning("deliveries_expired", agent=agent, name=name, count=len(overdue))
            oldest_ns = min(
                (each.since_ns for each in places if each.since_ns > limit_ns), default=started_ns
            )
            wait = allowed - (time.time_ns() - oldest_ns) / 1e9
            await asyncio.sleep(max(wait, _SHORTEST_PAUSE_SECONDS, min(looking / _LOOKING_SHARE, allowed)))

    async def _unfinished(self, subscription: Subscription) -> list[Place]:
        """The held ones are read first: one that is released meanwhile is then among the others."""
        held = self._gates.held(subscription)
        places = [Place(since_ns(each), each.sequence, is_held=True) async for page in held for each in page]
        async for copies in self._outcomes.copies(subscription):
            certain = [each.message for each in copies if not each.is_in_doubt]
            places += [Place(since_ns(each), each.sequence, is_held=False) for each in certain]
        return sorted(places)

    async def _end(self, subscription: Subscription, place: Place, allowed: float) -> None:
        async with self._lives.copy(subscription, place.sequence, place.is_held) as copy:
            if copy is None or copy.life.state not in UNFINISHED:
                return
            if subscription.spec.deadline:
                outcome = await self._lives.escalate(copy)
                _BY_OUTCOME[outcome].inc()
            else:
                await self._lives.end(copy, "expire", f"nobody handled it within {spelt(allowed)}")
                _BY_OUTCOME["expired"].inc()

"""The metrics of each subscription's backlog. The dispatcher works them out when they are scraped."""

import asyncio
import time
from collections import Counter

from prometheus_client import Gauge

from sembus_core.nats import MESSAGE_ID, StreamReader
from sembus_router.delivery.outbox import since_ns
from sembus_router.parts import Pipeline
from sembus_router.subscriptions.state import Subscription

_LABELS = ["agent", "subscription"]
_WAITING = Gauge("sembus_subscription_waiting", "Deliveries that no worker has taken", _LABELS)
_WORKING = Gauge("sembus_subscription_working", "Deliveries that were taken, and are unfinished", _LABELS)
_DEAD = Gauge("sembus_subscription_dead", "Its entries in the dead queue", _LABELS)
_OLDEST = Gauge("sembus_subscription_oldest_seconds", "The age of its oldest unfinished delivery", _LABELS)
_GAUGES = (_WAITING, _WORKING, _DEAD, _OLDEST)

_AT_ONCE = 32
_MEASURING_SHARE = 0.05  # of the time, at most, however often it is scraped


class BacklogMetrics:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._fresh_until = 0.0
        self._lock = asyncio.Lock()
        self._dead: Counter[int] = Counter()  # by subscription
        self._dead_as_of: object = None

    async def refresh(self) -> None:
        async with self._lock:
            started = time.monotonic()
            if started < self._fresh_until:
                return
            is_dispatcher = self._pipeline.gates.is_open
            subscriptions = list(self._pipeline.state.by_id.values()) if is_dispatcher else []
            if subscriptions:
                await self._count_dead()
            figures: list[tuple[float, ...]] = []
            for start in range(0, len(subscriptions), _AT_ONCE):
                figures += await asyncio.gather(
                    *map(self._figures_of, subscriptions[start : start + _AT_ONCE])
                )
            for place, gauge in enumerate(_GAUGES):
                gauge.clear()
                for subscription, own in zip(subscriptions, figures, strict=True):
                    gauge.labels(*subscription.key).set(own[place])
            self._fresh_until = started + (time.monotonic() - started) / _MEASURING_SHARE

    async def _figures_of(self, subscription: Subscription) -> tuple[float, ...]:
        pipeline = self._pipeline
        view = await pipeline.consumers.view(subscription.key)
        held = await pipeline.gates.held_count(subscription)
        oldest = None
        if view.waiting or view.working:
            stream, subject = pipeline.consumers.address(subscription.key)
            oldest = await pipeline.connection.jetstream.next(stream, view.floor, subject)
        elif held:
            oldest = await pipeline.gates.oldest(subscription)
        age = (time.time_ns() - since_ns(oldest)) / 1e9 if oldest else 0
        return view.waiting + held, view.working, self._dead[subscription.id], age

    async def _count_dead(self) -> None:
        """The third part of a dead entry's id is its subscription's, so headers are enough."""
        connection = self._pipeline.connection
        stream = connection.streams.queues
        subject = connection.subjects.queue("dead", ">")
        info = await connection.jetstream.request(f"STREAM.INFO.{stream.name}", {"subjects_filter": subject})
        last = await connection.jetstream.last(stream, subject)
        standing = info["state"].get("subjects"), last and last.sequence
        if standing != self._dead_as_of:
            async with StreamReader(connection, stream, subject=subject, headers_only=True) as reader:
                ids = [each.headers[MESSAGE_ID] async for page in reader.drain() for each in page]
            self._dead = Counter(int(each.split("-")[2]) for each in ids)
            self._dead_as_of = standing

"""Finding out what became of deliveries."""

import asyncio
import math
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from contextlib import aclosing
from typing import NamedTuple

from sembus_core.nats import Connection, Stored, StreamReader
from sembus_core.nats.streams import nanoseconds
from sembus_router.delivery.consumers import Consumers
from sembus_router.delivery.life import UNFINISHED, Report, life_of
from sembus_router.delivery.reports import Reports
from sembus_router.delivery.states import ConsumerView, Outcome, RecordedDelivery
from sembus_router.subscriptions.state import Key, Subscription, SubscriptionState

ReportsByCopy = dict[int, list[Report]]


class StoredCopy(NamedTuple):
    message: Stored
    reports: list[Report]
    is_finished: bool
    # The server is done with it, and no report says why. Either it was acknowledged, or it was returned.
    is_in_doubt: bool


class Outcomes:
    def __init__(
        self, connection: Connection, state: SubscriptionState, reports: Reports, consumers: Consumers
    ) -> None:
        self._connection = connection
        self._state = state
        self._reports = reports
        self._consumers = consumers

    async def of(self, deliveries: Sequence[RecordedDelivery], ask_server: bool = True) -> list[Outcome]:
        """Without `ask_server` they rest on the reports that were heard, and `working` shows as `waiting`."""
        wanted: dict[int, list[int]] = {}
        for delivery in deliveries:
            wanted.setdefault(delivery.origin.subscription, []).extend(delivery.sequences)
        # The consumers first: an answer that they know of is then among the reports too.
        found = await asyncio.gather(*(self._view(id, ask_server) for id in wanted))
        views = dict(zip(wanted, found, strict=True))
        reports = await self.reports(wanted, ask_server)
        return [
            each.outcome(views[each.origin.subscription], reports[each.origin.subscription])
            for each in deliveries
        ]

    async def reports(
        self, wanted: Mapping[int, Iterable[int]], catch_up: bool = True
    ) -> dict[int, ReportsByCopy]:
        """By subscription: the reports on the copies at those sequences."""
        by_key: dict[Key, list[int]] = {}
        for id, sequences in wanted.items():
            by_key.setdefault(self._key(id), []).extend(sequences)
        reports = await self._reports.of(by_key, catch_up) if by_key else {}
        return {id: self._own(id, reports[self._key(id)]) for id in wanted}

    async def copies(
        self, subscription: Subscription, *, headers_only: bool = True, finished_too: bool = False
    ) -> AsyncGenerator[list[StoredCopy]]:
        """Pages of the copies in a subscription's stream, oldest first. By default the unfinished ones."""
        view = await self._consumers.view(subscription.key)
        after = 0 if finished_too or view.repeated else view.floor
        async with aclosing(self._pages(subscription, view, after, headers_only)) as pages:
            async for copies in pages:
                yield [each for each in copies if finished_too or not each.is_finished]

    async def shown(self, subscription: Subscription) -> AsyncGenerator[list[Stored]]:
        """The unfinished copies, found by the server's count of them.

        A lost report can hide one here, so whatever moves deliveries uses `copies`.
        """
        view = await self._consumers.view(subscription.key)
        if view.working or view.repeated:
            async with aclosing(self._handed_out(subscription, view)) as handed_out:
                async for messages in handed_out:
                    yield messages
        async with aclosing(self._pages(subscription, view, view.handed, headers_only=False)) as pages:
            async for copies in pages:
                yield [each.message for each in copies if not each.is_finished]

    async def _handed_out(
        self, subscription: Subscription, view: ConsumerView
    ) -> AsyncGenerator[list[Stored]]:
        """It stops at the last unfinished copy, and so spares reading the acknowledged ones after it."""
        may_have_returned = view.repeated > view.working
        missing = math.inf if may_have_returned else view.working
        after = 0 if view.repeated else view.floor
        async with aclosing(self._pages(subscription, view, after, headers_only=False)) as pages:
            async for copies in pages:
                handed = [each for each in copies if each.message.sequence <= view.handed]
                unfinished = [each.message for each in handed if not each.is_finished]
                yield unfinished
                missing -= sum(message.sequence > view.floor for message in unfinished)
                if missing <= 0 or len(handed) < len(copies):
                    return

    async def _pages(
        self, subscription: Subscription, view: ConsumerView, after: int, headers_only: bool
    ) -> AsyncGenerator[list[StoredCopy]]:
        stream, subject = self._consumers.address(subscription.key)
        reader = StreamReader(
            self._connection, stream, after=after, subject=subject, headers_only=headers_only
        )
        async with reader:
            async for messages in reader.drain():
                handed = [each.sequence for each in messages if each.sequence <= view.handed]
                reports = (await self.reports({subscription.id: handed}, bool(handed)))[subscription.id]
                yield [
                    _copy_of(each, reports.get(each.sequence, []), view, subscription) for each in messages
                ]

    def _own(self, id: int, reports: ReportsByCopy) -> ReportsByCopy:
        """An earlier or a later subscription of the same name may have had the same sequences."""
        ended = self._state.ended.get(id)
        since = (ended or self._state.by_id[id]).since
        start = int(since.timestamp() * 1000) if since else 0
        end = ended.time.timestamp() * 1000 if ended else math.inf
        return {
            sequence: [each for each in own if start <= each.time_ms <= end]
            for sequence, own in reports.items()
        }

    def _key(self, id: int) -> Key:
        known = self._state.by_id.get(id)
        return known.key if known else self._state.ended[id][:2]

    async def _view(self, id: int, ask_server: bool) -> ConsumerView:
        ended = self._state.ended.get(id)
        if ended:
            return ConsumerView(ended_ns=nanoseconds(ended.time.timestamp()))
        return await self._consumers.view(self._key(id)) if ask_server else ConsumerView()


def _copy_of(message: Stored, reports: list[Report], view: ConsumerView, owner: Subscription) -> StoredCopy:
    is_of_an_earlier_subscription = bool(
        owner.since and message.sequence <= view.floor and message.time < owner.since
    )
    if is_of_an_earlier_subscription or life_of(reports).state not in UNFINISHED:
        return StoredCopy(message, reports, is_finished=True, is_in_doubt=False)
    if message.sequence > view.floor or any(each.kind == "returned" for each in reports):
        return StoredCopy(message, reports, is_finished=False, is_in_doubt=False)
    # The server counts a returned copy as repeated for as long as it is stored.
    return StoredCopy(message, reports, is_finished=not view.repeated, is_in_doubt=bool(view.repeated))

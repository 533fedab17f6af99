"""Finding out what became of deliveries."""

import asyncio
import math
from collections.abc import Iterable, Mapping, Sequence

from sembus_core.nats.streams import nanoseconds
from sembus_router.delivery.acks import Acks
from sembus_router.delivery.consumers import Consumers
from sembus_router.delivery.states import ConsumerView, Outcome, RecordedDelivery
from sembus_router.history.rows import Answer
from sembus_router.subscriptions.state import Key, SubscriptionState

Found = tuple[ConsumerView, dict[int, list[Answer]]]


class Outcomes:
    def __init__(self, state: SubscriptionState, acks: Acks, consumers: Consumers) -> None:
        self._state = state
        self._acks = acks
        self._consumers = consumers

    async def of(self, deliveries: Sequence[RecordedDelivery]) -> list[Outcome]:
        wanted: dict[int, list[int]] = {}
        for delivery in deliveries:
            wanted.setdefault(delivery.origin.subscription, []).extend(delivery.sequences)
        found = await self.answers(wanted)
        return [each.outcome(*found[each.origin.subscription]) for each in deliveries]

    async def answers(self, wanted: Mapping[int, Iterable[int]]) -> dict[int, Found]:
        """By subscription: its consumer, and the answers to those sequences."""
        # The consumers first: an answer that they know of is then among the reports too.
        views = await asyncio.gather(*map(self._view, wanted))
        by_key: dict[Key, list[int]] = {}
        for id, sequences in wanted.items():
            by_key.setdefault(self._key(id), []).extend(sequences)
        answers = await self._acks.of(by_key) if by_key else {}
        return {
            id: (view, self._own(id, answers[self._key(id)])) for id, view in zip(wanted, views, strict=True)
        }

    def _own(self, id: int, answers: dict[int, list[Answer]]) -> dict[int, list[Answer]]:
        """An earlier or a later subscription of the same name may have had the same sequences."""
        ended = self._state.ended.get(id)
        since = (ended or self._state.by_id[id]).since
        start = int(since.timestamp() * 1000) if since else 0
        end = ended.time.timestamp() * 1000 if ended else math.inf
        return {
            sequence: [each for each in own if start <= each.time_ms <= end]
            for sequence, own in answers.items()
        }

    def _key(self, id: int) -> Key:
        known = self._state.by_id.get(id)
        return known.key if known else self._state.ended[id][:2]

    async def _view(self, id: int) -> ConsumerView:
        if ended := self._state.ended.get(id):
            return ConsumerView(ended_ns=nanoseconds(ended.time.timestamp()))
        return ConsumerView(*await self._consumers.sequences(self._key(id)))

"""Decide which waiting windows form the model's next batch."""

import heapq
from collections.abc import Hashable, Iterable
from itertools import count
from typing import Generic, TypeVar

Item = TypeVar("Item", bound=Hashable)

# Requests due within this many batches of each other are mixed, and sorted by length together.
_BATCHES_PER_ROUND = 8


class Backlog(Generic[Item]):
    """Queries go before bulk work, and within each kind requests go in the order that they are due.

    The clock counts tokens served, and a request is due when the clock has advanced by its own size. So a
    small request overtakes a large one, and a large one is not overtaken for ever.
    """

    def __init__(self, batch_tokens: int, batch_size: int, length_step: int | None = None) -> None:
        self._batch_tokens = batch_tokens
        self._batch_size = batch_size
        self._length_step = length_step
        self._clock = 0
        self._arrivals = count()
        # An item's place is the one in _places. Other heap entries for it are left over, and skipped.
        self._places: dict[Item, tuple[bool, int]] = {}
        self._heap: list[tuple[tuple[bool, int], int, int, Item]] = []

    def __len__(self) -> int:
        return len(self._places)

    def __contains__(self, item: Item) -> bool:
        return item in self._places

    def add(self, request: Iterable[tuple[Item, int]], *, bulk: bool) -> None:
        """Queue (item, tokens) pairs. An item that waits already keeps the better of its two places."""
        sized = list(request)
        due = self._clock + sum(tokens for _, tokens in sized)
        place = (bulk, due // (self._batch_tokens * _BATCHES_PER_ROUND))
        for item, tokens in sized:
            if item not in self._places or place < self._places[item]:
                self._places[item] = place
                heapq.heappush(self._heap, (place, tokens, next(self._arrivals), item))

    def take(self, *, bulk: bool) -> list[Item]:
        """The next batch of that kind, within the budget once padded. Bulk work waits while a query does."""
        batch: list[Item] = []
        longest = 0
        while self._heap and len(batch) < self._batch_size:
            place, tokens, _, item = self._heap[0]
            if self._places.get(item) == place:
                if place[0] != bulk or (batch and not self._fits(tokens, len(batch), longest)):
                    break
                longest = max(longest, tokens)
                batch.append(item)
                self._clock += tokens
                del self._places[item]
            heapq.heappop(self._heap)
        return batch

    def clear(self) -> None:
        self._places.clear()
        self._heap.clear()

    def _fits(self, tokens: int, taken: int, longest: int) -> bool:
        if (step := self._length_step) and (tokens - 1) // step != (longest - 1) // step:
            return False
        return max(longest, tokens) * (taken + 1) <= self._batch_tokens

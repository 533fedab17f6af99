"""Decide which waiting windows form the model's next batch."""

import heapq
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import count
from typing import Generic, TypeVar

Item = TypeVar("Item", bound=Hashable)

# An agent's requests that are due within this many batches of each other are sorted by length together.
_BATCHES_PER_ROUND = 8


class Urgency(IntEnum):
    SMALL = 0
    """About one batch. All agents' small requests share batches."""
    QUERY = 1
    BULK = 2


@dataclass(slots=True)
class _Queue(Generic[Item]):
    served: int = 0  # tokens
    heap: list[tuple[bool, int, int, int, Item]] = field(default_factory=list)


class Backlog(Generic[Item]):
    """The more urgent work goes first, and within each urgency agents take turns, a batch each.

    An agent's request is due once the agent has been served as many tokens as the request has. So its small
    requests overtake its large one, and the large one is not overtaken for ever.
    """

    def __init__(self, batch_tokens: int, batch_size: int, width: Callable[[int], int] | None = None) -> None:
        self._batch_tokens = batch_tokens
        self._batch_size = batch_size
        self._width = width
        self._arrivals = count()
        # An item can stand in several queues. The first to reach it takes it out of here.
        self._waiting: set[Item] = set()
        self._queues: dict[Urgency, dict[str, _Queue[Item]]] = {urgency: {} for urgency in Urgency}

    def __len__(self) -> int:
        return len(self._waiting)

    def __contains__(self, item: Item) -> bool:
        return item in self._waiting

    def add(
        self,
        request: Iterable[tuple[Item, int]],
        urgency: Urgency = Urgency.BULK,
        agent: str = "",
        last: bool = False,
    ) -> None:
        """Queue (item, tokens) pairs; with `last`, behind all the agent's other work."""
        sized = list(request)
        queue = self._queues[urgency].setdefault("" if urgency is Urgency.SMALL else agent, _Queue())
        due = (queue.served + sum(tokens for _, tokens in sized)) // (self._batch_tokens * _BATCHES_PER_ROUND)
        for item, tokens in sized:
            self._waiting.add(item)
            heapq.heappush(queue.heap, (last, due, tokens, next(self._arrivals), item))

    def take(self, *urgencies: Urgency) -> list[Item]:
        """The next batch, within the budget once padded, of the first of these urgencies that has any."""
        for urgency in urgencies or Urgency:
            queues = self._queues[urgency]
            while queues:
                agent = next(iter(queues))
                batch = self._fill(queue := queues.pop(agent))
                if queue.heap:
                    queues[agent] = queue
                if batch:
                    return batch
        return []

    def exceeds_share(self, agent: str, capacity: int) -> bool:
        """Whether the backlog is past its capacity, and this agent's bulk work past an equal part of it."""
        queues = self._queues[Urgency.BULK]
        return len(self) > capacity and agent in queues and len(queues[agent].heap) * len(queues) > capacity

    def clear(self) -> None:
        self._waiting.clear()
        for queues in self._queues.values():
            queues.clear()

    def _fill(self, queue: _Queue[Item]) -> list[Item]:
        batch: list[Item] = []
        longest = 0
        while queue.heap and len(batch) < self._batch_size:
            _, _, tokens, _, item = queue.heap[0]
            if item in self._waiting:
                if batch and not self._fits(tokens, len(batch), longest):
                    break
                longest = max(longest, tokens)
                batch.append(item)
                queue.served += tokens
                self._waiting.remove(item)
            heapq.heappop(queue.heap)
        return batch

    def _fits(self, tokens: int, taken: int, longest: int) -> bool:
        if self._width and self._width(tokens) != self._width(longest):
            return False
        return max(longest, tokens) * (taken + 1) <= self._batch_tokens

"""Rows that wait for vectors, in a queue for each producer. The producers take turns."""

from collections import deque
from collections.abc import Callable, Container

import numpy as np

from sembus_retrieval.arrays import Ints, Mask

_SLICE = 256


class Backlog:
    def __init__(self, still_waiting: Callable[[Ints], Mask]) -> None:
        self._still_waiting = still_waiting
        self._queues: dict[int, deque[Ints]] = {}

    def add(self, rows: Ints, producers: Ints) -> None:
        order = np.argsort(producers, kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(producers[order])) + 1) if len(rows) else ():
            queue = self._queues.setdefault(int(producers[own[0]]), deque())
            queue.extend(rows[own[at : at + _SLICE]] for at in range(0, len(own), _SLICE))

    def next(self, limit: int, busy: Container[int]) -> Ints:
        """The first rows of the next producer that is not busy. They stay until they no longer wait."""
        rows: Ints = np.empty(0, np.int64)
        for producer in [producer for producer in self._queues if producer not in busy]:
            queue = self._queues.pop(producer)
            while queue and len(rows) < limit:
                some = queue.popleft()
                rows = np.union1d(rows, some[self._still_waiting(some)])
            if len(rows):
                queue.appendleft(rows)
                self._queues[producer] = queue
                break
        return rows[:limit]

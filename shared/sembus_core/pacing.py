"""Long work on the event loop, in slices between which other tasks run."""

import asyncio
from collections.abc import Callable, Iterable
from time import perf_counter
from typing import TypeVar

from sembus_core.fairness import SLICE_SECONDS

T = TypeVar("T")
R = TypeVar("R")


class Pace:
    """`if pace.is_due(): await pace.pause()`"""

    def __init__(self) -> None:
        self._end = perf_counter() + SLICE_SECONDS

    def is_due(self) -> bool:
        return perf_counter() > self._end

    async def pause(self) -> None:
        await asyncio.sleep(0)
        self._end = perf_counter() + SLICE_SECONDS


async def paced(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Like `map`, but other tasks run in between."""
    pace = Pace()
    results = []
    for item in items:
        results.append(function(item))
        if pace.is_due():
            await pace.pause()
    return results

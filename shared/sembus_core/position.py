"""How far a reader has come in a stream, and the one way to wait for it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from sembus_core.errors import Unavailable

DEADLINE = 30.0  # seconds that a request waits for a reader to catch up


class Mark(NamedTuple):
    """A message that was read. A stream that lost it may give its sequence out again, but not its time."""

    sequence: int
    time_ns: int


class Position:
    """`value` is the last sequence that a reader has taken in. Only that reader advances it."""

    def __init__(self, reader: str, value: int = 0, end: int = 0) -> None:
        self.value = value
        self.end = end  # the stream has come at least so far, so it can be waited for
        self.estimate = 0  # of the end, from the server's count of what is left, which can be too high
        self.mark: Mark | None = None
        self._reader = reader
        self._changed = asyncio.Event()

    @property
    def likely_end(self) -> int:
        """For telling how far behind a reader is. It may never be reached."""
        return max(self.end, self.estimate)

    def lag_of(self, sequence: int) -> int:
        """About how many records follow `sequence`."""
        return max(self.likely_end - sequence, 0)

    def advance(self, value: int = 0) -> None:
        """Move on, if `value` is further, and in any case have waiters look again."""
        self.value = max(self.value, value)
        self._changed.set()
        self._changed = asyncio.Event()

    async def until(self, condition: Callable[[], object], timeout: float | None) -> bool:
        """Whether the condition came true in time. Only a loop that waits for work has no timeout."""
        if not condition():
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    while not condition():
                        await self._changed.wait()
        return bool(condition())

    async def reach(self, sequence: int, timeout: float = DEADLINE) -> None:
        self.end = max(self.end, sequence)
        if not await self.until(lambda: self.value >= sequence, timeout):
            raise Unavailable(
                f"{self._reader} has read {self.value:,} of {sequence:,} records; try again later"
            )

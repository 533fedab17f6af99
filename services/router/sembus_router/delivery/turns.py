"""One change at a time to the deliveries of an artifact."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from sembus_core.position import Position


class Turns:
    """It is enough within one process, because only the dispatcher changes a delivery's life."""

    def __init__(self) -> None:
        self._taken: set[int] = set()
        self._changed = Position("the dispatcher")

    @asynccontextmanager
    async def of(self, revisions: Iterable[int]) -> AsyncIterator[None]:
        wanted = set(revisions)
        await self._changed.until(lambda: self._taken.isdisjoint(wanted), None)
        self._taken |= wanted
        try:
            yield
        finally:
            self._taken -= wanted
            self._changed.advance()

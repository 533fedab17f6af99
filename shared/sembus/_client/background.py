"""Work that goes on beside an agent's calls, once for all the buses that share its connection."""

import asyncio
import contextvars
from abc import ABC, abstractmethod
from typing import Any, Self

from sembus_core.nats import Connection

_running: dict[tuple[type, int, str, int], Any] = {}


class Background(ABC):
    """It starts when it is first needed, and ends when `run` returns."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        # In a context of its own, or it would keep the delivery of the handler that started it.
        self._task = asyncio.create_task(self.run(), context=contextvars.Context())

    @classmethod
    def of(cls, connection: Connection, number: int = 0) -> Self:
        key = cls, id(connection.nc), connection.settings.agent, number
        running: Self | None = _running.get(key)
        if running is None or running._task.done():
            running = _running[key] = cls(connection)
            running._task.add_done_callback(lambda _: _running.get(key) is running and _running.pop(key))
        return running

    @abstractmethod
    async def run(self) -> None: ...

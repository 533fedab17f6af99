"""Hearing from the router while deliveries are in hand: of cancellations, and of a new `ack_wait`."""

import asyncio
from contextlib import suppress
from typing import Protocol
from weakref import WeakSet

from sembus._client.background import Background
from sembus_core.errors import SembusError
from sembus_core.limits import MAX_FETCH
from sembus_core.nats import Connection
from sembus_core.protocol.working import HOLDING, HoldingRequest

_WAIT_SECONDS = 20.0
_PAUSE_SECONDS = 0.5


class Holder(Protocol):
    name: str

    def _in_hand(self) -> tuple[list[int], float]: ...
    def _hear(self, cancelled: list[int], ack_wait: float | None) -> None: ...


class Holding(Background):
    """One request is open for all of an agent's subscriptions, and returns only with news."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._holders: WeakSet[Holder] = WeakSet()
        self._patience: asyncio.Timeout | None = None

    def add(self, holder: Holder) -> None:
        if holder not in self._holders:
            self._holders.add(holder)
            if self._patience and not self._patience.expired():  # the open request does not name it
                self._patience.reschedule(0)

    async def run(self) -> None:
        while not self.connection.nc.is_closed and (request := self._request()):
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(None) as self._patience:
                        news = await self.connection.call(HOLDING, request)
                    for holder in list(self._holders):
                        cancelled = [sequence for name, sequence in news.cancelled if name == holder.name]
                        holder._hear(cancelled, news.ack_waits.get(holder.name))
            except SembusError:
                self._patience = None
                await asyncio.sleep(_PAUSE_SECONDS)
            finally:
                self._patience = None

    def _request(self) -> HoldingRequest | None:
        """None once nothing is in hand."""
        sequences: dict[str, list[int]] = {}
        ack_waits: dict[str, float] = {}
        for holder in self._holders:
            own, ack_waits[holder.name] = holder._in_hand()
            sequences[holder.name] = [*sequences.get(holder.name, ()), *own][:MAX_FETCH]
        if not any(sequences.values()):
            return None
        return HoldingRequest(sequences=sequences, ack_waits=ack_waits, wait=_WAIT_SECONDS)

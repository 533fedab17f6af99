"""Hearing from the router while deliveries are in hand: of cancellations, and of a new `ack_wait`."""

import asyncio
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
        while not self.connection.nc.is_closed:
            request = self._request()
            if request is None:
                return
            try:
                await self._ask(request)
            except TimeoutError:
                pass  # `add` cut it short, so that the next request names the new holder
            except SembusError:
                await asyncio.sleep(_PAUSE_SECONDS)

    async def _ask(self, request: HoldingRequest) -> None:
        try:
            async with asyncio.timeout(None) as timeout:
                self._patience = timeout
                news = await self.connection.call(HOLDING, request)
        finally:
            self._patience = None
        for holder in list(self._holders):
            cancelled = [sequence for name, sequence in news.cancelled if name == holder.name]
            holder._hear(cancelled, news.ack_waits.get(holder.name))

    def _request(self) -> HoldingRequest | None:
        """None once nothing is in hand."""
        sequences: dict[str, list[int]] = {}
        ack_waits: dict[str, float] = {}
        for holder in self._holders:
            own, ack_wait = holder._in_hand()
            ack_waits[holder.name] = ack_wait
            sequences[holder.name] = [*sequences.get(holder.name, ()), *own][:MAX_FETCH]
        if not any(sequences.values()):
            return None
        return HoldingRequest(sequences=sequences, ack_waits=ack_waits, wait=_WAIT_SECONDS)

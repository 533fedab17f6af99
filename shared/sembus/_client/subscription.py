"""The receiving end of a subscription."""

import asyncio
import inspect
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from sembus._client.delivery import Delivery
from sembus._client.holding import Holding
from sembus._client.models import Model, as_model
from sembus._client.session import Session
from sembus_core.errors import InvalidInput, NotFound, TooLarge, Unavailable
from sembus_core.limits import MAX_FETCH
from sembus_core.protocol.durations import DurationLike, seconds
from sembus_core.protocol.subscriptions import (
    SUBSCRIPTIONS,
    ListSubscriptions,
    SubscriptionInfo,
    SubscriptionSpec,
)
from sembus_core.protocol.working import DELIVERY, HeldDelivery
from sembus_core.receiving import PASSING, Receiver

logger = logging.getLogger("sembus")


class Subscription:
    """One worker on a subscription. Several, in any processes, share its deliveries.

    Call `fetch`, or take deliveries one by one with `async for delivery in subscription`.

    Attributes:
        name: The subscription's.
        spec: Its declaration.
    """

    def __init__(
        self,
        session: Session,
        spec: SubscriptionSpec,
        where: Callable[[Any], Any] | None = None,
        model: Model | None = None,
    ) -> None:
        self.name = spec.name
        self.spec = spec
        self._session = session
        self._where = where
        self._model = model
        self._receiver = Receiver(session.connection, spec.name)
        self._taken: WeakValueDictionary[str, Delivery] = WeakValueDictionary()  # by token
        self._ack_wait_changed = asyncio.Event()

    def __repr__(self) -> str:
        return f"Subscription({self.name!r})"

    async def fetch(self, batch: int = 1, timeout: DurationLike = 5) -> list[Delivery]:
        """Take deliveries. Each comes again after `ack_wait`, unless it is answered.

        Args:
            batch: The most to take.
            timeout: How long to wait for a first one.

        Returns:
            Those that are ready as soon as any is; none after `timeout`.

        Raises:
            NotFound: The subscription has ended.
        """
        timeout = seconds(timeout)
        if batch < 1 or not timeout >= 0:
            raise InvalidInput("fetch needs a batch of at least 1 and a timeout of at least 0")
        if batch > MAX_FETCH:
            raise TooLarge(f"one fetch takes at most {MAX_FETCH:,} deliveries; fetch again for more")
        deadline = time.monotonic() + timeout
        while True:
            deliveries = await self._pull(batch, max(deadline - time.monotonic(), 0))
            wanted = await self._wanted(deliveries) if self._where else deliveries
            if wanted or (not deliveries and time.monotonic() >= deadline):
                return wanted

    async def __aiter__(self) -> AsyncIterator[Delivery]:
        """Deliveries one by one, until the bus is closed."""
        connection = self._session.connection
        while self._session.opened is connection:
            try:
                for delivery in await self.fetch():
                    yield delivery
            except Unavailable:
                if self._session.opened is connection:
                    raise

    async def delivery(self, token: str) -> Delivery:
        """A delivery that was fetched before, also by another process, so as to answer for it here.

        Args:
            token: Its `token`.

        Returns:
            The delivery.

        Raises:
            NotFound: It is finished, cancelled or forgotten.
        """
        record = await self._session.call(DELIVERY, HeldDelivery.checked(subscription=self.name, ack=token))
        return Delivery(self._session, self._current_receiver(), record, token)

    async def close(self, *, hand_back: bool = True) -> None:
        """Stop receiving. The subscription itself stays.

        Args:
            hand_back: Whether what this worker has not answered comes again at once, or after `ack_wait`.
        """
        self._session.on_close.discard(self.close)
        self._taken.clear()
        if not hand_back:
            self._receiver.unanswered.clear()
        await self._receiver.close()

    def _current_receiver(self) -> Receiver:
        """The bus may have been closed and connected again."""
        if self._receiver.connection is not self._session.connection:
            self._receiver = Receiver(self._session.connection, self.name)
        return self._receiver

    async def _pull(self, batch: int, wait: float) -> list[Delivery]:
        receiver = self._current_receiver()
        self._session.on_close.add(self.close)
        try:
            received = await receiver.pull(batch, wait)
        except NotFound:
            await self.close()
            raise
        deliveries = [Delivery(self._session, receiver, record, token) for record, token in received]
        if deliveries:
            self._taken.update((each.token, each) for each in deliveries)
            Holding.of(receiver.connection).add(self)
        return deliveries

    def _in_hand(self) -> tuple[list[int], float]:
        unanswered = self._receiver.unanswered
        return [
            sequence for sequence, token in unanswered.items() if token in self._taken
        ], self.spec.ack_wait

    def _hear(self, cancelled: list[int], ack_wait: float | None) -> None:
        for sequence in cancelled:
            delivery = self._taken.get(self._receiver.unanswered.get(sequence, ""))
            if delivery:
                delivery._cancel()
        if ack_wait:
            self.spec = self.spec.model_copy(update={"ack_wait": ack_wait})
            self._ack_wait_changed.set()

    async def _wanted(self, deliveries: list[Delivery]) -> list[Delivery]:
        wanted = []
        for delivery in deliveries:
            try:
                accepted = await self._accepts(delivery)
            except Exception as error:  # noqa: BLE001 - the user's code; its failure is never a non-match
                logger.warning("the `where` of %s failed with %s", self.name, type(error).__name__)
                with suppress(*PASSING):  # then it is handed back
                    await delivery.fail(error)
                continue
            if accepted:
                wanted.append(delivery)
            else:
                await delivery.ack()
        return wanted

    async def _accepts(self, delivery: Delivery) -> bool:
        if self._where is None:
            return True
        answer = self._where(self._value_of(delivery))
        return bool(await answer if inspect.isawaitable(answer) else answer)

    def _value_of(self, delivery: Delivery) -> Any:
        """The payload as the subscribed model; where the type was given by name, the artifact."""
        return as_model(self._model, delivery.artifact.payload) if self._model else delivery.artifact


async def describe(session: Session, name: str) -> SubscriptionInfo:
    request = ListSubscriptions.checked(name=name, counts=False)
    return (await session.call(SUBSCRIPTIONS, request)).subscriptions[0]

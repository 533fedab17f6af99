"""The receiving end of a subscription."""

import asyncio
import inspect
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

from nats.aio.msg import Msg

from sembus._client.delivery import Delivery
from sembus._client.models import Model, as_model
from sembus._client.session import PASSING, Session
from sembus_core.deliveries_client import read_deliveries
from sembus_core.errors import InvalidInput, NotFound, TooLarge, Unavailable
from sembus_core.limits import MAX_FETCH
from sembus_core.nats.pull import Puller, Stalled, metadata_of
from sembus_core.protocol.durations import DurationLike, seconds
from sembus_core.protocol.names import shard_of
from sembus_core.protocol.subscriptions import (
    SUBSCRIPTIONS,
    ListSubscriptions,
    SubscriptionInfo,
    SubscriptionSpec,
)

MAX_ATTEMPTS = 5
BACKOFF = 0.5
_LONGEST_PULL = 5.0  # also how long a lost pull can go unnoticed
_CHECK_SECONDS = 2.0
_WITHOUT_ROUTER = 0.5  # seconds between tries

logger = logging.getLogger("sembus")


class Subscription:
    """One worker on a subscription. Several, in any processes, share its deliveries."""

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
        self._stream = session.connection.subjects.delivery_stream(session.agent, shard_of(spec.name))
        self._puller: Puller | None = None
        self._unanswered: dict[int, str] = {}  # reply subjects, by sequence
        self._unread: list[Msg] = []

    def __repr__(self) -> str:
        return f"Subscription({self.name!r})"

    async def fetch(self, batch: int = 1, timeout: DurationLike = 5) -> list[Delivery]:
        """Up to `batch` deliveries, as soon as any is ready; none after `timeout`."""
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

    async def close(self) -> None:
        """Hand back what this worker has not acknowledged. The subscription itself stays."""
        self._session.on_close.discard(self.close)
        replies = list(self._unanswered.values())
        self._unanswered.clear()
        self._unread.clear()
        await self._stop_pulling()
        await self._send(b"-NAK", replies)

    async def _stop_pulling(self) -> None:
        puller, self._puller = self._puller, None
        if puller:
            await self._send(b"-NAK", [message.reply for message in await puller.close()])

    async def _send(self, answer: bytes, replies: list[str]) -> None:
        with suppress(Unavailable):  # then they come again after `ack_wait`
            for reply in replies:
                await self._session.connection.send(reply, answer)

    async def _pull(self, batch: int, wait: float) -> list[Delivery]:
        connection = self._session.connection
        if self._puller is None:
            self._puller = Puller(connection, self._stream, self.name)
            self._session.on_close.add(self.close)
        messages, self._unread = self._unread[:batch], self._unread[batch:]
        try:
            messages = messages or await self._puller.pull(batch, min(wait, _LONGEST_PULL))
        except Stalled:
            await self._check_exists()
            return []
        places = [metadata_of(message) for message in messages]
        self._unanswered.update(
            (place.sequence, each.reply) for place, each in zip(places, messages, strict=True)
        )
        try:
            records = await read_deliveries(connection, [message.data for message in messages])
        except PASSING:
            # The members of a join or a batch come from the router. Waiting for it must cost no attempt.
            self._unread += messages
            await self._send(b"+WPI", [message.reply for message in self._unread])
            await asyncio.sleep(min(wait, self.spec.ack_wait / 4, _WITHOUT_ROUTER))
            return []
        deliveries = []
        for message, place, record in zip(messages, places, records, strict=True):
            if record:
                deliveries.append(Delivery(self._session, message.reply, place, record, self._unanswered))
            else:  # all its members are gone
                self._unanswered.pop(place.sequence, None)
                await self._send(b"+ACK", [message.reply])
        return deliveries

    async def _check_exists(self) -> None:
        """A pull fails alike on an ended subscription and on a server that is restarting."""
        if self._session.connection.nc.is_connected:
            try:
                async with asyncio.timeout(_CHECK_SECONDS):  # deliveries may be waiting meanwhile
                    await describe(self._session, self.name)
            except NotFound:
                await self.close()
                raise
            except (*PASSING, TimeoutError):
                pass
            await asyncio.sleep(0.1)

    async def _wanted(self, deliveries: list[Delivery]) -> list[Delivery]:
        wanted = []
        for delivery in deliveries:
            try:
                accepted = await self._accepts(delivery)
            except Exception as error:  # noqa: BLE001 - the user's code; its failure is never a non-match
                logger.warning("the `where` of %s failed with %s", self.name, type(error).__name__)
                with suppress(*PASSING):  # then it comes again after `ack_wait`
                    await delivery._fail(error, MAX_ATTEMPTS, BACKOFF)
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
    return (await session.call(SUBSCRIPTIONS, ListSubscriptions.checked(name=name))).subscriptions[0]

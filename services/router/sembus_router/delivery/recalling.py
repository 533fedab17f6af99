"""Holding back the copies that were waiting before their subscription got its limits."""

from sembus_core.nats import Connection, StreamReader
from sembus_router.delivery.consumers import Consumers
from sembus_router.delivery.gate import gate_for
from sembus_router.delivery.outbox import Outbox, record_of, revisions_in
from sembus_router.history.rows import Issued
from sembus_router.history.store import History
from sembus_router.subscriptions.state import Subscription, SubscriptionState


class Recaller:
    """It runs while the gates are closed, so the outbox holds back every copy that it stores again."""

    def __init__(
        self,
        connection: Connection,
        state: SubscriptionState,
        outbox: Outbox,
        history: History,
        consumers: Consumers,
    ) -> None:
        self._connection = connection
        self._state = state
        self._outbox = outbox
        self._history = history
        self._consumers = consumers

    async def recall_if_past_limits(self, id: int) -> None:
        """The consumer is paused meanwhile, so that no worker takes a copy that is being moved."""
        subscription = self._state.by_id.get(id)
        if subscription is None:
            return
        key = subscription.key
        view = await self._consumers.view(key)
        if view.waiting > gate_for(subscription.spec).capacity:
            await self._consumers.adjust(key, subscription.spec, paused=True)
            try:
                await self._recall(subscription)
            finally:
                now = self._state.by_id.get(id, subscription)
                await self._consumers.adjust(key, now.spec, now.paused)

    async def _recall(self, subscription: Subscription) -> None:
        connection = self._connection
        stream, subject = self._consumers.address(subscription.key)
        handed = (await self._consumers.view(subscription.key)).handed
        async with StreamReader(connection, stream, after=handed, subject=subject) as reader:
            async for messages in reader.drain():
                records = [record_of(each.body) for each in messages]
                again = zip(messages, records, strict=True)
                await self._outbox.store([self._outbox.again(subscription, *each) for each in again])
                revisions = [revision for record in records for revision in revisions_in(record)]
                await self._history.write([Issued(each, subscription.id, 0) for each in revisions])
                for message in messages:
                    await connection.jetstream.erase(stream, message.sequence, overwrite=False)

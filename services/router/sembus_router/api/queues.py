"""Requests on the built-in queues."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from sembus_core.errors import Forbidden, NotFound
from sembus_core.log import LogReader
from sembus_core.nats import MESSAGE_ID, Connection, Stored, StreamReader
from sembus_core.protocol.deliveries import (
    Buried,
    BuryRequest,
    DeliveryRecord,
    QueueEntry,
    QueuePage,
    QueueRequest,
    Retried,
    RetryRequest,
)
from sembus_router.pipeline.outbox import DeadEntry, Outbox, origin_of
from sembus_router.subscriptions.follower import SubscriptionFollower

_PAGE_BYTES = 16 * 1024 * 1024


class QueueApi:
    def __init__(
        self, connection: Connection, log: LogReader, follower: SubscriptionFollower, outbox: Outbox
    ) -> None:
        self._connection = connection
        self._log = log
        self._follower = follower
        self._outbox = outbox

    async def read(self, request: QueueRequest, agent: str) -> QueuePage:
        await self._follower.catch_up()
        operator = self._connection.settings.is_operator(agent)
        entries: list[QueueEntry] = []
        size = 0
        async with aclosing(
            self._stored(request.queue, "*" if operator else agent, request.after, request.last)
        ) as stored:
            async for message in stored:
                entry = QueueEntry.decode(message.body)
                # A producer learns how near others' subscriptions came, but not what they ask for.
                misses = [
                    miss if operator or miss.agent == agent else miss.model_copy(update={"scores": []})
                    for miss in entry.near_misses
                ]
                update = {"sequence": message.sequence, "time": message.time, "near_misses": misses}
                entries.append(entry.model_copy(update=update))
                size += len(message.body)
                if len(entries) == request.limit or size > _PAGE_BYTES:
                    break
        return QueuePage(entries=entries)

    async def bury(self, request: BuryRequest, agent: str) -> Buried:
        await self._follower.catch_up()
        stream, subject = self._outbox.address(agent, request.subscription)
        message = await self._connection.jetstream.get(stream, request.sequence)
        if message is None:  # forgotten or expired meanwhile
            return Buried()
        if message.subject != subject:
            raise NotFound(f"{request.subscription!r} has no delivery at sequence {request.sequence}")
        record = DeliveryRecord.decode(message.body)
        await self._outbox.store([self._outbox.dead(agent, record, request.error, request.sequence)])
        return Buried()

    async def retry(self, request: RetryRequest, caller: str) -> Retried:
        agent = request.agent or caller
        if agent != caller and not self._connection.settings.is_operator(caller):
            raise Forbidden("only an operator retries another agent's deliveries; see `sembus auth`")
        await self._follower.catch_up()
        if request.subscription:
            self._follower.member(agent, request.subscription)
        count = 0
        async for message in self._stored("dead", agent, 0):
            entry = DeadEntry.decode(message.body)
            record = DeliveryRecord(**entry.delivery, artifact=entry.artifact)
            asked = request.subscription in (None, record.subscription) and request.delivery_id in (
                None,
                record.id,
            )
            if asked and (agent, record.subscription) in self._follower.state.members:
                again = self._outbox.to_subscriber(agent, record, f"{record.id}-retry-{message.sequence}")
                await self._outbox.store([again])
                await self._connection.jetstream.erase(self._connection.streams.queues, message.sequence)
                count += 1
        return Retried(count=count)

    async def _stored(
        self, queue: str, owner: str, after: int, last: int | None = None
    ) -> AsyncGenerator[Stored]:
        connection = self._connection
        end = (await connection.jetstream.state(connection.streams.queues)).end
        after = max(after, end - (last or end))
        subject = connection.subjects.queue(queue, owner)
        async with StreamReader(
            connection, connection.streams.queues, after=after, subject=subject
        ) as reader:
            async for messages in reader.drain(end):
                for message in messages:
                    forgotten = self._log.is_forgotten(*origin_of(message.headers[MESSAGE_ID]))
                    if message.sequence <= end and not forgotten:
                        yield message

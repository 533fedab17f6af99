"""Requests on the built-in queues, and on a subscription's waiting deliveries."""

from contextlib import aclosing
from typing import TypeVar

from sembus_core.errors import NotFound
from sembus_core.nats import Stored
from sembus_core.protocol.artifacts import StoredArtifact, ref_of
from sembus_core.protocol.deliveries import (
    DeliveryRecord,
    DiscardRequest,
    EntryCount,
    JoinedRecord,
    Members,
    MembersRequest,
    Peeked,
    PeekRequest,
    QueueEntry,
    QueuePage,
    QueueRequest,
    QueueSelection,
    Retried,
    RetryRequest,
)
from sembus_core.protocol.working import HeldDelivery, Token
from sembus_router.api.access import owner_for
from sembus_router.delivery.outbox import AnyRecord, DeadEntry, record_of, revisions_in, thread_of
from sembus_router.delivery.queues import Queues
from sembus_router.delivery.states import deliveries_in
from sembus_router.history.rows import Delivered, Ended, Row
from sembus_router.parts import Pipeline
from sembus_router.subscriptions.state import Subscription

SelectionT = TypeVar("SelectionT", bound=QueueSelection)

_PAGE_BYTES = 16 * 1024 * 1024


class QueueApi:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._settings = pipeline.connection.settings
        self._follower = pipeline.follower
        self._outbox = pipeline.outbox
        self._queues = Queues(pipeline.connection, pipeline.outbox)

    async def read(self, request: QueueRequest, caller: str) -> QueuePage:
        selection = await self._own(request, caller)
        entries: list[QueueEntry] = []
        size = 0
        async with aclosing(self._queues.entries(selection)) as pages:
            async for page in pages:
                for message, entry in page:
                    entries.append(entry)
                    size += len(message.body)
                    if len(entries) == request.limit or size > _PAGE_BYTES:
                        return QueuePage(entries=await self._shown(entries, caller))
        return QueuePage(entries=await self._shown(entries, caller))

    async def count(self, request: QueueSelection, caller: str) -> EntryCount:
        return EntryCount(count=await self._queues.count(await self._own(request, caller)))

    async def discard(self, request: DiscardRequest, caller: str) -> EntryCount:
        # Without passwords every caller is an operator, so everyone's entries go only on request.
        if request.sequences is None and not request.all_agents:
            request = request.model_copy(update={"agent": request.agent or caller})
        count = 0
        async for page in self._queues.entries(await self._own(request, caller), request.sequences):
            dead = [self._record(message) for message, entry in page if entry.queue == "dead"]
            await self._pipeline.history.write(await self._discarded(dead))
            await self._queues.erase([message for message, _ in page])
            count += len(page)
        return EntryCount(count=count)

    async def retry(self, request: RetryRequest, caller: str) -> Retried:
        agent = owner_for(self._settings, caller, request.agent, "retry another agent's deliveries")
        anybody = request.sequences is not None and request.agent is None
        selection = await self._own(
            QueueSelection(queue="dead", agent=None if anybody else agent, subscription=request.subscription),
            caller,
        )
        if request.subscription and not anybody:
            self._follower.member(agent, request.subscription)
        members = self._pipeline.state.members
        count = 0
        async for page in self._queues.entries(selection, request.sequences):
            due = [
                (message, self._record(message), subscription)
                for message, entry in page
                if request.delivery_id in (None, entry.delivery_id)
                and (subscription := members.get((entry.agent, entry.subscription or "")))
            ]
            sequences = await self._outbox.store(
                [
                    self._outbox.delivery(
                        to.key,
                        f"{record.id}-retry-{message.sequence}",
                        record.encode(),
                        thread=thread_of(record),
                    )
                    for message, record, to in due
                ]
            )
            await self._pipeline.history.write(
                [
                    Delivered(revision, to.id, sequence, "retry")
                    for (_, record, to), sequence in zip(due, sequences, strict=True)
                    for revision in revisions_in(record)
                ]
            )
            await self._queues.erase([message for message, _, _ in due])
            count += len(due)
        return Retried(count=count)

    async def peek(self, request: PeekRequest, caller: str) -> Peeked:
        agent = owner_for(self._settings, caller, request.owner, "peek at another agent's deliveries")
        await self._follower.catch_up()
        subscription = self._follower.member(agent, request.name)
        deliveries: list[DeliveryRecord] = []
        size = 0
        for message in await self._unfinished(subscription, request.limit):
            record: AnyRecord | None = record_of(message.body)
            if isinstance(record, JoinedRecord):
                record = record.with_artifacts(await self._visible(record.members, agent))
            if record:
                deliveries.append(record)
                size += len(record.encode())
            if size > _PAGE_BYTES:
                break
        return Peeked(deliveries=deliveries)

    async def delivery(self, request: HeldDelivery, caller: str) -> DeliveryRecord:
        stream, subject = self._pipeline.consumers.address((caller, request.subscription))
        message = await self._pipeline.connection.jetstream.get(stream, Token.parse(request.ack).sequence)
        is_there = message and message.subject == subject and not self._outbox.is_forgotten(message.headers)
        record: AnyRecord | None = record_of(message.body) if message and is_there else None
        if isinstance(record, JoinedRecord):
            record = record.with_artifacts(await self._visible(record.members, caller))
        if record is None:
            raise NotFound("that delivery is gone: it was finished, cancelled or forgotten; fetch the next")
        return record

    async def members(self, request: MembersRequest, caller: str) -> Members:
        await self._follower.catch_up()
        return Members(artifacts=list((await self._visible(request.revisions, caller)).values()))

    async def _unfinished(self, subscription: Subscription, limit: int) -> list[Stored]:
        """Those in its stream, and then those that are held back."""
        pipeline = self._pipeline
        found: list[Stored] = []

        def is_enough(page: list[Stored]) -> bool:
            found.extend(each for each in page if not self._outbox.is_forgotten(each.headers))
            return len(found) >= limit or sum(len(each.body) for each in found) > _PAGE_BYTES

        async with aclosing(pipeline.outcomes.shown(subscription)) as pages:
            async for messages in pages:
                if is_enough(messages):
                    return found[:limit]
        async with aclosing(pipeline.gates.held(subscription, headers_only=False)) as held:
            async for messages in held:
                if is_enough(messages):
                    break
        return found[:limit]

    async def _own(self, selection: SelectionT, caller: str) -> SelectionT:
        """Only an operator selects among other agents' entries."""
        owner_for(self._settings, caller, selection.agent, "see other agents' entries")
        await self._follower.catch_up()
        return (
            selection
            if self._settings.is_operator(caller)
            else selection.model_copy(update={"agent": caller})
        )

    async def _visible(self, revisions: list[int], agent: str) -> dict[int, StoredArtifact]:
        log = self._pipeline.log
        return {
            revision: artifact
            for revision, artifact in (await log.artifacts(revisions)).items()
            if artifact.is_visible_to(agent) and log.is_visible(ref_of(artifact.producer, artifact.id), agent)
        }

    async def _shown(self, entries: list[QueueEntry], caller: str) -> list[QueueEntry]:
        operator = self._settings.is_operator(caller)
        named = await self._pipeline.log.artifacts([each.members[0] for each in entries if each.members])
        shown = []
        for entry in entries:
            artifact = entry.artifact or (named.get(entry.members[0]) if entry.members else None)
            # A producer learns how near others' subscriptions came, but not what they ask for.
            misses = [
                miss if operator or miss.agent == caller else miss.model_copy(update={"scores": []})
                for miss in entry.near_misses
            ]
            shown.append(entry.model_copy(update={"artifact": artifact, "near_misses": misses}))
        return shown

    def _record(self, message: Stored) -> AnyRecord:
        entry = DeadEntry.decode(message.body)
        if entry.artifact:
            return DeliveryRecord(**entry.delivery, artifact=entry.artifact)
        return JoinedRecord(**entry.delivery | {"members": entry.members})

    async def _discarded(self, records: list[AnyRecord]) -> list[Row]:
        """Rows that end the dead copy of each."""
        recorded = await self._pipeline.history.read(r for each in records for r in revisions_in(each))
        return [
            Ended(
                revision,
                ended.subscription,
                sequence,
                "discarded",
                "it was discarded from the dead queue",
                ended.attempts,
            )
            for record in records
            for revision in revisions_in(record)
            for delivery in deliveries_in(recorded[revision])
            for sequence, ended in delivery.copies.items()
            if ended and ended.state == "dead" and str(ended.subscription) == record.id.split("-")[2]
        ]

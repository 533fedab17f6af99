"""Storing deliveries and entries of the built-in queues.

Each has a message id that starts `<ref>-<revision>-`. By it the server drops a repeat, and the eraser
finds what a forgotten artifact has left behind without reading any text.
"""

from collections.abc import Sequence
from typing import Any

from prometheus_client import Counter

from sembus_core.limits import MAX_CAUSAL_DEPTH
from sembus_core.log import LogReader, Published, Rejected
from sembus_core.nats import MESSAGE_ID, Connection, Outgoing, Stream
from sembus_core.nats.connection import HEADER_ROOM
from sembus_core.protocol.deliveries import DeliveryRecord, QueueEntry, Verdict
from sembus_core.protocol.names import shard_of
from sembus_router.matching.matcher import Decision

_DELIVERIES = Counter("sembus_deliveries", "Deliveries made", ["degraded"])
_QUEUED = Counter("sembus_queued", "Entries made in the built-in queues", ["queue"])
_BY_DEGRADED = {flag: _DELIVERIES.labels(str(flag).lower()) for flag in (False, True)}
_BY_QUEUE = {name: _QUEUED.labels(name) for name in ("rejected", "unmatched", "dead")}
_BODY_SHOWN = 1000


class DeadEntry(QueueEntry):
    """Stored format: `delivery` is what a retry needs beside the artifact."""

    delivery: dict[str, Any]


def origin_of(message_id: str) -> tuple[str, int]:
    ref, revision, _ = message_id.split("-", 2)
    return ref, int(revision)


class Outbox:
    def __init__(self, connection: Connection, log: LogReader) -> None:
        self._connection = connection
        self._log = log
        self._addresses: dict[tuple[str, str], tuple[Stream, str]] = {}

    def address(self, agent: str, name: str) -> tuple[Stream, str]:
        """The stream and the subject of a subscription's deliveries."""
        if (agent, name) not in self._addresses:
            connection, shard = self._connection, shard_of(name)
            stream = connection.streams.deliveries(agent, shard)
            self._addresses[agent, name] = stream, connection.subjects.delivery(agent, shard, name)
        return self._addresses[agent, name]

    def delivery(self, entry: Published, decision: Decision) -> Outgoing:
        member, artifact = decision.rule.subscription, entry.artifact
        record = DeliveryRecord(
            id=f"{entry.ref}-{artifact.revision}-{member.id}",
            subscription=member.spec.name,
            artifact=artifact,
            score=decision.score,
            scores=decision.scores,
            probability=decision.probability,
            passage=decision.passage,
            degraded=decision.check == "degraded",
        )
        if artifact.depth >= MAX_CAUSAL_DEPTH:
            reason = f"{artifact.depth} handlers in a row led to it, which looks like a loop"
            return self.dead(member.agent, record, reason, "loop")
        message = self.to_subscriber(member.agent, record, record.id)
        if not self._fits(message.body):
            return self.refused(entry, "with its envelope and passage it is too large to deliver; split it")
        return message

    def to_subscriber(self, agent: str, record: DeliveryRecord, message_id: str) -> Outgoing:
        _BY_DEGRADED[record.degraded].inc()
        return Outgoing(*self.address(agent, record.subscription), record.encode(), {MESSAGE_ID: message_id})

    def dead(self, agent: str, record: DeliveryRecord, reason: str, occasion: object) -> Outgoing:
        entry = DeadEntry(
            queue="dead",
            agent=agent,
            reason=reason,
            artifact=record.artifact,
            subscription=record.subscription,
            delivery_id=record.id,
            delivery=record.model_dump(mode="json", exclude={"artifact"}),
        )
        return self._queued(entry, f"{record.id}-dead-{occasion}")

    def unmatched(self, entry: Published, near_misses: list[Verdict]) -> Outgoing:
        artifact = entry.artifact
        queued = QueueEntry(
            queue="unmatched",
            agent=artifact.producer,
            reason="no subscription matched",
            artifact=artifact,
            near_misses=near_misses,
        )
        if not self._fits(queued.encode(), room=0):
            queued = queued.model_copy(update={"artifact": None, "id": artifact.id, "near_misses": []})
        return self._queued(queued, f"{entry.ref}-{artifact.revision}-unmatched")

    def rejected(self, entry: Rejected) -> Outgoing:
        queued = QueueEntry(
            queue="rejected",
            agent=entry.producer,
            reason=entry.reason[:_BODY_SHOWN],
            id=entry.id,
            subject=entry.subject,
            body=entry.body[:_BODY_SHOWN].decode(errors="replace"),
        )
        return self._queued(queued, f"{entry.ref}-{entry.sequence}-rejected")

    def refused(self, entry: Published, reason: str) -> Outgoing:
        """For an artifact that can be read, but not routed."""
        artifact = entry.artifact
        subject = self._connection.subjects.publish(artifact.producer, artifact.type)
        return self.rejected(
            Rejected(artifact.revision, entry.ref, artifact.producer, artifact.id, subject, b"", reason)
        )

    async def store(self, messages: Sequence[Outgoing]) -> None:
        messages = [message for message in messages if not self._is_forgotten(message)]
        sequences = await self._connection.store_many(messages)
        for message, sequence in zip(messages, sequences, strict=True):
            if self._is_forgotten(message):  # meanwhile, so the eraser may have been here already
                await self._connection.jetstream.erase(message.stream, sequence)

    def _is_forgotten(self, message: Outgoing) -> bool:
        return self._log.is_forgotten(*origin_of(message.headers[MESSAGE_ID]))

    def _queued(self, entry: QueueEntry, message_id: str) -> Outgoing:
        _BY_QUEUE[entry.queue].inc()
        subject = self._connection.subjects.queue(entry.queue, entry.agent)
        return Outgoing(self._connection.streams.queues, subject, entry.encode(), {MESSAGE_ID: message_id})

    def _fits(self, body: bytes, room: int = 16 * 1024) -> bool:
        """By default with room for the error, should it end in the dead queue."""
        return len(body) + room + HEADER_ROOM <= self._connection.nc.max_payload

"""Storing deliveries and entries of the built-in queues.

Each has a message id by which the server drops a repeat. If it holds a copy of an artifact, that id starts
`<ref>-<revision>-`, so the eraser finds what a forgotten artifact has left behind without reading any text.
"""

from collections.abc import Sequence
from typing import Any

from prometheus_client import Counter

from sembus_core.log import LogReader, Published, Rejected
from sembus_core.nats import MESSAGE_ID, Connection, Outgoing
from sembus_core.nats.connection import HEADER_ROOM
from sembus_core.protocol.deliveries import DeliveryRecord, JoinedRecord, QueueEntry, Verdict
from sembus_router.delivery.consumers import Consumers
from sembus_router.subscriptions.state import Key

JOINED = "joined"  # in place of a ref, where a message only names artifacts

_DELIVERIES = Counter("sembus_deliveries", "Deliveries made", ["degraded"])
_QUEUED = Counter("sembus_queued", "Entries made in the built-in queues", ["queue"])
_BY_DEGRADED = {flag: _DELIVERIES.labels(str(flag).lower()) for flag in (False, True)}
_BY_QUEUE = {name: _QUEUED.labels(name) for name in ("rejected", "unmatched", "dead")}
_BODY_SHOWN = 1000

AnyRecord = DeliveryRecord | JoinedRecord


class DeadEntry(QueueEntry):
    """Stored format: `delivery` is what a retry needs beside the artifact."""

    delivery: dict[str, Any]


def origin_of(message_id: str) -> tuple[str, int]:
    ref, revision, _ = message_id.split("-", 2)
    return ref, int(revision)


def record_of(body: bytes) -> AnyRecord:
    return (JoinedRecord if JoinedRecord.is_one(body) else DeliveryRecord).decode(body)


def revisions_in(record: AnyRecord) -> list[int]:
    return record.members if isinstance(record, JoinedRecord) else [record.artifact.revision]


class Outbox:
    def __init__(self, connection: Connection, log: LogReader, consumers: Consumers) -> None:
        self._connection = connection
        self._log = log
        self._consumers = consumers

    def delivery(self, key: Key, message_id: str, body: bytes, degraded: bool = False) -> Outgoing:
        """The message's id is the record's, with a suffix where it is a deliberate second copy."""
        _BY_DEGRADED[degraded].inc()
        return Outgoing(*self._consumers.address(key), body, {MESSAGE_ID: message_id})

    def dead(self, agent: str, record: AnyRecord, reason: str, occasion: object) -> Outgoing:
        entry = DeadEntry(
            queue="dead",
            agent=agent,
            reason=reason,
            artifact=record.artifact if isinstance(record, DeliveryRecord) else None,
            members=record.members if isinstance(record, JoinedRecord) else [],
            subscription=record.subscription,
            delivery_id=record.id,
            delivery=record.model_dump(mode="json", exclude={"artifact"}),
        )
        if not self.fits(entry.encode(), room=0):
            bare = {"id": record.id, "subscription": record.subscription}
            entry = entry.model_copy(
                update={"artifact": None, "members": revisions_in(record), "delivery": bare}
            )
        return self._queued(entry, f"{record.id}-dead-{occasion}")

    def unmatched(
        self, entry: Published, near_misses: list[Verdict], reason: str = "no subscription matched"
    ) -> Outgoing:
        artifact = entry.artifact
        queued = QueueEntry(
            queue="unmatched",
            agent=artifact.producer,
            reason=reason,
            artifact=artifact,
            near_misses=near_misses,
        )
        if not self.fits(queued.encode()):
            named = {"artifact": None, "id": artifact.id, "members": [artifact.revision], "near_misses": []}
            queued = queued.model_copy(update=named)
        return self._queued(queued, f"{entry.ref}-{artifact.revision}-unmatched")

    def rejected(self, entry: Rejected) -> Outgoing:
        queued = QueueEntry(
            queue="rejected",
            agent=entry.producer,
            reason=entry.reason[:_BODY_SHOWN],
            id=entry.id[: 16 * _BODY_SHOWN],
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

    async def store(self, messages: Sequence[Outgoing]) -> list[int]:
        """The sequence of each; 0 for those of forgotten artifacts, which are left out."""
        kept = [place for place, message in enumerate(messages) if not self.is_forgotten(message.headers)]
        stored = await self._connection.store_many([messages[place] for place in kept])
        sequences = [0] * len(messages)
        for place, sequence in zip(kept, stored, strict=True):
            sequences[place] = sequence
            if self.is_forgotten(messages[place].headers):  # meanwhile, so the eraser may have been here
                await self._connection.jetstream.erase(messages[place].stream, sequence)
        return sequences

    def is_forgotten(self, headers: dict[str, str]) -> bool:
        ref, revision = origin_of(headers[MESSAGE_ID])
        return ref != JOINED and self._log.is_forgotten(ref, revision)

    def fits(self, body: bytes, room: int = 16 * 1024) -> bool:
        """By default with room for what is added when it ends in a queue."""
        return len(body) + room + HEADER_ROOM <= self._connection.nc.max_payload

    def _queued(self, entry: QueueEntry, message_id: str) -> Outgoing:
        _BY_QUEUE[entry.queue].inc()
        subject = self._connection.subjects.queue(entry.queue, entry.agent)
        return Outgoing(self._connection.streams.queues, subject, entry.encode(), {MESSAGE_ID: message_id})

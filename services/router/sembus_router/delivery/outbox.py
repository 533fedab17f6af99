"""Storing deliveries and entries of the built-in queues.

Each has a message id by which the server drops a repeat. If it holds a copy of an artifact, that id starts
`<ref>-<revision>-`, so the eraser finds what a forgotten artifact has left behind without reading any text.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from prometheus_client import Counter

from sembus_core.log import LogReader, Published, Rejected
from sembus_core.nats import MESSAGE_ID, Connection, Outgoing, Stored
from sembus_core.nats.connection import HEADER_ROOM
from sembus_core.protocol.deliveries import DeliveryRecord, JoinedRecord, QueueEntry, Verdict
from sembus_core.protocol.names import is_type
from sembus_router.delivery.consumers import Consumers, is_limited
from sembus_router.delivery.gate import Gate
from sembus_router.subscriptions.state import Key, Subscription, SubscriptionState

JOINED = "joined"  # in place of a ref, where a message only names artifacts
THREAD_HEADER = "Sembus-Thread-Key"
SINCE_HEADER = "Sembus-Since"  # on a later copy of a delivery: when the first was stored, in nanoseconds

_DELIVERIES = Counter("sembus_deliveries", "Deliveries made", ["degraded"])
_QUEUED = Counter("sembus_queued", "Entries made in the built-in queues", ["queue"])
_BY_DEGRADED = {flag: _DELIVERIES.labels(str(flag).lower()) for flag in (False, True)}
_BY_QUEUE = {name: _QUEUED.labels(name) for name in ("rejected", "unmatched", "dead")}
_BODY_SHOWN = 1000  # bytes of a rejected message, and characters of the reason
_ID_SHOWN = 16_000  # characters
_QUEUE_ROOM_BYTES = 16 * 1024
_ENTRY_LIFE = {"Nats-TTL": "168h"}  # of an entry of `unmatched` or `rejected`
_NO_LABEL = "~"  # which no name has

AnyRecord = DeliveryRecord | JoinedRecord


class DeadEntry(QueueEntry):
    """Stored format: `delivery` is what a retry needs beside the artifact."""

    delivery: dict[str, Any]


@dataclass(slots=True, kw_only=True)
class Gated(Outgoing):
    """A delivery that may have to wait for its thread's turn, or for room under a limit."""

    subscription: Subscription
    thread: str


class Gatekeeper(Protocol):
    async def admit(self, messages: Sequence[Gated]) -> list[Gate | None]: ...
    def stored(self, gate: Gate, message: Gated, sequence: int) -> None: ...
    async def know(self, sequence: int) -> None: ...
    def doubt(self) -> None: ...


def since_ns(message: Stored) -> int:
    return int(message.headers.get(SINCE_HEADER, message.time_ns))


def thread_of(record: AnyRecord) -> str | None:
    return record.artifact.thread_key if isinstance(record, DeliveryRecord) else None


def origin_of(message_id: str) -> tuple[str, int]:
    ref, revision, _ = message_id.split("-", 2)
    return ref, int(revision)


def labels_of(entry: QueueEntry) -> tuple[str, str]:
    """Its subscription and its type. They end its subject, so the server can select and count by them."""
    type = entry.artifact.type if entry.artifact else (entry.subject or "").split(".", 3)[-1]
    return entry.subscription or _NO_LABEL, type if is_type(type) else _NO_LABEL


def record_of(body: bytes) -> AnyRecord:
    return (JoinedRecord if JoinedRecord.is_one(body) else DeliveryRecord).decode(body)


def revisions_in(record: AnyRecord) -> list[int]:
    return record.members if isinstance(record, JoinedRecord) else [record.artifact.revision]


class Outbox:
    gates: Gatekeeper

    def __init__(
        self, connection: Connection, log: LogReader, state: SubscriptionState, consumers: Consumers
    ) -> None:
        self._connection = connection
        self._log = log
        self._state = state
        self._consumers = consumers

    def delivery(
        self, key: Key, message_id: str, body: bytes, degraded: bool = False, thread: str | None = None
    ) -> Outgoing:
        """The message's id is the record's, with a suffix where it is a deliberate second copy."""
        _BY_DEGRADED[degraded].inc()
        return self._copy(key, body, {MESSAGE_ID: message_id}, thread)

    def again(self, subscription: Subscription, earlier: Stored, record: AnyRecord) -> Outgoing:
        """A copy that takes the place of an earlier one."""
        first_id = earlier.headers[MESSAGE_ID].partition("-again-")[0]
        headers = {MESSAGE_ID: f"{first_id}-again-{earlier.sequence}", SINCE_HEADER: str(since_ns(earlier))}
        return self._copy(subscription.key, record.encode(), headers, thread_of(record))

    def released(self, subscription: Subscription, held: Stored) -> Gated:
        thread = held.headers.get(THREAD_HEADER, "")
        headers = {MESSAGE_ID: held.headers[MESSAGE_ID], SINCE_HEADER: str(since_ns(held))}
        return self._gated(subscription, held.body, headers, thread)

    def dead(self, agent: str, record: AnyRecord, reason: str, occasion: object) -> Outgoing:
        entry = DeadEntry(
            queue="dead",
            agent=agent,
            reason=reason,
            artifact=record.artifact if isinstance(record, DeliveryRecord) else None,
            members=record.members if isinstance(record, JoinedRecord) else [],
            subscription=record.subscription,
            delivery_id=record.id,
            delivery=record.model_dump(mode="json", exclude={"artifact", "attempt"}),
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
            id=entry.id[:_ID_SHOWN],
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
        """The sequence of each; 0 for a delivery that is held back, and for a forgotten artifact's."""
        gated = {place: each for place, each in enumerate(messages) if isinstance(each, Gated)}
        if not gated:
            return await self.store_as_addressed(messages)
        gates = dict(zip(gated, await self.gates.admit([*gated.values()]), strict=True))
        held = {place: self._held(gated[place]) for place, gate in gates.items() if gate is None}
        try:
            sequences = await self.store_as_addressed(
                [held.get(at, each) for at, each in enumerate(messages)]
            )
        except BaseException:
            self.gates.doubt()
            raise
        for place, gate in gates.items():
            if gate:
                self.gates.stored(gate, gated[place], sequences[place])
        await self.gates.know(max((sequences[place] for place in held), default=0))
        return [0 if place in held else sequence for place, sequence in enumerate(sequences)]

    async def store_as_addressed(self, messages: Sequence[Outgoing]) -> list[int]:
        """Those of forgotten artifacts are left out."""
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

    def fits(self, body: bytes, room: int = _QUEUE_ROOM_BYTES) -> bool:
        """By default with room for what is added when it ends in a queue."""
        return len(body) + room + HEADER_ROOM <= self._connection.nc.max_payload

    def _copy(self, key: Key, body: bytes, headers: dict[str, str], thread: str | None) -> Outgoing:
        subscription = self._state.members.get(key)
        if subscription and (thread or is_limited(subscription.spec)):
            return self._gated(subscription, body, headers, thread or "")
        return Outgoing(*self._consumers.address(key), body, headers)

    def _gated(self, subscription: Subscription, body: bytes, headers: dict[str, str], thread: str) -> Gated:
        if thread:
            headers[THREAD_HEADER] = thread
        stream, subject = self._consumers.address(subscription.key)
        return Gated(stream, subject, body, headers, subscription=subscription, thread=thread)

    def _held(self, message: Gated) -> Outgoing:
        subject = self._connection.subjects.held(message.subscription.id)
        return replace(message, stream=self._connection.streams.held, subject=subject)

    def entry(self, queue: str, entry: QueueEntry, message_id: str) -> Outgoing:
        """A dead entry stays until it is resolved, or for as long as the user lets deliveries wait."""
        connection = self._connection
        headers = {MESSAGE_ID: message_id}
        if queue != "dead" and connection.settings.delivery_max_age is None:
            headers |= _ENTRY_LIFE
        subject = connection.subjects.queue(queue, entry.agent, *labels_of(entry))
        return Outgoing(connection.streams.queues, subject, entry.encode(), headers)

    def _queued(self, entry: QueueEntry, message_id: str) -> Outgoing:
        _BY_QUEUE[entry.queue].inc()
        return self.entry(entry.queue, entry, message_id)

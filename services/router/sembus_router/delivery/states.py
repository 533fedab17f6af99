"""What became of a delivery, from its rows, its subscriber's answers and its consumer. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sembus_core.protocol.history import DeliveryState
from sembus_router.history.rows import Answer, Delivered, Ended, Joined, Timed

UNFINISHED = ("waiting", "working")


class ConsumerView(NamedTuple):
    """Sequences in a subscription's stream."""

    first: int = 0  # the oldest that is still kept
    floor: int = 0  # all up to here are finished
    handed: int = 0  # all up to here were handed out
    ended_ns: int | None = None  # when the subscription ended


class Outcome(NamedTuple):
    state: DeliveryState
    attempts: int = 0
    finished_ns: int | None = None
    detail: str | None = None


@dataclass
class RecordedDelivery:
    """One artifact's way to one subscription. A retry, or a repeat after a crash, is another copy of it."""

    origin: Delivered
    time_ns: int
    copies: dict[int, Ended | None] = field(default_factory=dict)  # by sequence, the latest last
    ended_ns: dict[int, int] = field(default_factory=dict)
    first: int | None = None  # of the join or batch that it left in

    @property
    def sequences(self) -> list[int]:
        return [sequence for sequence in self.copies if sequence]

    def outcome(self, consumer: ConsumerView, answers: Mapping[int, Sequence[Answer]]) -> Outcome:
        outcomes = [
            outcome_of(sequence, answers.get(sequence, ()), consumer, ended, self.ended_ns.get(sequence))
            for sequence, ended in self.copies.items()
        ]
        acked = [each for each in outcomes if each.state == "acked"]
        return (acked or outcomes[-1:])[0]._replace(attempts=sum(each.attempts for each in outcomes))


def deliveries_in(rows: Sequence[Timed]) -> list[RecordedDelivery]:
    found: dict[tuple[int, int], RecordedDelivery] = {}
    latest: dict[int, RecordedDelivery] = {}
    # A join may close, on another router, before its last member's row is stored.
    for time_ns, row in sorted(rows, key=lambda timed: timed[0]):
        if isinstance(row, Delivered) and row.via != "unrecorded":
            known = latest.get(row.subscription) if row.via == "retry" else None
            delivery = known or found.setdefault(
                (row.subscription, row.source), RecordedDelivery(row, time_ns)
            )
            latest[row.subscription] = delivery
            if row.via == "assign":
                delivery.origin, delivery.time_ns = row, time_ns
                delivery.copies.pop(0, None)
            if row.sequence or row.via == "assign" or not delivery.copies:
                delivery.copies.setdefault(row.sequence, None)
        elif isinstance(row, Joined) and row.subscription in latest:
            delivery = latest[row.subscription]
            delivery.copies.setdefault(row.sequence, None)
            delivery.copies.pop(0, None)
            delivery.first = row.first
        elif isinstance(row, Ended):
            for delivery in found.values():
                if delivery.origin.subscription == row.subscription and row.sequence in delivery.copies:
                    delivery.copies[row.sequence], delivery.ended_ns[row.sequence] = row, time_ns
    return list(found.values())


def outcome_of(
    sequence: int,
    answers: Sequence[Answer],
    consumer: ConsumerView,
    ended: Ended | None = None,
    ended_ns: int | None = None,
) -> Outcome:
    attempts = max((each.attempt for each in answers if not (ended and each.kind == "term")), default=0)
    acked_ms = next((each.time_ms for each in answers if each.kind == "ack"), None)
    if ended and (acked_ms is None or ended.state == "rerouted"):
        return Outcome(ended.state, max(attempts, ended.attempts), ended_ns, ended.detail)
    if acked_ms:
        return Outcome("acked", attempts, acked_ms * 10**6)
    for answer in answers:
        if answer.kind == "term":
            return Outcome("discarded", attempts, answer.time_ms * 10**6, "its subscriber gave it up")
    if consumer.ended_ns:
        return Outcome("discarded", attempts, consumer.ended_ns, "its subscription ended")
    if not sequence:
        return Outcome("waiting")
    if sequence < consumer.first:
        return Outcome("expired", attempts)
    if sequence <= consumer.floor:  # the server's report was lost
        return Outcome("acked", max(attempts, 1))
    if sequence > consumer.handed or answers:
        return Outcome("waiting", attempts)
    return Outcome("working", 1)

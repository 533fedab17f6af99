"""What became of an artifact's deliveries, from its rows, the reports and the consumers. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sembus_core.protocol.history import DeliveryState
from sembus_router.delivery.life import UNFINISHED, Report, life_of
from sembus_router.history.rows import Delivered, Ended, Issued, Joined, Timed

__all__ = ["UNFINISHED", "ConsumerView", "Outcome", "RecordedDelivery", "deliveries_in", "outcome_of"]

_ONE_OF_MANY = ("assign", "decline")  # ways by which an artifact can come to one subscription again


class ConsumerView(NamedTuple):
    """Where a subscription's consumer stands in its stream."""

    floor: int = 0  # the server is done with all up to this sequence
    handed: int = 0  # all up to this sequence were handed out
    waiting: int = 0
    working: int = 0
    repeated: int = 0  # stored copies that were handed out again, or that the server returned
    ended_ns: int | None = None  # when the subscription ended


class Outcome(NamedTuple):
    state: DeliveryState
    attempts: int = 0
    finished_ns: int | None = None
    detail: str | None = None
    note: int = 0  # see `Ended`


@dataclass
class RecordedDelivery:
    """One artifact's way to one subscription. A retry, or a repeat after a crash, is another copy of it.

    A copy that is held back, or waits in a join or a batch, has the sequence 0.
    """

    origin: Delivered
    time_ns: int
    copies: dict[int, Ended | None] = field(default_factory=dict)  # by sequence, the latest last
    ended_ns: dict[int, int] = field(default_factory=dict)
    first: int | None = None  # of the join or batch that it left in

    @property
    def sequences(self) -> list[int]:
        return [sequence for sequence in self.copies if sequence]

    def add_copy(self, sequence: int) -> None:
        """The new copy takes the place of one that was held back."""
        self.copies.pop(0, None)
        self.copies.setdefault(sequence, None)

    def outcome(self, consumer: ConsumerView, reports: Mapping[int, Sequence[Report]]) -> Outcome:
        outcomes = [
            outcome_of(sequence, reports.get(sequence, ()), consumer, ended, self.ended_ns.get(sequence))
            for sequence, ended in self.copies.items()
        ]
        deciding = next((each for each in outcomes if each.state == "acked"), outcomes[-1])
        return deciding._replace(attempts=sum(each.attempts for each in outcomes))


def deliveries_in(rows: Sequence[Timed]) -> list[RecordedDelivery]:
    """In the order in which they were made."""
    found: list[RecordedDelivery] = []
    latest: dict[int, RecordedDelivery] = {}
    # A join may close, on another router, before its last member's row is stored.
    for time_ns, row in sorted(rows, key=lambda timed: timed[0]):
        if isinstance(row, Delivered) and row.via != "unrecorded":
            delivery = latest.get(row.subscription) if row.via == "retry" else _repeated(found, row)
            if delivery is None:
                delivery = latest[row.subscription] = RecordedDelivery(row, time_ns)
                found.append(delivery)
            if row.sequence or row.via == "retry" or not delivery.copies:
                delivery.add_copy(row.sequence)
        elif isinstance(row, Joined | Issued) and row.subscription in latest:
            latest[row.subscription].add_copy(row.sequence)
            if isinstance(row, Joined):
                latest[row.subscription].first = row.first
        elif isinstance(row, Ended):
            _end(found, row, time_ns)
    return found


def _repeated(found: list[RecordedDelivery], row: Delivered) -> RecordedDelivery | None:
    """The delivery that a row records once more, as after a crash."""
    for delivery in reversed(found):
        if (delivery.origin.subscription, delivery.origin.source) != (row.subscription, row.source):
            continue
        if row.via not in _ONE_OF_MANY:
            if delivery.origin.via not in _ONE_OF_MANY:
                return delivery
        elif row.sequence in delivery.copies and (row.sequence or delivery.copies[0] is None):
            return delivery
    return None


def _end(found: list[RecordedDelivery], row: Ended, time_ns: int) -> None:
    for delivery in reversed(found):
        if delivery.origin.subscription == row.subscription and row.sequence in delivery.copies:
            delivery.copies[row.sequence] = row
            delivery.ended_ns[row.sequence] = time_ns
            return


def outcome_of(
    sequence: int,
    reports: Sequence[Report],
    consumer: ConsumerView,
    ended: Ended | None = None,
    ended_ns: int | None = None,
) -> Outcome:
    """Of one copy. Its `attempts` are those that it used up, and the one that is running or finished it."""
    returned = any(report.kind == "returned" for report in reports)
    if ended or returned:
        # The router took this copy away, and the server reports that as if a worker had given it up.
        reports = [report for report in reports if report.kind != "term"]
    life = life_of(reports)
    attempts = life.failures + (life.state != "waiting")
    # A worker's acknowledgement stands, unless the worker itself had passed the delivery on.
    if ended and (life.state != "acked" or ended.state in ("rerouted", "declined")):
        return Outcome(ended.state, max(attempts, ended.attempts), ended_ns, ended.detail, ended.note)
    if life.state not in UNFINISHED:
        finished_ns = next(each.time_ms for each in reports if each.kind in ("ack", "term")) * 10**6
        detail = "its subscriber gave it up" if life.state == "discarded" else None
        return Outcome(life.state, attempts, finished_ns, detail)
    if consumer.ended_ns:
        return Outcome("discarded", attempts, consumer.ended_ns, "its subscription ended")
    if not sequence or returned or sequence > consumer.handed:
        return Outcome("waiting", attempts)
    if sequence <= consumer.floor:  # the server's report was lost
        return Outcome("acked", attempts + 1)
    return Outcome("waiting", attempts) if reports else Outcome("working", 1)

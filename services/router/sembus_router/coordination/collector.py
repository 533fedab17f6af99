"""One subscription's joins or batches, as a router has them in hand."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from sembus_core.protocol.subscriptions import SubscriptionSpec
from sembus_router.coordination.collecting import Collecting, Result
from sembus_router.coordination.recorded import RecordedFold
from sembus_router.coordination.records import Arrival, CollectorRecord, terms_of

_REMOVALS_PER_RECORD = 4_000


class Change(NamedTuple):
    """What a record adds, beside the removals that are pending."""

    spec: SubscriptionSpec | None = None  # None leaves the terms as they are
    arrivals: Sequence[Arrival] = ()
    until_ns: int = 0


class Overdue(NamedTuple):
    """A time at which something was due. It has passed once all that the log held then is routed."""

    time_ns: int
    log_end: int


@dataclass(slots=True, eq=False)
class Collector:
    fold: RecordedFold[Collecting]
    delivered: int = 0  # results, counted as the fold does
    overdue: Overdue | None = None
    removals: dict[str, tuple[int, str]] = field(default_factory=dict)  # by ref, until they are stored

    def remove(self, ref: str, below: int, reason: str) -> None:
        """Note that the waiting revision of `ref` is to leave, if it is under `below`."""
        if self._waits(ref, below):
            self.removals[ref] = below, reason

    def drop_stored_removals(self) -> None:
        self.removals = {
            ref: (below, reason) for ref, (below, reason) in self.removals.items() if self._waits(ref, below)
        }

    def record(self, change: Change) -> CollectorRecord:
        terms = self.fold.state.terms
        removals = islice(self.removals.items(), _REMOVALS_PER_RECORD)
        return CollectorRecord(
            terms=terms_of(change.spec, terms) if change.spec else terms,
            arrivals=tuple(change.arrivals),
            removals=tuple((ref, below, reason) for ref, (below, reason) in removals),
            until_ns=change.until_ns,
            stored=self.delivered,
            written_ns=time.time_ns(),
        )

    def undelivered(self) -> list[Result]:
        state = self.fold.state
        return state.results[max(self.delivered - state.stored, 0) :]

    def note_delivered(self) -> None:
        self.delivered = self.fold.state.stored + len(self.fold.state.results)

    def _waits(self, ref: str, below: int) -> bool:
        member = self.fold.state.members.get(ref)
        return member is not None and member.revision < below

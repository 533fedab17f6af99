"""The life of a delivery: its states, and what each event makes of each. No I/O.

Clients only report events. The router applies this table, so the same rules hold for every client.
"""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

from sembus_core.protocol.history import DeliveryState

Event = Literal[
    "hand_out",  # a worker takes it
    "ack",
    "hand_back",  # `nak`, `RetryAfter`, or a worker that stops
    "fail",
    "time_out",  # `ack_wait` is over: the worker died, hung or was cut off
    "bury",  # a failure that no further attempt could mend, or a deadline with nobody to escalate to
    "decline",
    "reroute",  # to another subscription: by a worker, a person or a deadline
    "cancel",
    "expire",
    "discard",
    "retry",  # out of the dead queue
]

UNFINISHED: tuple[DeliveryState, ...] = ("waiting", "working")
LONGEST_BACKOFF_SECONDS = 60.0

# A worker whose time is up may still answer, so `ack` and `decline` also hold for a delivery that waits.
_ENDS: dict[Event, DeliveryState] = {
    "ack": "acked",
    "bury": "dead",
    "decline": "declined",
    "reroute": "rerouted",
    "cancel": "cancelled",
    "expire": "expired",
    "discard": "discarded",
}

# An event that a state does not list changes nothing: it came late, or twice.
TABLE: dict[DeliveryState, dict[Event, DeliveryState]] = {
    "waiting": {"hand_out": "working", **_ENDS},
    "working": {"hand_back": "waiting", "fail": "waiting", "time_out": "waiting", **_ENDS},
    "dead": {"retry": "waiting", "discard": "discarded"},
    "acked": {},
    "declined": {},
    "rerouted": {},
    "cancelled": {},
    "expired": {},
    "discarded": {},
}

_USES_AN_ATTEMPT: tuple[Event, ...] = ("fail", "time_out")

ReportKind = Literal["ack", "nak", "term", "fail", "returned"]

_REPORTED: dict[ReportKind, Event] = {
    "ack": "ack",
    "nak": "hand_back",
    "term": "discard",
    "fail": "fail",
    "returned": "time_out",
}


class Report(NamedTuple):
    """Stored format: what became of one handing out of a copy.

    `returned` says that the server has stopped handing this copy out, and leaves the rest to the router.
    """

    sequence: int
    kind: ReportKind
    handouts: int  # how often the server had handed the copy out by then
    time_ms: int


class Life(NamedTuple):
    state: DeliveryState = "waiting"
    failures: int = 0  # the attempts that are used up
    handouts: int = 0

    @property
    def attempt(self) -> int:
        """The number of the attempt that is running, or comes next."""
        return self.failures + 1

    def after(self, event: Event, max_attempts: float = math.inf) -> "Life":
        state = TABLE[self.state].get(event)
        if state is None:
            return self
        if event == "retry":
            return Life()
        failures = self.failures + (event in _USES_AN_ATTEMPT)
        handouts = self.handouts + (event == "hand_out")
        return Life(state, failures, handouts).within(max_attempts)

    def within(self, max_attempts: float) -> "Life":
        """A delivery that has no attempt left does not wait for another."""
        if self.state == "waiting" and self.failures >= max_attempts:
            return self._replace(state="dead")
        return self

    def at_handout(self, number: int) -> "Life":
        """The server reports no timeout, but hands the copy out again after each."""
        missed = number - self.handouts
        if missed <= 0 or self.state not in UNFINISHED:
            return self
        timeouts = missed - (self.state == "waiting")
        return Life("working", self.failures + timeouts, number)


def life_of(reports: Iterable[Report], first_attempt: int = 1) -> Life:
    """The life of one copy, which carries on at `first_attempt`."""
    life = Life(failures=first_attempt - 1)
    for report in reports:
        is_late = report.handouts < life.handouts and report.kind in ("nak", "fail")
        if not is_late:
            life = life.at_handout(report.handouts).after(_REPORTED[report.kind])
    return life


def backoff_of(life: Life, backoff: float) -> float:
    """Seconds until the next attempt: `backoff`, doubled for each earlier failure."""
    doubled = backoff * 2.0 ** min(life.failures - 1, 32)
    return min(doubled, max(backoff, LONGEST_BACKOFF_SECONDS))

"""What the clients of a chaos run saw. Times are `time.monotonic()`, which all processes share."""

from collections import defaultdict
from dataclasses import dataclass, field

GROUP = "group"  # stands for whichever member wins

# The subscriptions that have rules of their own, and their options.
PARKED = "parked"  # paused until the traces have been read
FRAGILE, MAX_ATTEMPTS = "fragile", 2
JOINED, WITHIN = "joined", 8
BATCHED, BATCH_SIZE, BATCH_WAIT = "batched", 5, 2
URGENT, ESCALATED, DEADLINE = "urgent", "escalated", 4
TICK = 1


@dataclass
class Publish:
    """One attempt. Without a revision it was not acknowledged, and may or may not be stored."""

    serial: int
    id: str
    type: str
    must_reach: set[str]  # subscriptions, or GROUP
    may_reach: set[str] = field(default_factory=set)
    batch: int | None = None  # of `ingest`
    revision: int | None = None
    started: float = 0.0
    ended: float = 0.0
    key: int | None = None  # of a join or a batch
    delay: float = 0.0
    expires: bool = False
    fatal: bool = False  # it kills the worker that handles it


@dataclass(frozen=True)
class Received:
    subscription: str
    serial: int
    delivery_id: str
    time: float = 0.0
    in_group: bool = False
    acked: bool = True  # at once, though a fault may swallow that
    place: int = 0  # in the subscription's stream
    revision: int = 0
    members: tuple[int, ...] = ()  # the serials of its join or batch
    partial: bool = False


@dataclass(frozen=True)
class Trace:
    serial: int
    status: str
    deliveries: tuple[tuple[str, str | None, str], ...]  # subscription, delivery id, state
    complete: bool = True
    final: bool = True  # read once all was quiet
    time: float = 0.0  # when the answer came


@dataclass(frozen=True)
class Tick:
    id: str
    revision: int
    due: float  # by the calendar
    delivery_id: str


@dataclass
class Question:
    answerable: bool
    outcomes: set[str] = field(default_factory=set)  # the answers' ids, or "NoMatch"
    stored: list[str] = field(default_factory=list)  # the ids of the answers that the bus holds


@dataclass
class Turn:
    """A message of a conversation, and what its handler is to do with it."""

    id: str
    thread: int
    number: int
    act: str
    revision: int | None = None
    handlings: list[tuple[str, float]] = field(default_factory=list)  # subscription and time
    streamed: str | None = None  # the parts of the last attempt
    answer: str | None = None
    error: str = ""


@dataclass(frozen=True)
class Lookup:
    """A search for one id by the client that wrote it, after its last write was acknowledged."""

    id: str
    expected: int | None  # the serial, or None once forgotten
    found: int | None


@dataclass
class Ballot:
    """One acknowledged proposal."""

    counted: dict[str, bool] = field(default_factory=dict)  # votes that the bus said it counted
    final_statuses: set[str] = field(default_factory=set)
    recorded: dict[str, bool] = field(default_factory=dict)  # the votes that it shows at the end


@dataclass
class History:
    publishes: dict[int, Publish] = field(default_factory=dict)
    forgets: dict[str, bool] = field(default_factory=dict)  # by id: whether it was acknowledged
    assignments: dict[tuple[int, str], bool] = field(default_factory=dict)  # by serial and target: the same
    received: list[Received] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)
    ticks: list[Tick] = field(default_factory=list)
    questions: dict[str, Question] = field(default_factory=dict)
    turns: dict[str, Turn] = field(default_factory=dict)
    lookups: list[Lookup] = field(default_factory=list)
    ballots: dict[str, Ballot] = field(default_factory=dict)
    decisions: set[tuple[str, str, str]] = field(default_factory=set)  # proposal, status, delivery id
    outages: list[tuple[float, float]] = field(default_factory=list)  # of a server, which may lose answers
    incidents: list[str] = field(default_factory=list)  # crashes and errors that no fault explains

    # Read once all is quiet.
    unmatched: dict[int, bool] = field(default_factory=dict)  # by serial: whether it is resolved
    dead: list[tuple[str, int]] = field(default_factory=list)  # subscription and serial
    stored_ticks: set[tuple[str, int]] = field(default_factory=set)  # id and revision
    # Of ticks and questions, by id: each delivery's id and state, and the ids of what it caused.
    outcomes_traced: dict[str, tuple[list[tuple[str, str]], list[str]]] = field(default_factory=dict)
    views: dict[str, set[int]] = field(default_factory=dict)  # the serials in each index, list and replay
    still_on_disk: set[str] = field(default_factory=set)  # forgotten ids
    interrupted: int = 0  # copies whose erasure the router reported as interrupted

    def acknowledged(self):
        return [publish for publish in self.publishes.values() if publish.revision is not None]

    def arrivals(self):
        """What came, by serial and then by subscription."""
        arrivals = defaultdict(lambda: defaultdict(list))
        for got in self.received:
            arrivals[got.serial][got.subscription].append(got)
        return arrivals

    def outages_between(self, start, end):
        return sum(began <= end and ended >= start for began, ended in self.outages)

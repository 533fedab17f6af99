"""One subscription's open joins or batches: a pure fold over its records, by the times of the streams."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sembus_core.protocol.artifacts import StoredArtifact, digest
from sembus_core.protocol.changes import Whole
from sembus_core.protocol.coordination import MAX_WAITING_MEMBERS
from sembus_core.protocol.subscriptions import SubscriptionSpec


class Terms(NamedTuple):
    """Stored format: what the declaration asks. Each record repeats it, so the fold needs nothing else."""

    shape: str = ""  # changes with the types and the key, and then what is open cannot go on
    types: tuple[str, ...] = ()  # of a join
    size: int = 0  # of a batch
    wait_ns: int | None = None
    deliver_late: bool = True


class Arrival(NamedTuple):
    via: str  # artifacts come in order by each way, so a repeat can be told from a new one
    sequence: int
    revision: int
    ref: str
    slot: int  # its type's place in a join
    key: str | None  # a digest; None if it has none
    problem: str = ""  # and then why
    time_ns: int = 0  # when the log took it; 0 if it comes out of the log's order


class CollectorRecord(Whole):
    """Stored format. Time is the log's, so a router that lags closes nothing early."""

    version: Literal[2] = 2
    terms: Terms
    arrivals: tuple[Arrival, ...] = ()
    removals: tuple[tuple[str, int, str], ...] = ()  # a ref's revisions under this one leave, and why
    until_ns: int = 0  # all that the log took before this time has arrived
    stored: int = 0  # so many results are delivered


class Result(NamedTuple):
    kind: Literal["whole", "partial", "dead", "removed"]
    revisions: list[int]
    reason: str = ""


@dataclass(slots=True, eq=False)
class _Member:
    ref: str
    revision: int
    slot: int
    key: str
    since_ns: int


def terms_of(spec: SubscriptionSpec) -> Terms:
    if join := spec.join:
        types, wait = tuple(spec.type or ()), join.within
        terms = Terms(digest(repr((types, join.by)))[:8], types, deliver_late=join.on_timeout == "deliver")
    elif batch := spec.batch:
        terms, wait = Terms(digest(repr(batch.by))[:8], size=batch.size), batch.wait
    else:
        return Terms()
    return terms._replace(wait_ns=None if wait is None else int(wait * 1e9))


def arrival_of(
    spec: SubscriptionSpec, via: str, sequence: int, ref: str, artifact: StoredArtifact
) -> Arrival:
    arrival = Arrival(via, sequence, artifact.revision, ref, 0, "")
    path = spec.batch.by if spec.batch else None
    if spec.join:
        if artifact.type not in (types := spec.type or []):
            return arrival._replace(key=None, problem="its type is not among the join's")
        arrival = arrival._replace(slot=types.index(artifact.type))
        path = spec.join.by[artifact.type] if isinstance(spec.join.by, dict) else spec.join.by
    if path is None:
        return arrival
    envelope = artifact.envelope() if path.startswith("@") else {}
    value = envelope[path] if path in envelope else _value_at(artifact.payload, path)
    if value is None:
        return arrival._replace(key=None, problem=f"it has no {path!r} to go by; publish it with one")
    if isinstance(value, list | dict):
        problem = f"its {path!r} is a list or an object; a key is a text, a number or a boolean"
        return arrival._replace(key=None, problem=problem)
    whole = isinstance(value, float) and value.is_integer()
    return arrival._replace(key=digest(repr(int(value) if whole else value)))


def _value_at(value: Any, path: str) -> Any:
    """A key may hold dots itself, as column names do."""
    if isinstance(value, list):
        value = {str(place): item for place, item in enumerate(value)}
    if not isinstance(value, dict):
        return None
    if path in value:
        return value[path]
    heads = (at for at, character in enumerate(path) if character == "." and path[:at] in value)
    return next(
        (found for at in heads if (found := _value_at(value[path[:at]], path[at + 1 :])) is not None), None
    )


class Collecting:
    record_type = CollectorRecord

    def __init__(self, limit: int = MAX_WAITING_MEMBERS) -> None:
        self.terms = Terms()
        self.members: OrderedDict[str, _Member] = OrderedDict()  # by ref, the oldest first
        self.results: list[Result] = []  # not yet known to be delivered
        self.stored = 0  # how many came before those
        self.open = 0
        self._limit = limit
        self._queues: dict[tuple[str, int], list[_Member]] = {}  # by key and slot
        self._reached: dict[str, tuple[int, int]] = {}

    def __len__(self) -> int:
        return len(self.members)

    @property
    def next_due_ns(self) -> int | None:
        if not self.members or self.terms.wait_ns is None:
            return None
        return next(iter(self.members.values())).since_ns + self.terms.wait_ns

    def waits_for(self, ref: str) -> list[str]:
        if (member := self.members.get(ref)) is None or not self.terms.types:
            return []
        ahead = self._queues[member.key, member.slot].index(member)
        return [
            t
            for slot, t in enumerate(self.terms.types)
            if len(self._queues.get((member.key, slot), ())) <= ahead
        ]

    def apply(self, record: CollectorRecord, time_ns: int) -> None:
        del self.results[: max(record.stored - self.stored, 0)]
        self.stored = max(self.stored, record.stored)
        for ref, below, reason in record.removals:
            if (member := self.members.get(ref)) and member.revision < below:
                self.results.append(Result("removed", self._take([member]), reason))
        while self.members and record.terms.shape != self.terms.shape:
            self._close_oldest("its subscription changed")
        smaller, self.terms = record.terms.size < self.terms.size, record.terms
        for key, _ in list(self._queues) if smaller else ():
            self._close_if_whole(key)
        for arrival in record.arrivals:
            if arrival.via in ("match", "replay"):
                if (arrival.sequence, arrival.revision) <= self._reached.get(arrival.via, (0, 0)):
                    continue
                self._reached[arrival.via] = arrival.sequence, arrival.revision
            self._pass_time(arrival.time_ns)
            self._arrive(arrival, arrival.time_ns or time_ns)
        self._pass_time(record.until_ns)

    def dump(self) -> tuple[Any, list[Any]]:
        members = [(m.ref, m.revision, m.slot, m.key, m.since_ns) for m in self.members.values()]
        return (self.terms, self.results, self.stored, self._reached), members

    def load(self, head: Any, rows: list[Any]) -> None:
        terms, results, self.stored, reached = head
        self.terms = Terms(*terms)._replace(types=tuple(terms[1]))
        self.results = [Result(*each) for each in results]
        self._reached = {via: (sequence, revision) for via, (sequence, revision) in reached.items()}
        for row in rows:
            self._add(_Member(*row))

    def _pass_time(self, until_ns: int) -> None:
        while (due := self.next_due_ns) is not None and due <= until_ns:
            self._close_oldest("its time was up")

    def _arrive(self, arrival: Arrival, time_ns: int) -> None:
        if old := self.members.get(arrival.ref):
            newer, older = max(old.revision, arrival.revision), min(old.revision, arrival.revision)
            if newer != older:
                self.results.append(Result("removed", [older], f"revision {newer} replaced it"))
            if arrival.revision <= old.revision or (old.key, old.slot) == (arrival.key, arrival.slot):
                old.revision = newer
                return
            self._take([old])
        if arrival.key is None:
            self.results.append(Result("dead", [arrival.revision], arrival.problem))
            return
        member = _Member(arrival.ref, arrival.revision, arrival.slot, arrival.key, time_ns)
        self._add(member)
        self._close_if_whole(arrival.key)
        if len(self.members) > self._limit:
            reason = f"{self._limit:,} artifacts wait in this subscription, which is the limit"
            self.results.append(Result("dead", self._take([member]), reason))

    def _close_if_whole(self, key: str) -> None:
        while self.members and len(members := self._next_of(key)) == (
            self.terms.size or len(self.terms.types)
        ):
            self.results.append(Result("whole", self._take(members)))

    def _close_oldest(self, why: str) -> None:
        members, types = self._next_of(next(iter(self.members.values())).key), self.terms.types
        lacking = [type for slot, type in enumerate(types) if all(each.slot != slot for each in members)]
        reason = f"the join still lacked {', '.join(lacking)} when {why}" if lacking else ""
        kind: Any = "whole" if not lacking else "partial" if self.terms.deliver_late else "dead"
        self.results.append(Result(kind, self._take(members), reason))

    def _next_of(self, key: str) -> list[_Member]:
        """The members of a key's oldest join or batch."""
        if not self.terms.types:
            return self._queues.get((key, 0), [])[: self.terms.size]
        return [queue[0] for slot in range(len(self.terms.types)) if (queue := self._queues.get((key, slot)))]

    def _open_with(self, key: str) -> int:
        if not self.terms.types:
            return int((key, 0) in self._queues)
        return max(len(self._queues.get((key, slot), ())) for slot in range(len(self.terms.types)))

    def _add(self, member: _Member) -> None:
        before = self._open_with(member.key)
        self.members[member.ref] = member
        self._queues.setdefault((member.key, member.slot), []).append(member)
        self.open += self._open_with(member.key) - before

    def _take(self, members: list[_Member]) -> list[int]:
        before = self._open_with(members[0].key)
        for member in members:
            del self.members[member.ref]
            (queue := self._queues[member.key, member.slot]).remove(member)
            if not queue:
                del self._queues[member.key, member.slot]
        self.open += self._open_with(members[0].key) - before
        return [member.revision for member in members]

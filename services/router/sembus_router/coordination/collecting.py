"""One subscription's open joins or batches: a pure fold over its records, by the times of the log."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sembus_core.protocol.coordination import MAX_WAITING_MEMBERS
from sembus_router.coordination.records import Arrival, CollectorRecord, Terms

REPLACED = "a later revision replaced it"
_IN_ORDER = ("match", "replay")  # the ways by which artifacts arrive in the order of the log

ResultKind = Literal["whole", "partial", "dead", "removed"]


class Result(NamedTuple):
    kind: ResultKind
    revisions: list[int]
    reason: str = ""


@dataclass(slots=True, eq=False)
class _Member:
    ref: str
    revision: int
    slot: int  # its type's place in a join; 0 in a batch
    key: str
    since_ns: int


class Collecting:
    """Members wait in a queue for each key and slot.

    A join is whole when each slot of a key has a member. A batch has no types and only the slot 0,
    and is whole when that holds `terms.size` members.
    """

    record_type = CollectorRecord

    def __init__(self, limit: int = MAX_WAITING_MEMBERS) -> None:
        self.terms = Terms()
        self.members: OrderedDict[str, _Member] = OrderedDict()  # by ref, the oldest first
        self.results: list[Result] = []  # not yet known to be delivered
        self.stored = 0  # the number of earlier results, which are delivered
        self.open = 0  # the number of joins or batches
        self._limit = limit
        self._queues: dict[tuple[str, int], list[_Member]] = {}  # by key and slot
        self._reached: dict[str, tuple[int, int]] = {}  # by way: the sequence and revision that came last

    def __len__(self) -> int:
        return len(self.members)

    @property
    def next_due_ns(self) -> int | None:
        if not self.members or self.terms.wait_ns is None:
            return None
        return self._oldest().since_ns + self.terms.wait_ns

    def waits_for(self, ref: str) -> list[str]:
        """The types that the join of a waiting member still lacks."""
        member = self.members.get(ref)
        if member is None:
            return []
        ahead = self._queues[member.key, member.slot].index(member)
        types = enumerate(self.terms.types)
        return [type for slot, type in types if len(self._queues.get((member.key, slot), ())) <= ahead]

    def apply(self, record: CollectorRecord, time_ns: int) -> None:
        newly_delivered = max(record.stored - self.stored, 0)
        del self.results[:newly_delivered]
        self.stored += newly_delivered
        for ref, below, reason in record.removals:
            self._remove(ref, below, reason)
        if record.terms != self.terms:
            self._change_terms(record.terms)
        for arrival in record.arrivals:
            if arrival.via == "replace":
                self._remove(arrival.ref, arrival.revision, REPLACED)
                continue
            if arrival.via in _IN_ORDER:
                if (arrival.sequence, arrival.revision) <= self._reached.get(arrival.via, (0, 0)):
                    continue  # routed again after a crash
                self._reached[arrival.via] = arrival.sequence, arrival.revision
            self._pass_time(arrival.time_ns)
            if arrival.key and arrival.former_key:
                self._merge_keys(arrival.former_key, arrival.key)
            self._arrive(arrival, arrival.time_ns or record.written_ns or time_ns)
        self._pass_time(record.until_ns)

    def dump(self) -> tuple[Any, list[Any]]:
        members = [
            (each.ref, each.revision, each.slot, each.key, each.since_ns) for each in self.members.values()
        ]
        return (self.terms, self.results, self.stored, self._reached), members

    def load(self, head: Any, rows: list[Any]) -> None:
        terms, results, self.stored, reached = head
        from_json = Terms(*terms)
        self.terms = from_json._replace(types=tuple(from_json.types))
        self.results = [Result(*each) for each in results]
        self._reached = {via: (sequence, revision) for via, (sequence, revision) in reached.items()}
        for row in rows:
            self._add(_Member(*row))

    def _remove(self, ref: str, below: int, reason: str) -> None:
        member = self.members.get(ref)
        if member and member.revision < below:
            self.results.append(Result("removed", self._take([member]), reason))

    def _change_terms(self, terms: Terms) -> None:
        while self.members and terms.shape != self.terms.shape:
            self._close_oldest("its subscription changed")
        earlier = self.terms
        self.terms = terms
        if self.members and terms.types != earlier.types:  # the same types in another order
            slots = [terms.types.index(type) for type in earlier.types]
            self._queues = {(key, slots[slot]): queue for (key, slot), queue in self._queues.items()}
            for member in self.members.values():
                member.slot = slots[member.slot]
        if terms.size < earlier.size:
            for key, _ in list(self._queues):
                self._close_if_whole(key)

    def _merge_keys(self, former: str, key: str) -> None:
        """Move the members that wait under a former digest of a key."""
        slots = [slot for slot in range(len(self.terms.types) or 1) if (former, slot) in self._queues]
        if not slots:
            return
        self.open -= self._open_with(former) + self._open_with(key)
        for slot in slots:
            merged = self._queues.pop((former, slot)) + self._queues.get((key, slot), [])
            self._queues[key, slot] = sorted(merged, key=lambda member: member.since_ns)
            for member in merged:
                member.key = key
        self.open += self._open_with(key)
        self._close_if_whole(key)

    def _pass_time(self, until_ns: int) -> None:
        while self.next_due_ns is not None and self.next_due_ns <= until_ns:
            self._close_oldest("its time was up")

    def _arrive(self, arrival: Arrival, time_ns: int) -> None:
        old = self.members.get(arrival.ref)
        if old:
            older, newer = sorted((old.revision, arrival.revision))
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
        while self.members and self._is_whole(key):
            self.results.append(Result("whole", self._take(self._next_of(key))))

    def _is_whole(self, key: str) -> bool:
        if self.terms.types:
            return all((key, slot) in self._queues for slot in range(len(self.terms.types)))
        return len(self._queues.get((key, 0), ())) >= self.terms.size

    def _oldest(self) -> _Member:
        return next(iter(self.members.values()))

    def _close_oldest(self, why: str) -> None:
        members = self._next_of(self._oldest().key)
        filled = {member.slot for member in members}
        lacking = [type for slot, type in enumerate(self.terms.types) if slot not in filled]
        kind: ResultKind = "whole"
        reason = ""
        if lacking:
            kind = "partial" if self.terms.deliver_late else "dead"
            reason = f"the join still lacked {', '.join(lacking)} when {why}"
        self.results.append(Result(kind, self._take(members), reason))

    def _next_of(self, key: str) -> list[_Member]:
        """The members of a key's oldest join or batch."""
        if not self.terms.types:
            return self._queues.get((key, 0), [])[: self.terms.size]
        queues = (self._queues.get((key, slot)) for slot in range(len(self.terms.types)))
        return [queue[0] for queue in queues if queue]

    def _open_with(self, key: str) -> int:
        """The number of joins or batches that are open under a key."""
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
            queue = self._queues[member.key, member.slot]
            queue.remove(member)
            if not queue:
                del self._queues[member.key, member.slot]
        self.open += self._open_with(members[0].key) - before
        return [member.revision for member in members]

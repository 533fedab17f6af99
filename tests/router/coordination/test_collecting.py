"""The fold against a model that keeps a plain list. After every step it restarts from its snapshot."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from pydantic_core import from_json, to_json

from sembus_router.coordination.collecting import Collecting
from sembus_router.coordination.records import Arrival, CollectorRecord, Terms

LIMIT = 6
TERMS = [
    Terms("join", ("A", "B"), wait_ns=10, deliver_late=False),
    Terms("join", ("A", "B", "C"), wait_ns=10),
    Terms("join", ("A", "B")),
    Terms("batch", size=3, wait_ns=10),
    Terms("batch", size=1),
]


class Machine(RuleBasedStateMachine):
    @initialize(terms=st.sampled_from(TERMS))
    def begin(self, terms):
        self.terms, self.fold, self.now, self.revision = terms, Collecting(LIMIT), 0, 0
        self.waiting, self.expected, self.sent = [], [], []

    def apply(self, **fields):
        record = CollectorRecord.decode(CollectorRecord(terms=self.terms, **fields).encode())
        self.fold.apply(record, self.now)
        snapshot, self.fold = from_json(to_json(self.fold.dump())), Collecting(LIMIT)
        self.fold.load(*snapshot)

    def together(self, key):
        own = [each for each in self.waiting if each["key"] == key]
        if not self.terms.types:
            return own[: self.terms.size]
        firsts = ([each for each in own if each["slot"] == slot][:1] for slot in range(len(self.terms.types)))
        return [each for first in firsts for each in first]

    def close(self, kind, members):
        self.expected.append((kind, [each["revision"] for each in members]))
        self.waiting = [each for each in self.waiting if each not in members]

    @rule(passed=st.integers(0, 7))
    def time_passes(self, passed):
        self.now += passed
        self.apply(until_ns=self.now)
        while self.terms.wait_ns and self.waiting and self.waiting[0]["since"] + 10 <= self.now:
            late = "whole" if not self.terms.types else "partial" if self.terms.deliver_late else "dead"
            self.close(late, self.together(self.waiting[0]["key"]))

    @rule(ref=st.sampled_from("abcdefghij"), slot=st.integers(0, 2), key=st.sampled_from(["x", "y", None]))
    def arrives(self, ref, slot, key):
        self.revision += 1
        slot %= len(self.terms.types) or 1
        self.sent.append(Arrival("match", self.revision, self.revision, ref, slot, key, time_ns=self.now))
        self.apply(arrivals=self.sent[-1:])
        for old in [each for each in self.waiting if each["ref"] == ref]:
            self.expected.append(("removed", [old["revision"]]))
            if (old["key"], old["slot"]) == (key, slot):
                old["revision"] = self.revision
                return
            self.waiting.remove(old)
        new = {"ref": ref, "revision": self.revision, "slot": slot, "key": key, "since": self.now}
        self.waiting.append(new)
        if key is not None and len(self.together(key)) == (self.terms.size or len(self.terms.types)):
            self.close("whole", self.together(key))
        elif key is None or len(self.waiting) > LIMIT:
            self.close("dead", [new])

    @rule(count=st.integers(1, 4))
    def a_crash_repeats_arrivals(self, count):
        self.apply(arrivals=self.sent[-count:])

    @rule(ref=st.sampled_from("abcdefghij"))
    def forgotten(self, ref):
        self.apply(removals=[(ref, 10**9, "gone")])
        for old in [each for each in self.waiting if each["ref"] == ref]:
            self.close("removed", [old])

    @rule()
    def results_are_stored(self):
        self.apply(stored=len(self.expected))

    @invariant()
    def agrees(self):
        results = [(kind, revisions) for kind, revisions, _ in self.fold.results]
        assert results == self.expected[self.fold.stored :]
        assert list(self.fold.members) == [each["ref"] for each in self.waiting]
        keys = {each["key"] for each in self.waiting}
        slots = {key: [each["slot"] for each in self.waiting if each["key"] == key] for key in keys}
        joins = sum(max(map(own.count, own)) for own in slots.values())
        assert self.fold.open == (joins if self.terms.types else len(keys))


TestCollecting = Machine.TestCase
TestCollecting.settings = settings(max_examples=60, stateful_step_count=40)


def test_a_router_that_lags_joins_what_came_in_time_and_nothing_else():
    fold, terms = Collecting(), TERMS[0]
    for n, (slot, key, stored) in enumerate([(0, "x", 1), (0, "y", 2), (1, "x", 9), (1, "y", 12)], 1):
        arrival = Arrival("match", n, n, f"r{n}", slot, key, time_ns=stored)
        fold.apply(CollectorRecord(terms=terms, arrivals=[arrival]), 1000 * n)
    assert [result[:2] for result in fold.results] == [("whole", [1, 3]), ("dead", [2])]


def test_a_change_of_key_closes_what_is_open_and_says_why():
    fold = Collecting()
    fold.apply(CollectorRecord(terms=TERMS[0], arrivals=[Arrival("match", 1, 1, "a", 0, "x")]), 0)
    assert fold.waits_for("a") == ["B"]
    fold.apply(CollectorRecord(terms=TERMS[3]), 0)
    assert fold.results == [("dead", [1], "the join still lacked B when its subscription changed")]

"""The checker passes a sound history, and names each kind of fault that is planted in it."""

from dataclasses import replace

import pytest

from tests.chaos.faults import LEADER, WORKER, schedule
from tests.chaos.figures import figures
from tests.chaos.history import (
    BATCHED,
    ESCALATED,
    FRAGILE,
    GROUP,
    JOINED,
    PARKED,
    URGENT,
    Ballot,
    History,
    Lookup,
    Publish,
    Question,
    Received,
    Tick,
    Trace,
    Turn,
)
from tests.chaos.rules import RULES, violations

ALARMED = {URGENT, ESCALATED}
# The states that are not "acked".
STATES = {(6, "billing"): "rerouted", (6, PARKED): "waiting", (7, FRAGILE): "dead", (13, URGENT): "rerouted"}


def sound_history():
    publishes = [
        Publish(0, "replaced", "Job", {"all"}, revision=1),
        Publish(1, "replaced", "Job", {"all"}, revision=2),
        Publish(2, "case", "Case", {GROUP}, revision=3),
        Publish(3, "forgotten", "Job", {"all"}, revision=4),
        Publish(4, "unacknowledged-a", "Document", {"all"}, batch=0),
        Publish(5, "unacknowledged-b", "Document", {"all"}, batch=0),
        Publish(6, "rerouted", "Claim", {GROUP, PARKED}, revision=6),
        Publish(7, "fatal", "Task", {FRAGILE}, revision=7, fatal=True),
        Publish(8, "left", "Left", {JOINED}, revision=8, key=1),
        Publish(9, "right", "Right", {JOINED}, revision=9, key=1),
        Publish(10, "lone", "Left", {JOINED}, revision=10, key=2),
        Publish(11, "item-a", "Item", {BATCHED}, revision=11, key=1),
        Publish(12, "item-b", "Item", {BATCHED}, revision=12, key=1),
        Publish(13, "ignored", "Alarm", set(), ALARMED, revision=13),
        Publish(14, "heeded", "Alarm", set(), ALARMED, revision=14),
        Publish(15, "delayed", "Reminder", {"reminders"}, revision=15, delay=3),
        Publish(16, "expired", "Log", {"logs"}, revision=16, expires=True),
        Publish(17, "assigned", "Claim", {GROUP}, revision=17),
    ]
    history = History(
        publishes={publish.serial: publish for publish in publishes},
        forgets={"forgotten": True},
        assignments={(6, "access"): True, (17, "access"): True},
        received=[
            Received("all", 0, "d0", place=1, revision=1),
            Received("all", 1, "d1", place=2, revision=2),
            Received("all", 0, "d0", place=3, revision=1),
            Received("billing", 2, "d2", in_group=True),
            Received("billing", 6, "d6", in_group=True, acked=False),
            Received("access", 6, "d6a", in_group=True),
            Received(PARKED, 6, "d6p", time=200),
            *[Received(FRAGILE, 7, "d7", time=1, acked=False)] * 2,
            *(Received(JOINED, serial, "d8", members=(8, 9)) for serial in (8, 9)),
            Received(JOINED, 10, "d10", members=(10,), partial=True),
            *(Received(BATCHED, serial, "d11", members=(11, 12)) for serial in (11, 12)),
            Received(URGENT, 13, "d13", acked=False),
            Received(ESCALATED, 13, "d13e", time=5),
            Received(URGENT, 14, "d14"),
            Received("reminders", 15, "d15", time=3),
            Received("logs", 16, "d16"),
            Received("access", 17, "d17", in_group=True),
        ],
        unmatched={17: True},
        dead=[(FRAGILE, 7)],
        ticks=[Tick("t1", 20, 1, "d20"), Tick("t1", 20, 1, "d20"), Tick("t5", 21, 5, "d21")],
        stored_ticks={("t1", 20), ("t5", 21)},
        questions={"q": Question(True, {"a"}, ["a"]), "riddle": Question(False, {"NoMatch"})},
        outcomes_traced={
            "t1": ([("d20", "acked")], []),
            "t5": ([("d21", "acked")], []),
            "q": ([("d22", "acked")], ["a"]),
            "riddle": ([], []),
        },
        turns={
            "a": Turn("a", 1, 0, "answer", 30, [("chat", 1.0)], streamed="yes", answer="yes"),
            "b": Turn("b", 1, 1, "answer", 31, [("chat", 2.0), ("chat", 3.0)], streamed="no", answer="no"),
        },
        lookups=[Lookup("replaced", 1, 1), Lookup("forgotten", None, None)],
        ballots={"p": Ballot({"vera": True}, {"accepted"}, {"vera": True, "vic": True})},
        decisions={("p", "accepted", "d3")},
        views={"index": {1, 2, *range(6, 16), 17}},
    )
    retrace(history)
    return history


def retrace(history):
    """Traces that agree with what came, so that a fault in the deliveries breaks its own rule alone."""
    arrivals = history.arrivals()
    history.traces = [
        Trace(
            serial,
            "unmatched" if serial in history.unmatched else "routed",
            tuple(
                (name, came[0].delivery_id, STATES.get((serial, name), "acked"))
                for name, came in arrivals[serial].items()
            ),
            time=100,
        )
        for serial in history.publishes
    ]


def test_repeats_and_unacknowledged_writes_break_no_rule():
    history = sound_history()
    assert violations(history) == {}
    assert figures(history)["repeats"] == 2
    history.views["index"] |= {4, 5}
    assert violations(history) == {}


def add(*received):
    return lambda history: history.received.extend(received)


def drop(subscription, serial):
    def plant(history):
        history.received = [
            got for got in history.received if (got.subscription, got.serial) != (subscription, serial)
        ]

    return plant


def change(delivery_id, **changes):
    def plant(history):
        history.received = [
            replace(got, **changes) if got.delivery_id == delivery_id else got for got in history.received
        ]

    return plant


def split_the_join(history):
    history.received = [
        replace(got, members=(got.serial,), partial=True, delivery_id=f"d{got.serial}")
        if got.delivery_id == "d8"
        else got
        for got in history.received
    ]


IN_DELIVERIES = [
    ("undelivered", drop("all", 0)),
    ("undelivered", drop("billing", 2)),
    ("undelivered", drop(JOINED, 10)),
    ("undelivered", drop("reminders", 15)),
    ("undelivered", drop("logs", 16)),
    ("misdelivered", add(Received("thirds", 1, "d9"))),
    ("misdelivered", add(Received("all", 99, "d9", revision=99, place=9))),
    ("misdelivered", lambda h: h.publishes[15].must_reach.clear()),
    ("unstable_delivery_ids", add(Received("all", 1, "d9", revision=2, place=9))),
    ("unstable_delivery_ids", add(Received("all", 3, "d0", revision=4, place=9))),
    ("unstable_delivery_ids", add(Received(BATCHED, 11, "d11", members=(11,)))),
    ("unstable_delivery_ids", add(Received(BATCHED, 12, "d12", members=(12,)))),
    ("unstable_delivery_ids", add(Received(ESCALATED, 13, "again", time=6))),
    ("out_of_order", change("d1", place=0)),
    ("second_winners", add(Received("access", 2, "d9", in_group=True))),
    ("second_winners", add(Received("shipping", 6, "d9", in_group=True))),
    ("second_winners", lambda h: h.unmatched.update({2: False})),
    ("unfinished_assignments", drop("access", 17)),
    ("unfinished_assignments", lambda h: h.unmatched.update({17: False})),
    ("endless_attempts", add(Received(FRAGILE, 7, "d7", time=2, acked=False))),
    ("endless_attempts", lambda h: h.dead.append((FRAGILE, 7))),
    ("wrong_joins", split_the_join),
    ("wrong_joins", change("d8", members=(9, 8))),
    ("wrong_joins", change("d10", partial=False)),
    ("wrong_joins", lambda h: setattr(h.publishes[9], "key", 3)),
    ("wrong_batches", change("d11", members=(12, 11))),
    ("wrong_batches", lambda h: setattr(h.publishes[12], "key", 3)),
    ("wrong_escalations", drop(URGENT, 14)),
    ("wrong_escalations", change("d13e", time=3)),
    ("wrong_escalations", add(Received(ESCALATED, 14, "d14e", time=5))),
    ("early_deliveries", change("d15", time=2.9)),
    ("untrue_traces_of_ticks_and_questions", lambda h: h.outcomes_traced.pop("riddle")),
    ("untrue_traces_of_ticks_and_questions", lambda h: h.outcomes_traced["q"][1].clear()),
    ("untrue_traces_of_ticks_and_questions", lambda h: h.outcomes_traced["t5"][0].append(("d", "waiting"))),
    ("wrong_ticks", lambda h: h.ticks.append(Tick("t1", 20, 1, "another delivery"))),
    ("wrong_ticks", lambda h: h.ticks.append(Tick("t1", 22, 1, "d22"))),
    ("wrong_ticks", lambda h: h.stored_ticks.add(("t6", 23))),
    ("wrong_answers", lambda h: h.questions["q"].stored.append("b")),
    ("wrong_answers", lambda h: h.questions["q"].outcomes.add("NoMatch")),
    ("wrong_answers", lambda h: h.questions["q"].outcomes.clear()),
    ("wrong_answers", lambda h: h.questions["riddle"].outcomes.clear()),
    ("wrong_turns", lambda h: setattr(h.turns["a"], "answer", None)),
    ("wrong_turns", lambda h: setattr(h.turns["a"], "streamed", "ye")),
    ("turns_out_of_order", lambda h: h.turns["b"].handlings.insert(0, ("chat", 0.5))),
    ("missing_from_views", lambda h: h.views["index"].remove(2)),
    ("stale_in_views", lambda h: h.views["index"].add(0)),
    ("stale_in_views", lambda h: h.views["index"].add(3)),
    ("stale_in_views", lambda h: h.views["index"].add(16)),
    ("partial_batches", lambda h: h.views["index"].add(4)),
    ("wrong_lookups", lambda h: h.lookups.append(Lookup("forgotten", None, 3))),
    ("wrong_outcomes", lambda h: h.ballots["p"].final_statuses.add("expired")),
    ("wrong_outcomes", lambda h: h.decisions.add(("p", "accepted", "d9"))),
    ("wrong_outcomes", lambda h: h.decisions.clear()),
    ("wrong_outcomes", lambda h: h.ballots["p"].recorded.pop("vera")),
    ("leftovers", lambda h: h.still_on_disk.add("forgotten")),
]


@pytest.mark.parametrize(("rule", "plant"), IN_DELIVERIES)
def test_a_planted_fault_breaks_exactly_its_rule(rule, plant):
    history = sound_history()
    plant(history)
    retrace(history)
    assert list(violations(history)) == [rule]


@pytest.mark.parametrize(
    ("serial", "changes"),
    [
        (1, {"deliveries": ()}),
        (1, {"deliveries": (("all", "d1", "waiting"),)}),
        (1, {"deliveries": (("all", "d1", "rerouted"),)}),
        (1, {"deliveries": (("all", "other", "acked"),)}),
        (1, {"deliveries": (("all", "d1", "acked"),) * 2}),
        (1, {"deliveries": (("all", "d1", "acked"), ("thirds", "d9", "acked"))}),
        (1, {"complete": False}),
        (1, {"status": "unmatched"}),
        (6, {"deliveries": ((PARKED, "d6p", "acked"),), "final": False}),
        (7, {"deliveries": ((FRAGILE, "d7", "working"),)}),
    ],
)
def test_a_trace_that_differs_from_what_happened_is_named(serial, changes):
    history = sound_history()
    history.traces.append(replace(history.traces[serial], **changes))
    assert list(violations(history)) == ["untrue_traces"]


def test_an_artifact_without_a_trace_is_named():
    history = sound_history()
    del history.traces[1]
    assert list(violations(history)) == ["missing_traces"]


def test_an_outage_excuses_one_forgotten_attempt_and_a_lost_acknowledgement():
    history = sound_history()
    history.outages = [(0.5, 0.6)]
    history.received += [
        Received(FRAGILE, 7, "d7", time=2, acked=False),
        Received(ESCALATED, 14, "d14e", time=5),
    ]
    retrace(history)
    assert violations(history) == {}
    history.received.append(Received(FRAGILE, 7, "d7", time=3, acked=False))
    assert list(violations(history)) == ["endless_attempts"]


def test_every_rule_has_a_planted_fault():
    planted = {rule for rule, _ in IN_DELIVERIES} | {"untrue_traces", "missing_traces"}
    assert planted == {rule.__name__ for rule in RULES}


def test_a_seed_decides_the_faults_and_no_process_is_spared():
    def faults(seed):
        return schedule(seed, ["nats", "router-2"], 5, leader_kills=1, full_disks=1, poisons=1)

    assert faults(7) == faults(7) != faults(8)
    assert sorted((fault.action, fault.target) for fault in faults(7)) == [
        ("fill", "nats"),
        ("kill", "nats"),
        ("kill", "router-2"),
        ("kill", LEADER),
        ("pause", "nats"),
        ("pause", "router-2"),
        ("poison", WORKER),
        ("replace", "router-2"),
    ]

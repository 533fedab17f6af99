"""The checker passes a sound history, and names each kind of fault that is planted in it."""

import pytest

from tests.chaos.faults import LEADER, schedule
from tests.chaos.history import GROUP, Ballot, History, Lookup, Publish, Received, figures, violations


def sound_history():
    publishes = [
        Publish(0, "replaced", "", {"all"}, revision=1),
        Publish(1, "replaced", "", {"all"}, revision=2),
        Publish(2, "case", "", {GROUP}, revision=3),
        Publish(3, "forgotten", "", {"all"}, revision=4),
        Publish(4, "unacknowledged-a", "", {"all"}, batch=0),
        Publish(5, "unacknowledged-b", "", {"all"}, batch=0),
    ]
    return History(
        publishes={publish.serial: publish for publish in publishes},
        forgets={"forgotten": True},
        received=[
            Received("all", 0, "d0"),
            Received("all", 1, "d1"),
            Received("all", 1, "d1"),
            Received("billing", 2, "d2", in_group=True),
        ],
        lookups=[Lookup("replaced", 1, 1), Lookup("forgotten", None, None)],
        ballots={"p": Ballot({"vera": True}, {"accepted"}, {"vera": True, "vic": True})},
        decisions={("p", "accepted", "d3")},
        views={"index": {1, 2}},
    )


def test_repeats_and_unacknowledged_writes_break_no_rule():
    history = sound_history()
    assert violations(history) == {}
    assert figures(history)["repeats"] == 1
    history.views["index"] |= {4, 5}
    assert violations(history) == {}


PLANTED = [
    ("undelivered", lambda h: h.received.pop(0)),
    ("undelivered", lambda h: h.received.pop()),
    ("misdelivered", lambda h: h.received.append(Received("thirds", 1, "d9"))),
    ("misdelivered", lambda h: h.received.append(Received("all", 99, "d9"))),
    ("unstable_delivery_ids", lambda h: h.received.append(Received("all", 1, "d9"))),
    ("unstable_delivery_ids", lambda h: h.received.append(Received("all", 3, "d0"))),
    ("second_winners", lambda h: h.received.append(Received("access", 2, "d9", in_group=True))),
    ("second_winners", lambda h: h.unmatched.add(2)),
    ("missing_from_views", lambda h: h.views["index"].remove(2)),
    ("stale_in_views", lambda h: h.views["index"].add(0)),
    ("stale_in_views", lambda h: h.views["index"].add(3)),
    ("partial_batches", lambda h: h.views["index"].add(4)),
    ("wrong_lookups", lambda h: h.lookups.append(Lookup("forgotten", None, 3))),
    ("wrong_outcomes", lambda h: h.ballots["p"].final_statuses.add("expired")),
    ("wrong_outcomes", lambda h: h.decisions.add(("p", "accepted", "d9"))),
    ("wrong_outcomes", lambda h: h.decisions.clear()),
    ("wrong_outcomes", lambda h: h.ballots["p"].recorded.pop("vera")),
    ("leftovers", lambda h: h.still_on_disk.add("forgotten")),
]


@pytest.mark.parametrize(("rule", "plant"), PLANTED)
def test_a_planted_fault_breaks_exactly_its_rule(rule, plant):
    history = sound_history()
    plant(history)
    assert list(violations(history)) == [rule]


def test_a_seed_decides_the_faults_and_no_process_is_spared():
    faults = schedule(7, ["nats", "router"], 4, leader_kills=2)
    assert (
        faults == schedule(7, ["nats", "router"], 4, leader_kills=2) != schedule(8, ["nats", "router"], 4, 2)
    )
    assert sorted((fault.action, fault.target) for fault in faults) == [
        ("kill", "nats"),
        ("kill", "router"),
        ("kill", LEADER),
        ("kill", LEADER),
        ("pause", "nats"),
        ("pause", "router"),
    ]

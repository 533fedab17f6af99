import itertools
from datetime import UTC, datetime

import pytest

from sembus_core.log import Event, Forgotten
from sembus_core.protocol.changes import TOPIC, SubscriptionChange
from sembus_router.learning.training_texts import training_texts
from sembus_router.subscriptions.state import SubscriptionState

SEQUENCES = itertools.count(1)


def change(agent="a", ref=None, **fields):
    return Event(next(SEQUENCES), ref, TOPIC, agent, SubscriptionChange(**fields).encode(), datetime.now(UTC))


def join(name, agent="a", group="desk"):
    return change(agent, subscribe={"name": name, "examples": [name], "group": group})


def teach(name, text, belongs=True, ref=None):
    return change(ref=ref, teach={"name": name, "text": text, "belongs": belongs})


def folded(*entries):
    state = SubscriptionState()
    for entry in entries:
        state.apply(entry)
    return state


def examples(state):
    return [set(one.examples) for one in training_texts(list(state.members.values()), None)]


def test_of_two_agents_that_race_for_a_new_group_the_first_has_it():
    assert list(folded(join("x", "a"), join("y", "b")).members) == [("a", "x")]


def test_a_group_and_its_admissions_end_with_its_last_member():
    state = folded(join("x"), change(admit={"group": "desk", "agent": "c"}), change(unsubscribe="x"))
    state.apply(join("y", "b"))
    assert state.groups["desk"].creator == "b" and not state.may_join("c", "desk")


def test_an_update_keeps_the_start_and_the_teachings():
    first = join("x")
    member = folded(first, teach("x", "more"), join("x", group=None)).members["a", "x"]
    assert (member.id, len(member.teachings), member.spec.group) == (first.sequence, 1, None)


def test_ended_subscriptions_leave_memory_and_keep_their_names():
    state = SubscriptionState()
    for number in range(100):
        declared = join(f"s{number}", group=f"g{number}" if number % 2 else None)
        state.apply(declared)
        state.apply(change(unsubscribe=f"s{number}"))
    state.trim(declared.sequence)
    assert len(state.units) == 1  # artifacts before its end may still be routed
    state.trim(next(SEQUENCES))
    assert not (state.units or state.groups or state.changes or state.by_id)
    assert state.ended[declared.sequence][:3] == ("a", "s99", "g99") and 0 not in state.ended


def test_a_text_belongs_to_the_member_that_was_taught_it_last():
    assert examples(folded(join("x"), join("y"), teach("x", "t"), teach("y", "t"))) == [{"x"}, {"y", "t"}]


def test_forgetting_a_teaching_gives_what_a_log_without_it_gives():
    before = [join("x"), join("y"), teach("x", "t")]
    forgotten = folded(*before, teach("y", "t", ref="r"), Forgotten(next(SEQUENCES), "r"))
    assert examples(forgotten) == examples(folded(*before)) == [{"x", "t"}, {"y"}]


def test_subscriptions_of_one_type_keep_together_and_the_shares_stay_even():
    state = folded(*(change(subscribe={"name": f"s{n}", "type": [f"T{n % 16}"]}) for n in range(400)))
    assert state.shares.sizes == [25] * 16 and all(len(state.shares.wanting(f"T{n}")) == 1 for n in range(16))
    few = folded(*(change(subscribe={"name": f"s{n}", "type": ["T"]}) for n in range(4)))
    assert len(few.shares.wanting("T")) == 4


def test_a_group_is_one_unit_and_a_newcomer_follows_the_unit_that_it_left():
    state = folded(join("x"), alone := join("y", group=None), join("y"))
    unit = state.unit_of(state.members["a", "x"])
    assert state.unit_of(state.members["a", "y"]) is unit and unit.versions[-1].follows == alone.sequence
    assert [len(each.members) for each in state.units[alone.sequence].versions] == [1, 0]


@pytest.mark.parametrize(
    "body",
    [
        b'{"subscribe": {"name": "x", "only_on_sundays": true}}',
        b'{"version": 99, "subscribe": {"name": "x"}}',
        b'{"subscribe": {"name": "x", "where": {"n": {"$newer": 1}}}}',
    ],
)
def test_nothing_is_routed_by_half_a_declaration_or_by_the_one_it_replaces(body):
    declared = [join("x"), join("y")]
    unreadable = Event(next(SEQUENCES), None, TOPIC, "a", body, datetime.now(UTC))
    state = folded(*declared, unreadable)
    assert list(state.members) == [("a", "y")] and list(state.unreadable) == [unreadable.sequence]


def test_a_stored_declaration_is_not_held_to_the_limits_of_a_request():
    state = folded(change(subscribe={"name": "x", "ack_wait": 1e9, "examples": [" "]}))
    assert state.members["a", "x"].spec.ack_wait == 1e9

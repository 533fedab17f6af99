"""The table of a delivery's life, and the gate, driven by random events."""

from typing import get_args

from hypothesis import given, settings
from hypothesis import strategies as st

from sembus_core.protocol.history import DeliveryState
from sembus_core.protocol.rates import Rate
from sembus_router.delivery.gate import Gate, Held
from sembus_router.delivery.life import TABLE, UNFINISHED, Event, Life, Report, backoff_of, life_of
from sembus_router.delivery.states import ConsumerView, deliveries_in
from sembus_router.history.rows import Delivered, Ended, Issued

EVENTS = st.sampled_from(get_args(Event))


def test_every_state_has_its_row():
    assert set(TABLE) == set(get_args(DeliveryState))


@settings(max_examples=500)
@given(st.lists(st.tuples(EVENTS, st.integers(0, 2)), max_size=40), st.integers(1, 4))
def test_a_message_always_has_exactly_one_holder_or_a_recorded_end(events, max_attempts):
    """Three subscriptions pass one message around. Events also reach deliveries that are over."""
    lives, rows = [(1, Life())], [Delivered(7, 1, 1, "match")]
    for event, late_by in events:
        place = max(len(lives) - 1 - late_by, 0)
        subscription, before = lives[place]
        after = before.after(event, max_attempts)
        lives[place] = subscription, after
        if after.state != before.state and after.state not in (*UNFINISHED, "acked"):
            rows.append(Ended(7, subscription, place + 1, after.state, ""))
        if after.state != before.state and after.state in ("rerouted", "declined"):
            taker = subscription % 3 + 1
            lives.append((taker, Life()))
            rows.append(Delivered(7, taker, len(lives), "assign"))

        *earlier, (_, last) = lives
        assert all(life.state in ("rerouted", "declined") for _, life in earlier)
        assert last.state not in ("rerouted", "declined")  # it is held, or this is its end
        assert last.failures <= max_attempts
        assert last.state not in UNFINISHED or last.failures < max_attempts
        used = after.failures - before.failures
        assert used == (before.state == "working" and event in ("fail", "time_out")) or event == "retry"

    recorded = [each.outcome(ConsumerView(), {}).state for each in deliveries_in(list(enumerate(rows)))]
    assert recorded[:-1] == [life.state for _, life in lives[:-1]]


@given(st.lists(st.sampled_from(["nak", "fail", "silence"]), max_size=12))
def test_the_reports_tell_the_failures_though_the_server_reports_no_timeout(ends):
    reports = []
    for handouts, end in enumerate(ends, 1):
        reports += [Report(1, "fail", handouts, 0)] * (end == "fail")
        reports += [Report(1, "nak", handouts, 0)] * (end != "silence")
    life = life_of(reports).at_handout(len(ends) + 1)
    assert (life.state, life.attempt) == ("working", 1 + sum(end != "nak" for end in ends))


def test_the_backoff_doubles_up_to_a_minute():
    assert [backoff_of(Life(failures=each), 20) for each in (1, 2, 3, 900)] == [20, 40, 60, 60]
    assert backoff_of(Life(failures=3), 600) == 600


def test_a_delivery_that_was_held_back_is_one_delivery():
    rows = [Delivered(7, 1, 0, "match"), Issued(7, 1, 5, held=2), Delivered(7, 1, 0, "match")]
    [delivery] = deliveries_in(list(enumerate(rows)))
    assert list(delivery.copies) == [5]


STEPS = st.tuples(st.sampled_from(["arrive", "take", "finish", "wait"]), st.integers(0, 5))


@settings(max_examples=300)
@given(st.lists(STEPS, max_size=80), st.sampled_from([None, 1, 3]), st.sampled_from([None, Rate(2, 1.0)]))
def test_a_gate_keeps_each_thread_in_order_and_within_the_limits(steps, max_in_flight, rate):
    gate, now = Gate(), 0.0
    gate.max_in_flight, gate.rate = max_in_flight, rate
    threads, out, taken_at, order = {}, {}, [], []

    def let_through(revision):
        assert not threads[revision] or threads[revision] not in [threads[each] for each in out]
        gate.stored(revision, threads[revision])
        out[revision] = False
        order.append(revision)
        assert len(out) <= (max_in_flight or len(out))

    def take(revision):
        if not out[revision]:
            out[revision] = True
            taken_at.append(now)
            gate.taken(revision, now)

    def step(kind, number):
        nonlocal now
        if kind == "arrive":
            revision = len(threads) + 1
            threads[revision] = ["", "a", "b"][number % 3]
            if gate.admit(threads[revision], now):
                let_through(revision)
            else:
                gate.hold(Held(revision, revision, threads[revision]))
        elif kind == "wait":
            now += number / 4
        elif out:
            take(revision := list(out)[number % len(out)])
            if kind == "finish":
                del out[revision]
                gate.finish(revision)
        for held in gate.release(now, 100):
            let_through(held.revision)

    for each in [*steps, *[("finish", 0), ("wait", 4)] * len(steps)]:
        step(*each)
    assert sorted(order) == list(threads)
    for thread in "ab":
        own = [each for each in order if threads[each] == thread]
        assert own == sorted(own)
    if rate:
        assert all(later - time >= 1 for time, later in zip(taken_at, taken_at[2:], strict=False))

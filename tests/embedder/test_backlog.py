from hypothesis import given
from hypothesis import strategies as st

from sembus_embedder.backlog import Backlog, Urgency


def request(name, count, tokens=10):
    return [((name, number), tokens) for number in range(count)]


def test_callers_share_batches_sorted_by_length():
    backlog = Backlog(batch_tokens=100, batch_size=64)
    backlog.add([("a long", 50), ("a short", 5)])
    backlog.add([("b short", 6), ("b long", 49)])
    assert backlog.take() == ["a short", "b short"]
    assert backlog.take() == ["b long", "a long"]


def test_an_engine_that_pads_in_steps_gets_batches_of_one_width():
    backlog = Backlog(100, 64, width=lambda tokens: (tokens + 3) // 4)
    backlog.add([(tokens, tokens) for tokens in (9, 4, 5, 8, 3)])
    assert [backlog.take() for _ in range(3)] == [[3, 4], [5, 8], [9]]


def test_a_query_overtakes_bulk_work_and_travels_alone():
    backlog = Backlog(100, 64)
    backlog.add(request("bulk", 5))
    backlog.add([("query", 20)], Urgency.QUERY)
    assert backlog.take(Urgency.QUERY) == ["query"]
    assert backlog.take(Urgency.QUERY) == []


def test_a_text_that_waits_as_bulk_work_moves_up_when_a_query_needs_it():
    backlog = Backlog(100, 64)
    backlog.add(request("bulk", 3))
    backlog.add([(("bulk", 2), 10)], Urgency.QUERY)
    assert backlog.take(Urgency.QUERY) == [("bulk", 2)]
    assert backlog.take() == [("bulk", 0), ("bulk", 1)]


def test_small_requests_overtake_a_large_one_but_not_for_ever():
    backlog = Backlog(100, 64)
    backlog.add(request("large", 200, tokens=20))
    served = []
    for turn in range(200):
        backlog.add(request(turn, 10))
        served += [name for name, _ in backlog.take()]
    assert served[0] == 0
    assert served.count("large") == 200


@given(st.lists(st.lists(st.tuples(st.integers(0, 40), st.booleans()), max_size=20), max_size=10))
def test_everything_is_served_once_in_batches_within_the_budget(requests):
    backlog = Backlog(batch_tokens=30, batch_size=4)
    for items in requests:
        backlog.add([(item, item) for item, _ in items], Urgency(len(items) % 3), str(items[:1]))
    served = []
    while batch := backlog.take():
        assert len(batch) == 1 or (len(batch) <= 4 and max(batch) * len(batch) <= 30)
        served += batch
    assert sorted(served) == sorted({item for items in requests for item, _ in items})


def test_agents_take_turns_however_many_requests_each_has():
    backlog = Backlog(100, 64)
    for number in range(50):
        backlog.add(request(("flood", number), 10), agent="flood")
    backlog.add(request(("calm", 0), 30), agent="calm")
    assert [backlog.take()[0][0][0] for _ in range(7)] == ["flood", "calm"] * 3 + ["flood"]


def test_an_agents_indexing_waits_for_its_own_routing_and_for_nobody_elses():
    backlog = Backlog(100, 1)
    backlog.add([("a index", 5)], agent="a", last=True)
    backlog.add([("b index", 5)], agent="b", last=True)
    backlog.add([("a route", 50), ("a route too", 50)], agent="a")
    assert [backlog.take()[0] for _ in range(4)] == ["a route", "b index", "a route too", "a index"]

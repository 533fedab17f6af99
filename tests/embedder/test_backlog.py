from hypothesis import given
from hypothesis import strategies as st

from sembus_embedder.backlog import Backlog


def request(name, count, tokens=10):
    return [((name, number), tokens) for number in range(count)]


def test_callers_share_batches_sorted_by_length():
    backlog = Backlog(batch_tokens=100, batch_size=64)
    backlog.add([("a long", 50), ("a short", 5)], bulk=True)
    backlog.add([("b short", 6), ("b long", 49)], bulk=True)
    assert backlog.take(bulk=True) == ["a short", "b short"]
    assert backlog.take(bulk=True) == ["b long", "a long"]


def test_an_engine_that_pads_in_steps_gets_batches_of_one_width():
    backlog = Backlog(100, 64, length_step=4)
    backlog.add([(tokens, tokens) for tokens in (9, 4, 5, 8, 3)], bulk=True)
    assert [backlog.take(bulk=True) for _ in range(3)] == [[3, 4], [5, 8], [9]]


def test_a_query_overtakes_bulk_work_and_travels_alone():
    backlog = Backlog(100, 64)
    backlog.add(request("bulk", 5), bulk=True)
    backlog.add([("query", 20)], bulk=False)
    assert backlog.take(bulk=False) == ["query"]
    assert backlog.take(bulk=False) == []


def test_a_text_that_waits_as_bulk_work_moves_up_when_a_query_needs_it():
    backlog = Backlog(100, 64)
    backlog.add(request("bulk", 3), bulk=True)
    backlog.add([(("bulk", 2), 10)], bulk=False)
    assert backlog.take(bulk=False) == [("bulk", 2)]
    assert backlog.take(bulk=True) == [("bulk", 0), ("bulk", 1)]


def test_small_requests_overtake_a_large_one_but_not_for_ever():
    backlog = Backlog(100, 64)
    backlog.add(request("large", 200, tokens=20), bulk=True)
    served = []
    for turn in range(200):
        backlog.add(request(turn, 10), bulk=True)
        served += [name for name, _ in backlog.take(bulk=True)]
    assert served[0] == 0
    assert served.count("large") == 200


@given(st.lists(st.lists(st.tuples(st.integers(0, 40), st.booleans()), max_size=20), max_size=10))
def test_everything_is_served_once_in_batches_within_the_budget(requests):
    backlog = Backlog(batch_tokens=30, batch_size=4)
    for items in requests:
        backlog.add([(item, item) for item, _ in items], bulk=bool(items and items[0][1]))
    served = []
    while batch := backlog.take(bulk=False) or backlog.take(bulk=True):
        assert len(batch) == 1 or (len(batch) <= 4 and max(batch) * len(batch) <= 30)
        served += batch
    assert sorted(served) == sorted({item for items in requests for item, _ in items})

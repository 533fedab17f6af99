import threading
import time
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from sembus_core.errors import InvalidInput
from sembus_core.filters import DECIMAL_FIELDS, as_json, compile_filter, decimal_paths

FIVE = datetime(2030, 1, 1, 5, tzinfo=UTC)
BEFORE, SAME, AFTER = "2030-01-01T09:00:00+09:00", "2030-01-01T06:00:00+01:00", "2030-01-01T01:00:00-05:00"


@pytest.mark.parametrize(
    ("condition", "yes", "no"),
    [
        (
            {"$gt": FIVE},
            [AFTER, "2030-01-02", [BEFORE, AFTER], {"$date": AFTER}],
            [BEFORE, SAME, "soon", 9e9],
        ),
        (FIVE, [SAME, "2030-01-01T05:00:00"], [BEFORE, None]),
        ({"$ne": FIVE}, [BEFORE, None], [SAME]),
        ({"$in": [FIVE, "never", Decimal(0)]}, [SAME, "never", "0.0", 0], [AFTER, False]),
        ({"$between": [FIVE, FIVE.replace(hour=6)]}, [SAME, AFTER], [BEFORE]),
        ({"$contains": FIVE}, [[SAME]], [SAME, [AFTER]]),
        ({"$gt": Decimal("100")}, ["250", "100.01", 101, "1E+3"], ["99.5", "100.00", "NaN", "1_000", True]),
        (Decimal("0.10"), ["0.1", 0.1], ["0.11"]),
        ({"$between": [1, Decimal("2.5")]}, ["2.50", 1], ["2.51"]),
    ],
)
def test_a_typed_operand_compares_by_value_also_after_the_wire(condition, yes, no):
    for where in ({"v": condition}, as_json({"v": condition})):
        assert [value for value in [*yes, *no] if compile_filter(where).matches({"v": value})] == yes


@pytest.mark.parametrize(
    "condition",
    [{"$gt": 100}, 250, {"$in": [250.0, "x"]}, {"$between": [1, 300]}, "250.00", {"$regex": "^250"}],
)
def test_a_decimal_in_a_payload_is_both_number_and_text(condition):
    payload = {"lines": [{"total": "250.00", "zip": "250"}]}
    envelope = {DECIMAL_FIELDS: decimal_paths({"lines": [{"total": Decimal("250.00"), "zip": "250"}]})}
    assert compile_filter({"lines.total": condition}).matches(payload, envelope)
    assert not compile_filter({"lines.zip": 250}).matches(payload, envelope)


def test_many_decimal_paths_give_way_to_their_parent():
    assert decimal_paths({"prices": {f"p{n}": Decimal(n) for n in range(5000)}, "name": "x"}) == ["prices"]


@pytest.mark.parametrize("condition", [{"$date": "soon"}, Decimal("NaN"), {"$between": [FIVE, 1]}])
def test_a_wrong_typed_operand_is_refused(condition):
    with pytest.raises(InvalidInput):
        compile_filter({"v": condition})


def test_a_filter_that_reads_text_is_costly():
    assert compile_filter({"$or": [{"a": 1}, {"b": {"$not": {"$regex": "x"}}}]}).costly
    assert compile_filter({"$text": "x"}).costly and not compile_filter({"a": {"$gt": 1}}).costly


def test_other_threads_run_while_a_pattern_does():
    matches = compile_filter({"v": {"$regex": r"[a-z].{0,60}@corp\.com"}}).matches
    text = " ".join(format(n * 2654435761 % 2**32, "x") for n in range(20_000))
    thread, turns = threading.Thread(target=matches, args=({"v": text},)), 0
    thread.start()
    while thread.is_alive():
        time.sleep(0)
        turns += 1
    assert turns > 10


def test_words_are_found_across_the_slices_of_a_long_text():
    for padding in range(1015, 1030):
        assert compile_filter({"$text": "café"}).matches({"v": " " * padding + "Cafe\u0301 x"})

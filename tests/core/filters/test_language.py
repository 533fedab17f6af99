"""The additions to MongoDB's language, the envelope, and what is refused."""

from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sembus.errors import InvalidInput, TooLarge
from sembus_core.filters import And, Condition, Filter, Not, compile_filter, limits

ENVELOPE = {
    "@type": "Ticket",
    "@producer": "web",
    "@id": "007",
    "@tags": ("eu", "vip"),
    "@confidence": 0.0,
    "@created_at": datetime(2030, 1, 31, 9, tzinfo=UTC),
    "@correlation_id": None,
}
ABSENT = object()


def passing(condition, values):
    matches = compile_filter({"v": condition}).matches
    return [value for value in values if matches({} if value is ABSENT else {"v": value})]


@pytest.mark.parametrize(
    ("condition", "yes", "no"),
    [
        ({"$ne": 1}, [5, ABSENT, None, True], [1, 1.0, [2, 1]]),
        ({"$contains": "jwt"}, ["use jwt", ["a", "jwt"]], [["use jwt"], "JWT", {"jwt": 1}, None, ABSENT]),
        ({"$contains": 1}, [[1.0], [0, 1]], ["1", 1, [True], [[1]]]),
        ({"$not_contains": "jwt"}, [ABSENT, None, ["oauth"], 5], ["a jwt", ["jwt"]]),
        ({"$between": [1, 5]}, [1, 5, 2.5, [0, 3]], [0, 6, "3", True, [0, 9], None, ABSENT]),
        ({"$between": ["2030-01", "2030-02"]}, ["2030-01-31"], ["2030-02-01", 2030]),
        ({"$null": True}, [None, ABSENT, [None]], [0, "", False, []]),
        ({"$null": False}, [0, "", False, []], [None, ABSENT]),
        ({"$empty": True}, ["", [], {}, None, ABSENT], [0, False, " ", [""], [[]]]),
        ({"$empty": False}, [0, False, "a", [None]], ["", [], {}, None, ABSENT]),
        ({"$regex": "^a.$"}, ["aé", "ab\n", ["x", "ab"], "a\ud800"], ["abc", 1]),
        ({"$text": "Refund card"}, ["card: REFUND!", ["refund", {"a": "card"}]], ["refunds card", "card", 1]),
        ({"$text": "STRASSE café"}, ["Straße, Cafe\u0301", "ＳＴＲＡＳＳＥ café"], ["strasse cafe"]),
        ({"$text": "退款"}, ["订单退款已经处理完毕"], ["退,款", "款退", ["退", "款"]]),
        ({"$text": "iphone退款"}, ["我的iPhone需要退款"], ["iphones退款"]),
        ({"$text": "คืนเงิน"}, ["ขอคืนเงินด้วย"], ["ขอบคุณ"]),
        ({"$text": "काम"}, ["यह काम है"], ["कामना", "कम"]),
        ({"$text": "istanbul"}, ["İSTANBUL", "❤️istanbul"], ["istanbullu"]),
    ],
)
def test_an_operator_passes_just_these_values(condition, yes, no):
    assert passing(condition, [*yes, *no]) == yes


def test_text_without_a_field_reads_the_whole_payload():
    payload = {"subject": "Lost card", "notes": [{"body": "in Paris"}, {"body": "on Monday"}]}
    assert compile_filter({"$text": "paris card"}).matches(payload)
    assert compile_filter({"$text": {"$search": "paris"}}).matches(payload)
    assert compile_filter({"notes.body": {"$text": "monday paris"}}).matches(payload)
    assert not compile_filter({"$text": "subject"}).matches(payload)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"@type": "Ticket", "@id": "007", "@producer": {"$regex": "^w"}}, True),
        ({"@tags": "vip", "@tags.0": "eu"}, True),
        ({"@tags": {"$size": 2, "$contains": "eu", "$elemMatch": {"$gt": "f"}}}, True),
        ({"@confidence": 0}, True),
        ({"@correlation_id": {"$exists": True}}, False),
        ({"@correlation_id": None}, True),
        ({"@created_at": "2030-01-31T11:00:00+02:00"}, True),
        ({"@created_at": {"$gt": "2030-01-31T10:00:00+02:00"}}, True),
        ({"@created_at": {"$between": ["2030-01-31", "2030-01-31T09:00:00Z"]}}, True),
        ({"@created_at": {"$not": {"$in": [datetime(2030, 1, 31, 9, tzinfo=UTC)]}}}, False),
        ({"items": {"$elemMatch": {"@type": "Part"}}}, True),
    ],
)
def test_at_names_the_envelope_and_times_compare_as_instants(where, expected):
    payload = {"@type": "forged", "items": [{"@type": "Part"}]}
    assert compile_filter(where).matches(payload, ENVELOPE) is expected


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"a": {"$gtee": 1}}, "did you mean $gte?"),
        ({"a": {"$ge": 1}}, "did you mean $gte?"),
        ({"a": {"$elemmatch": {}}}, "did you mean $elemMatch?"),
        ({"$orr": []}, "did you mean $or?"),
        ({"@tag": "x"}, "did you mean @tags?"),
        ({"$gt": 1}, "under a field"),
        ({"$not": {"a": 1}}, "$nor"),
        ({"a": {"$or": [1]}}, "joins whole filters"),
        ({"a": {"b": 1, "$gt": 1}}, "dotted path"),
        ({"$and": []}, "one or more"),
        ({"a": {"$in": "abc"}}, "a list"),
        ({"a": {"$not": 1}}, "$ne"),
        ({"a": {"$size": 1.5}}, "whole number"),
        ({"a": {"$exists": "false"}}, "true or false"),
        ({"a": {"$between": [5, 1]}}, "lower bound first"),
        ({"a": {"$between": [1, "5"]}}, "both numbers"),
        ({"a": {"$text": " ? "}}, "one word"),
        ({"a": {"$regex": "(?<=a)b"}}, "RE2"),
        ({"a": {"$regex": "a", "$options": "g"}}, "'g'"),
        ({"a": {"$options": "i"}}, "needs a $regex"),
        ({"a": float("nan")}, "not JSON"),
        ({"a": len}, "not JSON"),
        ({"@created_at": {"$gt": "yesterday"}}, "ISO 8601"),
        ({"@created_at": {"$regex": "^2030"}}, "is a time"),
        ([], "is an object"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(where, message):
    with pytest.raises(InvalidInput) as refusal:
        compile_filter(where)
    assert message in str(refusal.value)


def endless():
    where = {}
    where["$and"] = [where]
    return where


@pytest.mark.parametrize(
    "build",
    [
        endless,
        lambda: {"a": {"$in": list(range(limits.MAX_VALUES))}},
        lambda: {"a": "x" * (limits.MAX_CHARACTERS + 1)},
        lambda: {f"f{n}": 1 for n in range(limits.MAX_CONDITIONS + 1)},
        lambda: {f"f{n}": {"$regex": "a"} for n in range(limits.MAX_PATTERNS + 1)},
        lambda: {"a": {"$regex": "a" * (limits.MAX_PATTERN_LENGTH + 1)}},
        lambda: {"$text": " ".join(map(str, range(limits.MAX_WORDS + 1)))},
        lambda: {"a." * limits.MAX_DEPTH + "a": 1},
    ],
)
def test_a_filter_past_a_limit_is_refused(build):
    with pytest.raises(TooLarge):
        compile_filter(build())


def test_a_pattern_that_would_backtrack_for_ever_ends():
    assert passing({"$regex": "^(a+)+$"}, ["a" * 100_000 + "!", "aa"]) == ["aa"]


def test_the_tree_is_flat_and_each_subtree_is_a_filter():
    tree = compile_filter({"$and": [{"a.b": {"$ne": 1, "$lt": 5}}], "@tags": {"$all": ["x"]}}).tree
    differs = Not(Condition(("a", "b"), "$eq", 1))
    assert tree == And((differs, Condition(("a", "b"), "$lt", 5), Condition(("@tags",), "$eq", "x")))
    assert Filter(differs).matches({"a": {"b": 2}})
    assert compile_filter({}).matches({})


NAMES = "a a.0 a.a @tags @created_at $and $nor $eq $gt $in $all $size $elemMatch $not $regex $options $text"
KEYS = st.sampled_from([*NAMES.split(), "$contains", "$between", "$empty", "$exists"])
SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | st.just("2030-01-31")
)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2)
)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(KEYS, KEYS, VALUES, VALUES)
def test_any_filter_is_refused_in_one_line_or_decides_any_payload(field, operator, operand, value):
    try:
        compiled = compile_filter({field: {operator: operand}})
    except InvalidInput as refusal:
        assert "\n" not in str(refusal)
    else:
        assert compiled.matches({"a": value}, ENVELOPE) in (True, False)

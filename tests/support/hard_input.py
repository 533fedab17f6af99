"""Messages for the log, legal or not, as (subject after the namespace, body, headers)."""

import json
from urllib.parse import quote

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from sembus_core.log.codec import HEADERS
from sembus_core.protocol.artifacts import digest, ref_of

_IDS = ["x", "y", "z"]
_ODD = ["", " ", "0", "-1", "1e400", "NaN", "zz", "\x00", "\ufeff", "é" * 40, "a.b", "$gt", "@id", "9" * 400]
_TIMES = ["0001-01-01T00:00:00+23:59", "0001-01-01", "9999-12-31T23:59:59", "2030-01-01T00:00:00Z"]
_KEYS = st.sampled_from(["a", "b", "text", "0", "$in", "$gt", "$date", "$numberDecimal", "$regex", *_ODD])
_TEXT = st.sampled_from([*_IDS, *_ODD, *_TIMES, "Please refund my order."]) | st.text(max_size=20)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**30), 10**30) | st.floats() | _TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner, max_size=3),
    max_leaves=8,
)

_NAMED = st.fixed_dictionaries(
    {"producer": st.just("ann"), "id": st.sampled_from(_IDS), "revision": st.sampled_from([1, 0, -1, 10**30])}
)
_VALID = {
    "created_at": st.sampled_from(_TIMES),
    "deliver_at": st.sampled_from(_TIMES),
    "delay": st.sampled_from(["0", "0.001", "3e9"]),
    "depth": st.sampled_from(["31", "32", "9" * 30]),
    "question": st.just("true"),
    "visible_to": st.sampled_from(["[]", '["bob"]']),
    "reply_to": _NAMED.map(json.dumps),
    **dict.fromkeys(("caused_by", "supersedes"), st.lists(_NAMED, max_size=2).map(json.dumps)),
    **dict.fromkeys(("tags", "text_fields", "decimal_fields"), st.lists(_KEYS, max_size=3).map(json.dumps)),
}
_HEADER = st.one_of(
    *[st.sampled_from(sorted(_VALID)).flatmap(lambda name: st.tuples(st.just(HEADERS[name]), _VALID[name]))]
    * 3,
    st.tuples(
        st.sampled_from([*HEADERS.values(), "Sembus-Version", "Sembus-Ref", "Status", "sembus-id"]),
        _TEXT | JSON.map(json.dumps),
    ),
)
_HEADERS = st.builds(
    lambda own, more: own | {name: quote(value) for name, value in more if value.strip()},
    st.fixed_dictionaries(
        {}, optional={"Sembus-Id": st.sampled_from(_IDS), "Sembus-Idempotency-Key": st.sampled_from("kl")}
    ),
    st.lists(_HEADER, max_size=2),
)
_BODY = st.one_of(
    st.dictionaries(_KEYS, JSON, max_size=3).map(json.dumps).map(str.encode),
    _TEXT.map(str.encode),
    st.binary(max_size=20),
    st.sampled_from([b'{"a": 1e999}', b'{"a": "\\ud800"}', b'{"a":' * 70 + b"1" + b"}" * 70, b"[" * 5000]),
)
_ARTIFACT = st.tuples(
    st.sampled_from(
        [*["publish.ann.Fuzz"] * 4, "publish.ann.é", "publish.é.Fuzz", "stage.ann.a.Fuzz", "stage.ann.b.Fuzz"]
    ),
    _BODY,
    _HEADERS,
)
_RECORD = st.one_of(
    st.tuples(st.sampled_from(["commit.ann.a", "commit.ann.b", "commit.ann.é"]), st.just(b""), st.just({})),
    st.tuples(
        st.just("forget.ann"), st.sampled_from([b"zz", *(digest(id).encode() for id in _IDS)]), st.just({})
    ),
    st.tuples(
        st.sampled_from(["subscription", "cortex", "retention", "expiry", "schedule", "due"]).map(
            "event.{}.ann".format
        ),
        _BODY,
        st.sampled_from([{}, {"Sembus-Ref": "zz"}, {"Sembus-Ref": ref_of("ann", "x")}]),
    ),
)
MESSAGES = st.integers(0, 4).flatmap(lambda kind: _ARTIFACT if kind < 4 else _RECORD)


def sampled(count):
    """The same messages at every run."""
    found = []

    @given(MESSAGES)
    @settings(max_examples=count, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    def collect(message):
        found.append(message)

    collect()
    return found


def extremes(scale=1.0):
    """Legal artifacts in which some part is as large, deep or often repeated as it may be."""

    def many(count):
        return int(count * scale)

    def nested(value, depth, wrap):
        return value if depth == 0 else nested(wrap(value), depth - 1, wrap)

    def listing(values):
        return json.dumps(values, separators=(",", ":"))

    cases = {
        "a long key over many strings": ({"k" * many(400_000): ["a"] * many(120_000)}, {}),
        "a long key in a loop": ({"k" * many(300_000): ["a"] * 30}, {"Sembus-Depth": "32"}),
        "long keys within each other": (
            nested(["a"] * many(50_000), 60, lambda v: {"k" * many(10_000): v}),
            {},
        ),
        "one text field many times": (
            {"k": "word " * many(40_000)},
            {"Sembus-Text-Fields": listing(["k"] * 4000)},
        ),
        "many text fields": (
            {"k": [{"0": "a"}] * many(20_000)},
            {"Sembus-Text-Fields": listing([f"k.{n}" for n in range(1800)])},
        ),
        "many readings of the text fields": (
            {"k": nested(["a"] * many(20_000), 50, lambda v: [v])},
            {"Sembus-Text-Fields": listing(["k" + ".0" * n + ".x" for n in range(100)] + ["k"])},
        ),
        "many keys": ({format(n, "x"): n for n in range(many(60_000))}, {}),
        "many decimals": ({"a": ["1e999999999"] * many(50_000)}, {"Sembus-Decimal-Fields": '[""]'}),
        "one long word": ({"text": "x" * many(900_000)}, {}),
        "combining marks": ({"text": "e" + "\u0301\u0316" * many(220_000)}, {}),
        "a long number": ({"a": int("9" * 4000)}, {}),
        "many tags and readers": (
            {"text": "tagged"},
            {"Sembus-Tags": listing([*map(str, range(1200))]), "Sembus-Visible-To": listing(["bob"] * 1200)},
        ),
        "an id of control characters": ({"text": "odd"}, {"Sembus-Id": "%01" * 5400}),
    }
    return {
        name: (
            "publish.ann.Fuzz",
            json.dumps(payload, separators=(",", ":"), ensure_ascii=False).encode(),
            headers,
        )
        for name, (payload, headers) in cases.items()
    }

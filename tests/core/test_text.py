import tracemalloc

import pytest

from sembus_core.text import meaning_of, text_of

PAYLOAD = {"a": {"b": "ab", "c": "ac"}, "d.e": "de", "f": [{"g": "f0"}, {"g": "f1"}], "blank": " ", "n": 1}


@pytest.mark.parametrize(
    ("fields", "joined"),
    [
        (None, "ab ac de f0 f1"),
        (["f", "a"], "f0 f1 ab ac"),
        (["a.c", "a", "a.c"], "ac ab"),
        (["d.e", "f.1.g", "missing"], "de f1"),
        (["f.g"], "f0 f1"),
        (["d", "a.b.c", "blank", "n"], ""),
    ],
)
def test_fields_select_each_string_once_in_their_order(fields, joined):
    assert text_of(PAYLOAD, fields).joined == joined


def test_a_passage_cites_the_strings_that_it_touches():
    spans = text_of(PAYLOAD).passage(4, 10).spans
    assert [(span.field, span.start, span.end) for span in spans] == [
        ("a.c", 1, 2),
        ("d.e", 0, 2),
        ("f.0.g", 0, 1),
    ]


@pytest.mark.parametrize(
    ("payload", "fields"), [({"k" * 500_000: ["a"] * 5000}, None), ({"k": "a" * 100_000}, ["k"] * 4000)]
)
def test_memory_grows_with_the_payload_and_not_with_a_product(payload, fields):
    tracemalloc.start()
    text_of(payload, fields)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3_000_000


@pytest.mark.parametrize("strings", [1, 30, 500])
def test_a_passage_stays_small_under_a_huge_key(strings):
    text = text_of({"k" * 300_000: ["a"] * strings})
    passage = text.passage(0, len(text.joined))
    assert len(passage.encode()) < 40_000 and passage.spans[-1].field.endswith(f"k.{strings - 1}")


LABELS = {
    "ref": "TCK-48213",
    "who": "Maria van Dijk",
    "contact": "maria@example.com",
    "billingAddress": "12 rue de la Paix, 75002 Paris",
    "ship": "221B Baker Street, London NW1 6XE",
    "plan": "business plus",
    "via": "email",
    "opened": "3 May 2026 at 10:15",
    "message_id": "abc",
    "tags": ["vip", "EU"],
}


@pytest.mark.parametrize(
    ("key", "prose"),
    [
        ("text", "refund"),
        ("anliegen", "Meine Karte ist weg"),
        ("x", "card lost"),
        ("x", "WHERE IS MY NEW CARD"),
        ("x", "パスワードを忘れました"),
        ("customer", "I was charged twice"),
    ],
)
def test_labels_beside_prose_carry_no_meaning(key, prose):
    text = meaning_of({**LABELS, key: prose})
    assert text.joined == prose
    assert [span.field for span in text.passage(0, len(prose)).spans] == [key]


def test_a_payload_without_prose_keeps_its_words_and_named_fields_are_all_read():
    assert meaning_of({"id": "A-17", "item": "Kettle", "colour": "red"}).joined == "Kettle red"
    assert meaning_of({"id": "A-17", "at": "10:15"}).joined == "A-17 10:15"
    assert meaning_of({"id": "A-17", "text": "It broke"}, ["id", "text"]).joined == "A-17 It broke"

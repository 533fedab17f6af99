"""The file that `sembus apply` reads."""

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from sembus._files.declarations import Declarations, Teaching, as_yaml, read_declarations
from sembus.errors import InvalidInput
from sembus_core.protocol.subscriptions import SubscriptionSpec


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "s.yaml").write_text(text, encoding="utf-8")
        return read_declarations(tmp_path / "s.yaml")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "subscriptions:\n- {name: a, semantic_match: refund, where: {Country: NO}}",
        "subscriptions:\n  a: {semantic_match: [refund], where: {Country: NO}, tags: }",
        "- {Name: a, Semantic-Match: {query: refund}, WHERE: {Country: NO}}",
        "---\nname: a\nsemantic_match: refund\nwhere: {Country: NO}\n---\n",
        '{"subscriptions": [{"name": "a", "semantic_match": "refund", "where": {"Country": "NO"}}]}',
    ],
)
def test_every_layout_declares_the_same(read, text):
    (spec,) = read(text).subscriptions
    expected = {"name": "a", "semantic_match": [{"query": "refund"}], "where": {"Country": "NO"}}
    assert spec.model_dump(exclude_defaults=True) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "declares nothing"),
        ("just words", "takes a list"),
        ("subscription: []", "did you mean 'subscriptions'"),
        ("- {name: a}\n- {name: a}", "'a' is declared twice"),
        ("- {name: a}\n- b", "subscription 2: it has no keys"),
        ("- {name: a, semantic_match: }", "would admit everything"),
        ("- {name: a, semantic_match: x, semantic_threshold: 40}", "subscription 'a': semantic_threshold"),
        ("- {name: a, where: {n: {$gtt: 1}}}", "did you mean .gt"),
        ("- {name: a, type: A, join: {by: id}}", "subscription 'a': a join needs"),
        ("- {name: a, batch: {size: 0}}", "subscription 'a': .*size"),
        ("- {name: a, deadline: 4 hours}", "deadline: '4 hours' is not a duration"),
        ("- {name: a, deadline: 1, escalate_to: b}\n- {name: b, deadline: 1, escalate_to: a}", "circle"),
        ("- {name: a, examples: [x], taught: [y]}", "subscription 'a': `taught:` takes a list"),
        ("schedules: [{name: s, type: T, evry: 1h}]", "schedule 's': .*did you mean 'every'"),
        ("schedules: [{name: s, every: 1h}]", "schedule 's': type"),
        ("retention: [{type: Log}]", "retention rule 1: .*needs `max_age`"),
        ("admit: {support: [not a name]}", "admit: agent"),
    ],
)
def test_a_mistake_names_its_place(read, text, message):
    with pytest.raises(InvalidInput, match=message):
        read(text)


def test_an_escalations_target_comes_first(read):
    declared = read("- {name: a, deadline: 4h, escalate_to: b}\n- {name: b}")
    assert [(spec.name, spec.deadline) for spec in declared.subscriptions] == [("b", None), ("a", 14400)]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text().filter(str.strip), st.floats(0.1, 86400))
@example("NO", 0.1)
@example("1e3", 5400)
@example("007", 1 / 3)
@example("a line \n\tand\u202e\x1b\x85 another\n", 86400)
def test_what_is_written_is_read_back_the_same_and_is_inert(read, text, wait):
    spec = SubscriptionSpec(name="007", examples=[text], where={"a": text, "n": wait}, ack_wait=wait)
    declared = Declarations([spec], [], [], {"007": [Teaching(text=text, belongs=False)]})
    written = as_yaml(declared)
    assert read(written) == declared and written.replace("\n", "").isprintable()

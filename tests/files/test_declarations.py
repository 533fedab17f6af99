"""The file that `sembus apply` reads."""

import pytest

from sembus._files.declarations import read_declarations
from sembus.errors import InvalidInput


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "s.yaml").write_text(text)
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
        ("admit: {support: [not a name]}", "admit: agent"),
    ],
)
def test_a_mistake_names_its_place(read, text, message):
    with pytest.raises(InvalidInput, match=message):
        read(text)

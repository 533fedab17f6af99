"""Filters give the results that MongoDB gave for the same documents."""

import json
from pathlib import Path

import pytest

from sembus_core.filters import compile_filter

PUBLISHED = Path(__file__).parents[4] / "shared" / "cases" / "filters.json"


def disagreements(path):
    recorded = json.loads(path.read_text())
    assert len(recorded["cases"]) >= 300
    wrong = []
    for case in recorded["cases"]:
        matches = compile_filter(case["filter"]).matches
        if [n for n, document in enumerate(recorded["documents"]) if matches(document)] != case["matches"]:
            wrong.append(case["filter"])
    return wrong


@pytest.mark.skipif(not PUBLISHED.exists(), reason="../shared/cases is absent")
def test_the_published_cases_agree_with_mongodb():
    assert disagreements(PUBLISHED) == []


def test_nested_arrays_positions_and_mixed_types_agree_with_mongodb():
    """The cases are synthetic: record_mongodb.py made them, and asked a real server."""
    assert disagreements(Path(__file__).with_name("mongodb.json")) == []

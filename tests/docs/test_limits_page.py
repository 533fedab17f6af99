"""docs/limits.md gives the value of each limit, on the row that is about it."""

import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
FILTERS = "sembus_core.filters.limits"
PROTOCOL = "sembus_core.protocol"

# How a row starts, and the constants that its first numbers give. A bare name is in sembus_core.limits.
ROWS = {
    "Payload": ["MAX_PAYLOAD_BYTES", "MAX_NESTING"],
    "Id, tags": ["MAX_HEADER_BYTES"],
    "A type": ["MAX_TYPE_LENGTH"],
    "Passages of one artifact": ["MAX_PASSAGES"],
    "One `ingest`": ["MAX_BATCH_DOCUMENTS", "MAX_BATCH_BYTES"],
    "Queries in": ["MAX_QUERIES"],
    "Examples, counter-examples": ["MAX_EXAMPLES"],
    "A query or an example": ["MAX_QUERY_CHARS"],
    "One filter": [f"{FILTERS}.MAX_{name}" for name in ("DEPTH", "CONDITIONS", "VALUES", "CHARACTERS")],
    "Regular expressions": [f"{FILTERS}.MAX_PATTERN{end}" for end in ("S", "_LENGTH", "_MEMORY")],
    "Words in a `$text`": [f"{FILTERS}.MAX_WORDS"],
    "`top_k`": [f"{PROTOCOL}.search.MAX_TOP_K"],
    "One `fetch`": ["MAX_FETCH"],
    "Texts in a request": ["MAX_TEXTS_PER_REQUEST"],
    "A chain of handlers": ["MAX_CAUSAL_DEPTH"],
    "Requests in flight": ["MAX_REQUESTS_IN_FLIGHT"],
    "One request, or HTTP body": ["sembus_gateway.access.MAX_BODY_BYTES"],
    "`calibrate`": [f"{PROTOCOL}.calibration.MAX_ROWS", f"{PROTOCOL}.calibration.MAX_LABELS"],
    "Voters": [f"{PROTOCOL}.consensus.MAX_VOTERS"],
}


def qualified(name):
    return name if "." in name else f"sembus_core.limits.{name}"


def value_of(name):
    module, _, constant = qualified(name).rpartition(".")
    return getattr(importlib.import_module(module), constant)


@pytest.mark.parametrize("row", ROWS)
def test_a_row_gives_the_values_of_its_limits(row):
    page = (ROOT / "docs" / "limits.md").read_text()
    [cell] = re.findall(rf"^\| {re.escape(row)}[^|]*\|([^|]+)", page, re.MULTILINE)
    numbers = re.findall(r"(\d+(?:,\d{3})*) ?([KMG]iB)?", cell)
    stated = [int(number.replace(",", "")) * UNITS[unit] for number, unit in numbers]
    assert stated[: len(ROWS[row])] == [value_of(name) for name in ROWS[row]]


def test_every_limit_has_a_row():
    limits = {
        f"{module}.{name}"
        for module in ("sembus_core.limits", FILTERS)
        for name in vars(importlib.import_module(module))
        if name.startswith("MAX_")
    }
    assert limits - {qualified(name) for names in ROWS.values() for name in names} == set()

"""docs/limits.md gives the value of each MAX_* constant in the source, on the row that is about it."""

import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "years": 365 * 86400}
CONSTANTS = [
    ".".join([*path.relative_to(folder).with_suffix("").parts, name])
    for folder in [ROOT / "shared", *(ROOT / "services").iterdir()]
    for path in folder.rglob("*.py")
    for name in re.findall(r"^MAX_\w+(?= =|:)", path.read_text(), re.MULTILINE)
]

# How a row starts, and the constants that its first numbers give. A module's name tells namesakes apart.
ROWS = {
    "Payload": "MAX_PAYLOAD_BYTES MAX_NESTING",
    "Id, tags and the other envelope fields": "MAX_HEADER_BYTES",
    "`caused_by`": "MAX_CAUSED_BY_BYTES",
    "A type": "MAX_TYPE_LENGTH",
    "Passages of one artifact in routing": "limits.MAX_PASSAGES",
    "A field's path in a cited passage": "MAX_SPAN_FIELD_CHARS",
    "A chain of handlers": "MAX_CAUSAL_DEPTH",
    "Queries in `semantic_match`, and in": "MAX_QUERIES",
    "Examples, counter-examples and": "MAX_EXAMPLES",
    "A query or an example": "MAX_QUERY_CHARS",
    "One filter": "MAX_DEPTH MAX_CONDITIONS limits.MAX_VALUES MAX_CHARACTERS",
    "Regular expressions in a filter": "MAX_PATTERNS MAX_PATTERN_LENGTH MAX_PATTERN_MEMORY",
    "Words in a `$text`": "MAX_WORDS",
    "One `fetch`": "MAX_FETCH",
    "`max_attempts`": "MAX_ATTEMPTS MAX_IN_FLIGHT MAX_RATE_COUNT",
    "An error, or the reason": "working.MAX_REASON_CHARS",
    "A thread's name": "MAX_THREAD_CHARS",
    "`winners`": "MAX_WINNERS",
    "`judge_timeout`": "MAX_JUDGE_SECONDS",
    "Candidates in a `Choice`": "MAX_CANDIDATES",
    "Messages that wait for a judge": "MAX_DEFERRED",
    "`sembus judge --write-examples`": "MAX_WRITTEN_EXAMPLES",
    "Artifacts of a thread": "MAX_THREAD_PAGE",
    "Open questions": "MAX_OPEN_QUESTIONS",
    "Streamed text": "MAX_DRAFT_CHARS",
    "A response of an attached agent": "MAX_RESPONSE_BYTES",
    "Cases or answers of reviews": "MAX_CASES",
    "Messages that `quality` clusters": "MAX_CLUSTERED MAX_CLUSTERED_AMONG",
    "Confusions and clusters": "MAX_QUALITY_ROWS",
    "Turns of one conversation": "MAX_TRIED_ROWS",
    "Deliveries in one `attempts`": "MAX_ATTEMPTS_PER_REQUEST MAX_WATCHED_PER_REQUEST",
    "Types in a join": "MAX_JOINED_TYPES",
    "A batch's `size`": "MAX_BATCH_SIZE",
    "Members waiting in one subscription's": "MAX_WAITING_MEMBERS",
    "Delayed artifacts that are pending": "MAX_TIMERS",
    "`delay`": "MAX_DELAY_SECONDS",
    "`within`, `wait`, `deadline` and `every`": "MAX_WAIT_SECONDS",
    "Schedules of one agent": "MAX_SCHEDULES",
    "Voters": "MAX_VOTERS",
    "A proposal's `timeout`": "MAX_TIMEOUT",
    "A vote's reason": "consensus.MAX_REASON_CHARS",
    "Numbers in a vector of the cortex": "MAX_DIMENSION",
    "Rows that a classifier is fitted to": "classifier.MAX_ROWS",
    "`calibrate`": "calibration.MAX_ROWS MAX_LABELS",
    "Traffic that `learn` reads": "MAX_TRAFFIC_ROWS MAX_TRAFFIC_CHARS MAX_TEACHER_ROWS",
    "Rows that `learn` keeps": "MAX_LEARNED_ROWS",
    "Cases that one `sembus review` passes over": "MAX_SKIPPED",
    "`top_k`": "MAX_TOP_K search.MAX_PASSAGES",
    "The artifacts in one answer": "MAX_ANSWER_BYTES",
    "Fields that are indexed by themselves": "MAX_FIELDS",
    "Sections of a document": "MAX_SECTIONS MAX_LINES",
    "One `ingest`": "MAX_BATCH_DOCUMENTS MAX_BATCH_BYTES",
    "Pages of a PDF": "MAX_PDF_PAGES",
    "An HTML file": "MAX_HTML_BYTES MAX_HTML_TAGS",
    "A DOCX file, unpacked": "MAX_DOCX_BYTES MAX_DOCX_XML_BYTES MAX_DOCX_NODES",
    "Reading one PDF, DOCX or HTML file": "MAX_FILE_SECONDS MAX_FILE_MEMORY",
    "A YAML file": "yaml_files.MAX_VALUES",
    "One request, or HTTP body": "MAX_BODY_BYTES",
    "Requests in flight": "MAX_REQUESTS_IN_FLIGHT",
    "Types in one `list` or `count`": "MAX_LISTED_TYPES",
    "Entries in one `queue` or `peek`, or": "MAX_QUEUE_PAGE",
    "Traces in one request": "MAX_TRACES MAX_CAUSED",
    "A page of `list`, of `context`, and of": "MAX_PAGE MAX_CONTEXT_PAGE MAX_LISTED",
    "Members of joins, and documents of": "MAX_MEMBERS_PER_REQUEST MAX_DOCUMENTS_PER_REQUEST",
    "Texts in a request to the embedder": "MAX_TEXTS_PER_REQUEST",
    "Inputs waiting at an embedder": "MAX_WAITING",
}
# These choose between two ways to the same result.
NOT_LIMITS = "MAX_COLUMNS encode.MAX_VALUES MAX_PATH_CHARACTERS MAX_LABEL"


def in_full(name):
    [constant] = [each for each in CONSTANTS if each.endswith(f".{name}")]
    return constant


def value_of(name):
    module, _, constant = in_full(name).rpartition(".")
    return getattr(importlib.import_module(module), constant)


@pytest.mark.parametrize("row", ROWS)
def test_a_row_gives_the_values_of_its_limits(row):
    page = (ROOT / "docs" / "limits.md").read_text()
    [cell] = re.findall(rf"^\| {re.escape(row)}[^|]*\|([^|]+)", page, re.MULTILINE)
    numbers = re.findall(r"(\d+(?:,\d{3})*) ?([KMG]iB|years)?", cell)
    stated = [int(number.replace(",", "")) * UNITS[unit] for number, unit in numbers]
    values = [value_of(name) for name in ROWS[row].split()]
    assert stated[: len(values)] == values


def test_every_limit_has_a_row():
    known = {in_full(name) for names in [*ROWS.values(), NOT_LIMITS] for name in names.split()}
    assert set(CONSTANTS) - known == set()

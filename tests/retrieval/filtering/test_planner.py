"""The columns never contradict the filter code."""

import tracemalloc
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from itertools import product

from sembus_core.errors import InvalidInput
from sembus_core.filters import as_json, compile_filter
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_retrieval.filtering import encode, planner
from sembus_retrieval.filtering.columns import Columns
from sembus_retrieval.storage.index import indexed

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
TOKYO = NOON.astimezone(timezone(timedelta(hours=9)))


def artifact(payload, **envelope):
    return StoredArtifact(
        type="T", producer="a", id="a", revision=1, created_at=NOON, payload=payload, **envelope
    )


def test_sure_rows_pass_and_passing_rows_are_possible():
    values = [250, 99.5, "250", "a", None, ["250", 1], NOON.isoformat(), TOKYO.isoformat(), {"v": 1}]
    artifacts = [
        artifact({"v": value}, decimal_fields=fields) for value in values for fields in (None, ["v"])
    ]
    causes = [{"producer": "b", "id": id, "revision": 1} for id in ("a", "250")]
    artifacts += [artifact({}), artifact({}, caused_by=causes), artifact({"v": 250, "k" * 600: {"v": 1}})]
    artifacts += [artifact({}, thread=name) for name in ("a", "250", "t" * 100)]
    cells = [encode.cells_of(each, 0, 1) for each in artifacts]
    columns = Columns()
    columns.extend(range(len(cells)), range(len(cells)), [each.packed for each in cells])
    operands = [250, 100, "250", "a", None, Decimal("250.0"), Decimal(100), NOON, TOKYO]
    conditions = [{op: x} for op, x in product(["$eq", "$ne", "$gt", "$lte", "$contains"], operands)]
    conditions += [{op: [x, y]} for op, x, y in product(["$in", "$nin", "$between"], operands, operands)]
    conditions += [{"$exists": True}, {"$size": 2}]
    checked = 0
    for path, condition in product(
        ["v", "@thread", "@caused_by", "@created_at", f"{'k' * 600}.v"], conditions
    ):
        try:
            where = compile_filter(as_json({path: condition}))
        except InvalidInput:
            continue
        sure, maybe = planner.bounds(where.tree, columns)
        choices = planner.required_labels(where.tree)
        for row, each in enumerate(artifacts):
            passes = where.matches(each.payload, each.envelope())
            assert sure[row] <= passes <= maybe[row], (path, condition, each)
            labels = set(encode.label_tokens(cells[row].label_bytes).split())
            assert not passes or all(labels.intersection(choice) for choice in choices)
        checked += 1
    assert checked > 400


def test_a_long_key_costs_no_more_memory_than_its_payload_and_none_is_kept():
    payloads = [{"k" * 500_000: ["a"] * 20_000}]
    payloads += [{letter * 500_000: {str(n): "a" for n in range(200)}} for letter in "abc"]
    tracemalloc.start()
    try:
        for payload in payloads:
            assert indexed(artifact(payload, text_fields=[""] * 4_000)).passages.chunks
        del payload
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 20_000_000 and kept < 500_000

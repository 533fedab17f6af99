"""Measuring labelled rows in the router, and saving them as subscriptions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sembus_core.errors import TooLarge
from sembus_core.limits import MAX_EXAMPLES
from sembus_core.nats.connection import HEADER_ROOM
from sembus_core.protocol.calibration import (
    CALIBRATE,
    MAX_LABELS,
    MAX_ROWS,
    CalibrateRequest,
    Calibration,
    LabelledRow,
)
from sembus_core.protocol.subscriptions import SUBSCRIBE, SubscriptionSpec

if TYPE_CHECKING:
    from sembus._client.session import Session


async def calibrate(
    session: "Session",
    rows: Sequence[LabelledRow],
    drafts: Sequence[SubscriptionSpec],
    folds: int,
    limit: int,
) -> Calibration:
    """Cross-validate the rows, whose labels are the names of the drafts."""
    if len(rows) > MAX_ROWS or len(drafts) > MAX_LABELS:
        raise TooLarge(
            f"there are {len(rows):,} rows and {len(drafts):,} labels, and calibration takes {MAX_ROWS:,} "
            f"and {MAX_LABELS:,}; give it a sample"
        )
    request = CalibrateRequest.checked(
        rows=rows,
        queries={draft.name: [query.query for query in draft.semantic_match or ()] for draft in drafts},
        competing=any(draft.group for draft in drafts),
        group=next((draft.group for draft in drafts), None),
        folds=folds,
        limit=limit,
    )
    return await session.call(CALIBRATE, request)


async def save(
    session: "Session", rows: Sequence[LabelledRow], drafts: Sequence[SubscriptionSpec], result: Calibration
) -> None:
    """Add the rows to the drafts and declare those. All are checked first, so a refusal changes nothing."""
    counters = {figures.label: figures.counter_examples for figures in result.labels}
    examples: dict[str | None, list[str]] = {}
    for row in rows:
        examples.setdefault(row.label, []).append(row.text)
    # A row's label outranks what was declared for the same text.
    labelled = {row.text for row in rows}
    specs = []
    for draft in drafts:
        kept = [text for text in draft.examples if text not in labelled]
        kept_against = [text for text in draft.counter_examples if text not in labelled]
        against = [rows[position].text for position in counters[draft.name]]
        added = {"examples": kept + examples[draft.name], "counter_examples": kept_against + against}
        specs.append(draft.model_copy(update=added))
    room = session.connection.nc.max_payload - 2 * HEADER_ROOM
    for spec in specs:
        if len(spec.examples) > MAX_EXAMPLES or len(spec.encode()) > room:
            raise TooLarge(
                f"{spec.name} has {len(spec.examples):,} rows in {len(spec.encode()):,} bytes, and a "
                f"subscription holds {MAX_EXAMPLES:,} in {room:,}; give that label fewer rows"
            )
    for spec in specs:
        await session.call(SUBSCRIBE, spec)

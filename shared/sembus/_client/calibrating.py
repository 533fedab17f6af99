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
        folds=folds,
        limit=limit,
    )
    return await session.call(CALIBRATE, request)


async def save(
    session: "Session", rows: Sequence[LabelledRow], drafts: Sequence[SubscriptionSpec], result: Calibration
) -> None:
    """Declare the drafts with their rows. All are checked first, so that a refusal changes nothing."""
    counters = {figures.label: figures.counter_examples for figures in result.labels}
    examples: dict[str | None, list[str]] = {}
    for row in rows:
        examples.setdefault(row.label, []).append(row.text)
    specs = [
        draft.model_copy(
            update={
                "examples": examples[draft.name],
                "counter_examples": [rows[position].text for position in counters[draft.name]],
            }
        )
        for draft in drafts
    ]
    room = session.connection.nc.max_payload - 2 * HEADER_ROOM
    for spec in specs:
        if len(spec.examples) > MAX_EXAMPLES or len(spec.encode()) > room:
            raise TooLarge(
                f"{spec.name} has {len(spec.examples):,} rows in {len(spec.encode()):,} bytes, and a "
                f"subscription holds {MAX_EXAMPLES:,} in {room:,}; give that label fewer rows"
            )
    for spec in specs:
        await session.call(SUBSCRIBE, spec)

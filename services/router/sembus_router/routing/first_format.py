"""Artifacts that a bus of format 1 had delivered without keeping a history. They only need their rows."""

from collections.abc import Callable

from sembus_core.log import Published
from sembus_router.delivery.delivering import Match
from sembus_router.history.rows import Missed, Row
from sembus_router.history.verdicts import missed_of
from sembus_router.matching.batches import Batch
from sembus_router.matching.matcher import Decision, Matcher


def rows_for(
    batch: Batch, matcher: Matcher, own: Callable[[list[Decision], Published], list[Decision]]
) -> list[Row]:
    rows: list[Row] = []
    for entry, candidate in batch:
        taken = own(matcher.matches(candidate), entry)
        misses = own(matcher.near_misses(candidate, taken), entry)
        rows += [missed_of(miss, entry.artifact) for miss in misses]
        rows += [Match(entry, each.rule.subscription, each, "unrecorded").row(0) for each in taken]
        if not misses and not taken:
            rows.append(Missed(entry.artifact.revision))
    return rows

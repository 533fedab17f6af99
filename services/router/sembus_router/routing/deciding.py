"""Turning a scored batch into deliveries, and into the verdicts that the history keeps."""

from collections.abc import Callable

from sembus_core.log import Published
from sembus_core.pacing import Pace
from sembus_router.delivery.delivering import Match
from sembus_router.history.rows import Missed, Row
from sembus_router.history.verdicts import missed_of
from sembus_router.matching.batches import Batch
from sembus_router.matching.matcher import Decision, Matcher
from sembus_router.parts import Pipeline
from sembus_router.sharing.checkpoint import Cursor, Winner
from sembus_router.subscriptions.state import Unit

OwnDecisions = Callable[[list[Decision], Published], list[Decision]]


async def deliver_batch(
    pipeline: Pipeline,
    batch: Batch,
    matcher: Matcher,
    own: OwnDecisions,
    group: tuple[str, Unit] | None,
    waits_for: str,
) -> tuple[list[int], list[Row]]:
    """Return the revisions that found a place, and the rows that were recorded beside the deliveries."""
    share = pipeline.lease.held[group[1].share] if group else None
    recorded = (
        {won.revision: won for won in share.winners if won.group == group[0]} if share and group else {}
    )
    sent_before = pipeline.lease.checkpoint.delivered.get(waits_for, Cursor())
    matches: list[Match] = []
    rows: list[Row] = []
    winners: list[Winner] = []
    pace = Pace()
    for entry, candidate in batch:
        if pace.is_due():
            await pace.pause()
        artifact = entry.artifact
        if won := recorded.get(artifact.revision):
            candidate.winners = {won.group: won.subscription}
        taken = own(matcher.matches(candidate), entry)
        misses = own(matcher.near_misses(candidate, taken), entry)
        rows += [missed_of(miss, artifact) for miss in misses]
        if not misses and not taken:
            rows.append(Missed(artifact.revision))
        for decision in taken:
            match = Match(entry, decision.rule.subscription, decision)
            if sent_before.covers(entry.sequence, artifact.revision):
                rows.append(match._replace(via="unrecorded").row(0))
                continue
            matches.append(match)
            if group and not won:
                winners.append(Winner(entry.sequence, artifact.revision, group[0], match.subscription.id))
    if share and matches:
        # Saved first, so that whoever resumes picks the same, and a replaced router picks none.
        share.winners += winners
        await pipeline.lease.save()
    refused = [(entry, candidate.set_aside) for entry, candidate in batch if candidate.set_aside]
    await pipeline.deliverer.deliver(matches, rows, refused)
    placed = [*(match.entry for match in matches), *(entry for entry, _ in refused)]
    return [entry.brief.revision for entry in placed], rows

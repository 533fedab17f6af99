"""Turning a scored batch into deliveries, and into the verdicts that the history keeps."""

import bisect
from collections.abc import Callable

from sembus_core.log import Published
from sembus_core.pacing import Pace
from sembus_core.position import DEADLINE
from sembus_core.protocol.groups import MAX_DEFERRED
from sembus_router.delivery.delivering import Match
from sembus_router.groups.delivering import deliver_picks
from sembus_router.groups.picking import Picker
from sembus_router.history.rows import Missed, Row
from sembus_router.history.verdicts import missed_of
from sembus_router.matching.batches import Batch
from sembus_router.matching.matcher import Decision, Matcher
from sembus_router.parts import Pipeline
from sembus_router.sharing.checkpoint import Winner
from sembus_router.subscriptions.directory import chooses
from sembus_router.subscriptions.state import Unit

OwnDecisions = Callable[[list[Decision], Published], list[Decision]]


async def deliver_batch(
    pipeline: Pipeline,
    batch: Batch,
    matcher: Matcher,
    own: OwnDecisions,
    group: tuple[str, Unit] | None,
) -> tuple[list[int], list[Row]]:
    """Return the revisions that are certainly not unmatched, and the rows that tell of the others."""
    if group:
        any_member = [Decision(matcher.plan.rules[0], False, "group")]
        batch = [(entry, candidate) for entry, candidate in batch if own(any_member, entry)]
        matches, rows = await _deliver_in_group(pipeline, batch, matcher, *group)
    else:
        matches, rows = await _deliver_to_each(pipeline, batch, matcher, own)
    placed = [entry.brief.revision for entry, candidate in batch if candidate.set_aside]
    for match in matches:
        if _settles(pipeline, match):
            placed.append(match.entry.brief.revision)
        else:
            rows.append(match.row(0))
    return placed, rows


def _settles(pipeline: Pipeline, match: Match) -> bool:
    """Whether a delivery keeps its artifact from being unmatched, whatever the other lanes decide."""
    artifact = match.entry.artifact
    if artifact.to or match.via == "fallback":
        return match.via == "to"
    return chooses(match.subscription) or not pipeline.follower.directory.is_chosen_by_meaning(artifact.type)


async def _deliver_to_each(
    pipeline: Pipeline, batch: Batch, matcher: Matcher, own: OwnDecisions
) -> tuple[list[Match], list[Row]]:
    directory = pipeline.follower.directory
    matches: list[Match] = []
    rows: list[Row] = []
    pace = Pace()
    for entry, candidate in batch:
        if pace.is_due():
            await pace.pause()
        taken = own(matcher.matches(candidate), entry)
        misses = own(matcher.near_misses(candidate, taken), entry)
        rows += [missed_of(miss, entry.artifact) for miss in misses]
        if not misses and not taken:
            rows.append(Missed(entry.artifact.revision))
        matches += [
            Match(entry, decision.rule.subscription, decision)
            for decision in taken
            if not directory.stands_by(decision.rule.subscription, entry.artifact.type, entry.sequence)
        ]
    refused = [(entry, candidate.set_aside) for entry, candidate in batch if candidate.set_aside]
    await pipeline.deliverer.deliver(matches, rows, refused)
    return matches, rows


async def _deliver_in_group(
    pipeline: Pipeline, batch: Batch, matcher: Matcher, name: str, unit: Unit
) -> tuple[list[Match], list[Row]]:
    share = pipeline.lease.held[unit.share]
    # Only a flood behind a thread's judged message gets so far, and the judge's time-out ends it.
    await pipeline.lease.position.until(lambda: len(share.deferred) < 2 * MAX_DEFERRED, DEADLINE)
    recorded: dict[int, list[int]] = {}
    for won in share.winners:
        if won.group == name:
            recorded.setdefault(won.revision, []).append(won.subscription)
    busy = {each.thread for each in share.deferred if each.unit == unit.id and each.thread}
    picks = await Picker(pipeline, unit, matcher).picks(batch, recorded, busy)
    for pick in picks:
        if pick.revision not in recorded:
            winners = (0,) if pick.deferred else pick.winners
            share.winners += [Winner(pick.entry.sequence, pick.revision, name, each) for each in winners]
        if pick.deferred:
            bisect.insort(share.deferred, pick.deferred)
    rows = await deliver_picks(pipeline, unit, picks)
    return [match for pick in picks for match in pick.matches], rows

"""Saving and delivering what a group has decided."""

from collections.abc import Sequence

from sembus_router.groups.picks import Pick
from sembus_router.history.rows import Row
from sembus_router.parts import Pipeline
from sembus_router.subscriptions.state import Unit


async def deliver_picks(pipeline: Pipeline, unit: Unit, picks: Sequence[Pick]) -> list[Row]:
    """The caller has noted the winners in its share. Returns the rows that were recorded beside them."""
    matches = [match for pick in picks for match in pick.matches]
    rows = [row for pick in picks for row in pick.rows(unit.id)]
    if matches or any(pick.deferred for pick in picks):
        # Saved first, so that whoever resumes picks the same, and a replaced router picks none.
        await pipeline.lease.save()
    refused = [(pick.entry, pick.candidate.set_aside) for pick in picks if pick.candidate.set_aside]
    await pipeline.deliverer.deliver(matches, rows, refused)
    for pick in picks:
        if pick.standing and pick.why != "waits":
            pipeline.threads.remember(unit.id, pick.revision, pick.holding, pick.standing.turn)
    return rows

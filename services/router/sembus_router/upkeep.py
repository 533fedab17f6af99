"""Following the log for the whole bus: messages that cannot be read, causes, and delays."""

from sembus_core.log import Published, Rejected
from sembus_core.log.entries import Brief
from sembus_router.coordination.timers import Timers
from sembus_router.history.rows import Caused, Released, Row
from sembus_router.parts import Pipeline


async def follow_for_the_bus(pipeline: Pipeline, timers: Timers) -> None:
    share = pipeline.lease.held[0]
    outbox = pipeline.outbox
    async for page, routed in pipeline.due.pages(share.upkeep):
        published = [entry for entry in page.entries if isinstance(entry, Published)]
        rejected = [outbox.rejected(entry) for entry in page.entries if isinstance(entry, Rejected)]
        if rejected:
            await outbox.store(rejected)
        rows: list[Row] = [row for entry in published for row in _causes(pipeline, entry)]
        rows += [Released(each.brief.revision, each.sequence) for each in routed if each.brief.deliver_at]
        await pipeline.history.write(rows)
        await timers.take_in(page)
        share.upkeep = page.position
        pipeline.lease.position.advance()


def _causes(pipeline: Pipeline, entry: Published) -> list[Caused]:
    artifact = entry.brief
    log = pipeline.log
    if isinstance(artifact, Brief) or not (artifact.caused_by or artifact.reply_to):
        return []
    rows = []
    for cause in dict.fromkeys(filter(None, [*artifact.caused_by, artifact.reply_to])):
        # An import numbers revisions anew, and a producer may name any.
        revision = (
            cause.revision if log.revisions.counted(cause.ref, cause.revision) else log.current(cause.ref)
        )
        if revision:
            rows.append(Caused(revision, artifact.revision, cause == artifact.reply_to))
    return rows

"""Whether an artifact's rows say that nobody chose it, and its entry in `unmatched` if so."""

from collections.abc import Mapping, Sequence

from sembus_core import spans
from sembus_core.log import Published
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_router.history.picks import awaits_judge, is_listener, picks_in
from sembus_router.history.rows import Delivered, Missed, Queued, Timed
from sembus_router.history.verdicts import names_of, near_misses
from sembus_router.parts import Pipeline
from sembus_router.subscriptions.directory import chooses

_ON_MEANING = ("semantic_match", "semantic_exclude", "examples", "counter_examples", "group", "no_text")


async def queue_unmatched(
    pipeline: Pipeline, entries: Sequence[Published], rows: Mapping[int, list[Timed]]
) -> None:
    """For artifacts that every lane has passed, with their rows by revision."""
    reasons = [(entry, _reason(pipeline, entry.artifact, rows[entry.brief.revision])) for entry in entries]
    await set_aside(pipeline, [(entry, reason) for entry, reason in reasons if reason], rows)


async def set_aside(
    pipeline: Pipeline, unmatched: Sequence[tuple[Published, str]], rows: Mapping[int, list[Timed]]
) -> None:
    """Put artifacts in `unmatched`, each with its reason and the near misses among its rows."""
    messages = [
        pipeline.outbox.unmatched(
            entry, near_misses(pipeline.state, rows[entry.brief.revision], entry.artifact), reason
        )
        for entry, reason in unmatched
    ]
    sequences = await pipeline.outbox.store(messages)
    for entry, _ in unmatched:
        spans.routed(entry.artifact, entry.time_ns, {"queue": "unmatched"})
    revisions = [entry.brief.revision for entry, _ in unmatched]
    await pipeline.history.write(
        [Queued(revision, "unmatched", at) for revision, at in zip(revisions, sequences, strict=True)]
    )


def _reason(pipeline: Pipeline, artifact: StoredArtifact, rows: list[Timed]) -> str | None:
    """Why it is unmatched; None if it is not, is in a queue already, or still waits for a judge."""
    if any(isinstance(row, Queued) for _, row in rows) or awaits_judge(rows):
        return None
    delivered = [row for _, row in rows if isinstance(row, Delivered)]
    missed = [row for _, row in rows if isinstance(row, Missed)]
    is_for_member = artifact.to and not pipeline.follower.directory.is_group_address(
        artifact.to, artifact.type
    )
    if is_for_member and (delivered or missed) and not any(row.via in ("to", "assign") for row in delivered):
        return f"it is for {artifact.to}, and no member of that name takes its type and may see it"
    if any(_was_chosen(pipeline, row) for row in delivered):
        return None
    for row in delivered:
        if row.via == "fallback":
            names = names_of(pipeline.state, row.subscription)
            return f"no member took it, so it went to the fallback {names[1] if names else ''}".rstrip()
    if any(pick.why == "judged" for pick in picks_in(rows).values()):
        return "the group's judge chose nobody"
    if not delivered:
        return "no subscription matched" if missed else None
    if any(row.scored and row.scored.check in _ON_MEANING for row in missed):
        return "no subscription matched by meaning, and those that got it only listen"
    return None


def _was_chosen(pipeline: Pipeline, row: Delivered) -> bool:
    if not is_listener(row):
        return row.via != "fallback"
    subscription = pipeline.state.by_id.get(row.subscription)
    return subscription is not None and chooses(subscription)

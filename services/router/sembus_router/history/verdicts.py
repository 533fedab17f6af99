"""A decision as rows of the history, and back. Passages are kept as positions, so no text is recorded."""

from collections.abc import Iterable

from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.deliveries import QueryScore, Verdict
from sembus_core.protocol.passages import Passage
from sembus_router.history.rows import Missed, Timed
from sembus_router.matching.excerpts import recorded_text
from sembus_router.matching.matcher import NEAR_MISSES, Decision
from sembus_router.matching.reasons import reason_of
from sembus_router.matching.scored import Scored
from sembus_router.subscriptions.state import SubscriptionState


def scored_of(decision: Decision) -> Scored:
    return Scored(
        decision.check,
        decision.score,
        decision.threshold,
        decision.probability,
        decision.cited,
        decision.evidence if decision.matched else None,
    )


def missed_of(decision: Decision, artifact: StoredArtifact) -> Missed:
    return Missed(
        artifact.revision,
        decision.rule.subscription.id,
        scored_of(decision),
        decision.rival.subscription.id if decision.rival else 0,
        [each[:2] for each in decision.by_query] if len(decision.by_query) > 1 else None,
    )


def passage_of(scored: Scored, artifact: StoredArtifact) -> Passage | None:
    if scored.passage is None:
        return None
    start, end, chunk, field = scored.passage
    return recorded_text(artifact, field).passage(start, end, chunk)


def names_of(state: SubscriptionState, id: int) -> tuple[str, str, str | None] | None:
    """A subscription's agent, name and group, also after it has ended."""
    known = state.by_id.get(id)
    if known:
        return known.agent, known.spec.name, known.spec.group
    ended = state.ended.get(id)
    return ended[:3] if ended else None


def near_misses(state: SubscriptionState, rows: Iterable[Timed], artifact: StoredArtifact) -> list[Verdict]:
    """The nearest among those that each lane recorded."""
    misses = {row.subscription: row for _, row in rows if isinstance(row, Missed)}
    found = (_verdict(state, row, artifact) for row in misses.values())
    verdicts = [verdict for verdict in found if verdict]
    on_meaning = [each for each in verdicts if each.score is not None]
    if on_meaning:
        verdicts = sorted(on_meaning, key=lambda each: (each.threshold or 0) - (each.score or 0))
    return verdicts[:NEAR_MISSES]


def _verdict(state: SubscriptionState, row: Missed, artifact: StoredArtifact) -> Verdict | None:
    scored = row.scored
    names = names_of(state, row.subscription)
    if scored is None or names is None:
        return None
    known = state.by_id.get(row.subscription)
    rival = names_of(state, row.rival)
    queries = (known and known.spec.semantic_match) or []
    scores = row.scores or (
        [(scored.score or 0, scored.threshold or 0)] if scored.check == "semantic_match" else []
    )
    return Verdict(
        agent=names[0],
        subscription=names[1],
        group=names[2],
        matched=False,
        check=scored.check,
        reason=reason_of(scored, False, artifact, rival[1] if rival else None),
        score=scored.score,
        threshold=scored.threshold,
        probability=scored.probability,
        passage=passage_of(scored, artifact),
        scores=[
            QueryScore(query=query.query, field=query.field, score=score, threshold=threshold)
            for query, (score, threshold) in zip(queries, scores, strict=False)
            if len(queries) == len(scores)
        ],
    )

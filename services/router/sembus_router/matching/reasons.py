"""A decision in words. A reason never quotes a query, so it can be shown to the artifact's producer."""

from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.deliveries import Verdict
from sembus_router.matching.matcher import Decision
from sembus_router.matching.scored import Scored

_FIXED = {
    "from_agents": "its producer is not among `from_agents`",
    "tags": "it has none of the `tags`",
    "visibility": "it is not visible to the subscriber",
    "self_trigger": "this subscription's own handler published it",
    "where": "it does not pass `where`",
    "no_text": "the text to match is missing or blank",
    "language": (
        "the embedder has no model for its language, or for the subscription's; "
        "see the embedder's log and SEMBUS_COMPANION_MODEL"
    ),
    "counter_examples": "it is closer to a counter-example than to the examples",
    "degraded": "it passes the cheap checks, and meaning is unavailable",
    "cheap_checks": "it passes every check",
}


def verdict_of(decision: Decision, artifact: StoredArtifact, *, evidence: bool = False) -> Verdict:
    """`evidence` quotes the subscriber's examples, so it is for the subscriber and operators alone."""
    subscription = decision.rule.subscription
    return Verdict(
        agent=subscription.agent,
        subscription=subscription.spec.name,
        group=subscription.spec.group,
        matched=decision.matched,
        check=decision.check,
        reason=_reason(decision, artifact),
        score=decision.score,
        threshold=decision.threshold,
        probability=decision.probability,
        passage=decision.passage,
        scores=decision.scores,
        evidence=decision.explained.evidence() if evidence and decision.explained else None,
    )


def _reason(decision: Decision, artifact: StoredArtifact) -> str:
    trained = decision.rule.trained
    if decision.check == "no_text" and trained and trained.field:
        return f"the field {trained.field[:80]!r}, which its examples read, is missing or blank"
    return reason_of(
        decision,
        decision.matched,
        artifact,
        decision.rival.subscription.spec.name if decision.rival else None,
    )


def reason_of(
    decision: Decision | Scored, matched: bool, artifact: StoredArtifact, rival: str | None = None
) -> str:
    if decision.check == "type":
        return f"the type {artifact.type} is not subscribed to"
    if decision.check in _FIXED:
        return _FIXED[decision.check]
    if rival:
        return f"the group prefers {rival}"
    score = f"{decision.score:.3f}"
    threshold = f"{decision.threshold:.3f}"
    if score == threshold:
        score = str(decision.score)
        threshold = str(decision.threshold)
    if decision.check == "semantic_exclude":
        return f"it scores {score} on an excluded meaning, which vetoes from {threshold}"
    against = " against the examples" if decision.check == "examples" else ""
    if not matched:
        return f"it scores {score}{against}, under the threshold of {threshold}"
    won = ", and is the group's first choice" if decision.probability is not None else ""
    return f"it scores {score}{against}, reaches the threshold of {threshold}{won}"

"""A question to a judge, and its answer.

The question is only a delivery and never enters the log, so nothing indexes its copy of the text, and that
copy is erased with the artifact's other deliveries. The answer is an ordinary reply.
"""

from collections import Counter
from collections.abc import Sequence

from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.groups import CHOICE_TYPE, SHOWN_EXAMPLES, Candidate, Choice
from sembus_router.learning.training_texts import common_field
from sembus_router.matching.excerpts import as_example, text_in
from sembus_router.sharing.checkpoint import Deferred
from sembus_router.subscriptions.directory import addresses_of
from sembus_router.subscriptions.state import Subscription


def question_id(deferred: Deferred) -> str:
    return f"choice{deferred.unit}-{deferred.revision}"


def question_of(
    deferred: Deferred, artifact: StoredArtifact, judge: Subscription, candidates: Sequence[Subscription]
) -> StoredArtifact:
    choice = Choice(
        text=as_example(text_in(artifact, common_field(candidates))),
        candidates=[
            Candidate(subscription=name, description=_description(each), examples=_examples(each))
            for name, each in _by_name(candidates).items()
        ],
        group=candidates[0].spec.group or "",
    )
    return StoredArtifact(
        type=CHOICE_TYPE,
        payload=choice.model_dump(),
        producer=judge.agent,
        id=question_id(deferred),
        revision=artifact.revision,
        created_at=artifact.created_at,
        visible_to=[judge.agent],
        question=True,
        depth=artifact.depth,
        traceparent=artifact.traceparent,
    )


def verdict_in(answer: StoredArtifact, candidates: Sequence[Subscription]) -> int | None:
    """The id of the candidate that it names; None for an empty text, which is nobody; else 0."""
    name = answer.payload.get("text")
    if not isinstance(name, str):
        return 0
    if not name.strip():
        return None
    named = [each.id for each in candidates if name.strip() in addresses_of(each)]
    return named[0] if len(named) == 1 else 0


def _by_name(candidates: Sequence[Subscription]) -> dict[str, Subscription]:
    """Where two agents' members share a name, each is AGENT/NAME."""
    counts = Counter(each.spec.name for each in candidates)
    return {addresses_of(each)[counts[each.spec.name] > 1]: each for each in candidates}


def _description(member: Subscription) -> str | None:
    queries = [each.query for each in member.spec.semantic_match or ()]
    return member.spec.description or "; ".join(queries) or None


def _examples(member: Subscription) -> list[str]:
    """None that was taught from an artifact, since the judge may not be allowed to see that."""
    taught = [each.text for each in member.teachings if each.belongs and each.ref is None]
    return [*member.spec.examples[:SHOWN_EXAMPLES], *taught][:SHOWN_EXAMPLES]

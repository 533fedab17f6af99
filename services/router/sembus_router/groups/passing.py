"""Passing an artifact, and its thread, from one subscription to another after it was routed."""

from collections.abc import Collection

from sembus_core.log import Published
from sembus_core.protocol.artifacts import StoredArtifact, ref_of
from sembus_core.protocol.threads import MOVE_TOPIC, ThreadMove
from sembus_router.delivery.delivering import Match
from sembus_router.engine.match_engine import PreparedPlan
from sembus_router.groups.roles import fallback_for
from sembus_router.matching.matcher import Decision
from sembus_router.matching.plan import plan_for
from sembus_router.parts import Pipeline
from sembus_router.subscriptions.state import Subscription
from sembus_router.threads.claims import thread_of
from sembus_router.threads.staying import fits, taking


async def move_thread(pipeline: Pipeline, artifact: StoredArtifact, subscription: Subscription) -> None:
    """Give an artifact's thread to a member of a group, or to its fallback, from the next message on.

    Call it before the artifact is delivered there, since the next message may follow the answer at once.
    """
    thread = thread_of(artifact)
    if thread is None or not await pipeline.threads.claims.is_in(thread, artifact):
        return
    settings = pipeline.follower.settings
    for name, group in list(pipeline.state.groups.items()):
        fallback = settings.named(group.unit.id, settings.now(group.unit.id).fallback)
        if subscription.key in (*group.members, fallback):
            move = ThreadMove(
                group=name, thread_key=artifact.thread_key or "", subscription=subscription.spec.name
            )
            about = ref_of(artifact.producer, artifact.id)
            await pipeline.log.append(MOVE_TOPIC, subscription.agent, move, about=about)


async def next_taker(pipeline: Pipeline, entry: Published, group: str, had: Collection[int]) -> Match | None:
    """Who gets an artifact that was declined: the next likeliest member that fits, or else the fallback.

    Args:
        pipeline: The router's parts.
        entry: The artifact.
        group: The name of the group whose member declined it.
        had: The ids of the subscriptions that have had it.

    Raises:
        Unavailable: The embedder is away.
    """
    known = pipeline.state.groups.get(group)
    if known is None:
        return None
    members = [pipeline.state.members[key] for key in sorted(known.members)]
    for decision in await _likeliest(pipeline, members, entry):
        if decision.rule.subscription.id not in had and fits(decision):
            return Match(entry, decision.rule.subscription, taking(decision), "decline")
    settings = pipeline.follower.settings.now(known.unit.id)
    fallback = fallback_for(pipeline, known.unit.id, settings, entry)
    return None if fallback is None or fallback.subscription.id in had else fallback


async def _likeliest(pipeline: Pipeline, members: list[Subscription], entry: Published) -> list[Decision]:
    found: list[Decision] = []
    async for batch, scoring in pipeline.engine.match(PreparedPlan(plan_for(members)), [entry]):
        found += (await scoring).nearest(batch[0][1], len(members))
    return found

"""The subscriptions that a group's settings name, where they may have an artifact."""

from sembus_core.log import Published
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.groups import GroupSettings
from sembus_router.delivery.delivering import Match
from sembus_router.matching.prefilter import personal_refusal
from sembus_router.parts import Pipeline
from sembus_router.subscriptions.state import Subscription


def fallback_for(pipeline: Pipeline, unit: int, settings: GroupSettings, entry: Published) -> Match | None:
    """The fallback's own conditions do not apply. An answer is for whoever asked, so it needs none."""
    if settings.fallback is None or entry.artifact.reply_to:
        return None
    fallback = _admitted(pipeline, unit, settings.fallback, entry.artifact)
    return Match(entry, fallback, via="fallback") if fallback else None


def judge_for(
    pipeline: Pipeline, unit: int, settings: GroupSettings, artifact: StoredArtifact
) -> Subscription | None:
    judge = _admitted(pipeline, unit, settings.judge, artifact)
    return None if judge is None or judge.paused else judge


def _admitted(
    pipeline: Pipeline, unit: int, address: str | None, artifact: StoredArtifact
) -> Subscription | None:
    key = pipeline.follower.settings.named(unit, address)
    subscription = pipeline.state.members.get(key) if key else None
    return None if subscription is None or personal_refusal(subscription, artifact) else subscription

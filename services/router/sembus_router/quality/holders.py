"""A scope's subscriptions, and which of them has an artifact now."""

from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.reviews import Holder, Member
from sembus_router.delivery.states import Outcome, RecordedDelivery, deliveries_in
from sembus_router.history.verdicts import names_of
from sembus_router.parts import Pipeline
from sembus_router.quality.drafts import members_of
from sembus_router.quality.routings import Scope
from sembus_router.subscriptions.state import Subscription, SubscriptionState

_HAS_IT = ("waiting", "working", "acked", "dead")


def member_named(state: SubscriptionState, id: int) -> Member | None:
    names = names_of(state, id)
    return Member(agent=names[0], name=names[1]) if names else None


def members_in(state: SubscriptionState, scope: Scope) -> list[Subscription]:
    if scope.group:
        return members_of(state, scope.group)
    return [each for each in state.members.values() if each.teachable and Scope.of(each) == scope]


def fallback_of(pipeline: Pipeline, scope: Scope) -> Subscription | None:
    group = pipeline.state.groups.get(scope.group or "")
    if group is None:
        return None
    settings = pipeline.follower.settings
    key = settings.named(group.unit.id, settings.now(group.unit.id).fallback)
    return pipeline.state.members.get(key) if key else None


async def deliveries_of(
    pipeline: Pipeline, scope: Scope, artifact: StoredArtifact
) -> list[tuple[RecordedDelivery, Outcome]]:
    """Those to the scope's members and to its fallback, in the order in which they were made."""
    ids = {each.id for each in [*members_in(pipeline.state, scope), fallback_of(pipeline, scope)] if each}
    rows = (await pipeline.history.read([artifact.revision]))[artifact.revision]
    deliveries = [each for each in deliveries_in(rows) if each.origin.subscription in ids]
    return list(zip(deliveries, await pipeline.outcomes.of(deliveries), strict=True))


def holders_among(
    state: SubscriptionState, deliveries: list[tuple[RecordedDelivery, Outcome]]
) -> list[Holder]:
    holders = []
    for delivery, outcome in deliveries:
        member = member_named(state, delivery.origin.subscription)
        if member and outcome.state in _HAS_IT:
            holders.append(Holder(**dict(member), state=outcome.state, via=delivery.origin.via))
    return holders

"""The request by which an operator declares another agent's subscription."""

from sembus_core.protocol.routes import OwnedSpec
from sembus_core.protocol.subscriptions import SubscriptionInfo
from sembus_core.protocol.teaching import AdmitRequest
from sembus_router.api.access import owner_for
from sembus_router.api.subscriptions import SubscriptionApi
from sembus_router.parts import Pipeline


async def subscribe_for(
    pipeline: Pipeline, declaring: SubscriptionApi, request: OwnedSpec, caller: str
) -> SubscriptionInfo:
    """An operator who puts an agent's subscription in a group thereby admits that agent."""
    owner = owner_for(pipeline.connection.settings, caller, request.agent, "declare other agents' routes")
    await pipeline.follower.catch_up()
    group = request.spec.group
    if group and owner != caller and not pipeline.state.may_join(owner, group):
        await declaring.admit(AdmitRequest(group=group, agent=owner), caller)
    return await declaring.subscribe(request.spec, owner)

"""Who may look into a group's routing."""

from sembus_core.errors import Forbidden, NotFound
from sembus_core.settings import OPERATOR_REMEDY, Settings
from sembus_router.quality.routings import Scope
from sembus_router.subscriptions.state import SubscriptionState


def require_insider(settings: Settings, state: SubscriptionState, caller: str, group: str) -> None:
    if not state.may_join(caller, group) and not settings.is_operator(caller):
        raise Forbidden(
            f"only the agents of the group {group!r} and operators look into its routing; {OPERATOR_REMEDY}"
        )


def group_scope(settings: Settings, state: SubscriptionState, caller: str, group: str) -> Scope:
    if group not in state.groups:
        raise NotFound(f"there is no group {group!r}; see `sembus groups`")
    require_insider(settings, state, caller, group)
    return Scope(group)


def scopes_for(
    settings: Settings, state: SubscriptionState, caller: str, group: str | None, all_agents: bool
) -> list[Scope]:
    """One group, or else all that the caller's subscriptions, or everyone's, choose by meaning in."""
    if group:
        return [group_scope(settings, state, caller, group)]
    if all_agents:
        settings.require_operator(caller, "review other agents' subscriptions")
    own = (each for each in state.members.values() if all_agents or each.agent == caller)
    return list(dict.fromkeys(Scope.of(each) for each in own if each.teachable))

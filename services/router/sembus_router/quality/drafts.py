"""Subscriptions as they would be if a declaration were applied. No I/O."""

from collections.abc import Sequence
from dataclasses import replace

from sembus_core.protocol.evaluation import Routes
from sembus_core.protocol.subscriptions import SubscriptionSpec
from sembus_core.protocol.teaching import TextTeaching
from sembus_router.subscriptions.state import Subscription, SubscriptionState, Teaching

# A draft comes after every record of the log.
_AFTER_THE_LOG = 2**62


def new_draft(agent: str, spec: SubscriptionSpec) -> Subscription:
    return Subscription(agent, spec, _AFTER_THE_LOG)


def drafted(
    state: SubscriptionState, agent: str, spec: SubscriptionSpec, taught: Sequence[TextTeaching] = ()
) -> Subscription:
    """A draft under the name of a subscription is a change to it, and keeps what that was taught."""
    known = state.members.get((agent, spec.name))
    if known:
        draft = replace(known, spec=spec.in_place_of(known.spec))
    else:
        draft = new_draft(agent, spec.in_place_of(None))
    lessons = [
        Teaching(_AFTER_THE_LOG + position, None, each.text, each.belongs, each.by_model)
        for position, each in enumerate(taught)
    ]
    return replace(draft, teachings=(*draft.teachings, *lessons))


def members_of(state: SubscriptionState, group: str) -> list[Subscription]:
    known = state.groups.get(group)
    return [state.members[key] for key in sorted(known.members)] if known else []


def members_under(state: SubscriptionState, group: str, routes: Routes, caller: str) -> list[Subscription]:
    """A group's members once the routes are applied."""
    ended = {(each.agent, each.name) for each in routes.ended}
    members = {each.key: each for each in members_of(state, group) if each.key not in ended}
    for each in routes.members:
        draft = drafted(state, each.agent or caller, each.spec, each.taught)
        members[draft.key] = draft
    return [each for each in members.values() if each.spec.group == group]

"""The request that routes rows as a group would, and delivers nothing."""

import asyncio
from collections import Counter
from typing import NamedTuple

from cachetools import TTLCache

from sembus_core.errors import NotFound
from sembus_core.protocol.artifacts import digest
from sembus_core.protocol.evaluation import Evaluated, EvaluateRequest, Outcome, TriedRow
from sembus_core.protocol.groups import GroupSettings
from sembus_core.settings import Settings
from sembus_router.api.access import owner_for
from sembus_router.engine.match_engine import MatchEngine, PreparedPlan
from sembus_router.matching.excerpts import WINDOW, as_example, text_in
from sembus_router.matching.plan import plan_for
from sembus_router.quality.access import require_insider
from sembus_router.quality.drafts import members_under
from sembus_router.quality.trials import Message, Tried, as_stored, bare_text, try_out
from sembus_router.subscriptions.directory import addresses_of
from sembus_router.subscriptions.follower import SubscriptionFollower
from sembus_router.subscriptions.state import Key, Subscription

# A file comes in several requests, which share one plan and its fit.
_KEPT_PLANS = 4
_PLAN_SECONDS = 60


class _Group(NamedTuple):
    prepared: PreparedPlan
    names: dict[Key, str]
    field: str | None  # that its examples read
    known_texts: frozenset[str]


class EvaluateApi:
    def __init__(self, settings: Settings, follower: SubscriptionFollower, engine: MatchEngine) -> None:
        self._settings = settings
        self._follower = follower
        self._state = follower.state
        self._engine = engine
        self._groups: TTLCache[tuple[int, str, str, str], _Group] = TTLCache(_KEPT_PLANS, _PLAN_SECONDS)

    async def evaluate(self, request: EvaluateRequest, caller: str) -> Evaluated:
        await self._follower.catch_up()
        require_insider(self._settings, self._state, caller, request.group)
        for agent in {each.agent for each in request.routes.members}:
            owner_for(self._settings, caller, agent, "try another agent's routes")
        group = await self._group(request, caller)
        messages = await asyncio.to_thread(lambda: [_message(row, caller) for row in request.rows])
        settings = self._group_settings(request)
        tried = await try_out(self._engine, group.prepared, messages, winners=settings.winners)
        declared = [rule.subscription.spec.type for rule in group.prepared.plan.rules]
        return Evaluated(
            members=list(group.names.values()),
            types=None if None in declared else sorted({type for each in declared for type in each or ()}),
            fallback=settings.fallback,
            judge=settings.judge,
            outcomes=await asyncio.to_thread(lambda: [_outcome(group, each) for each in tried]),
        )

    async def _group(self, request: EvaluateRequest, caller: str) -> _Group:
        routes = digest(request.routes.model_dump_json(exclude_unset=True))
        key = self._state.version, caller, request.group, routes
        group = self._groups.get(key)
        if group is None:
            members = members_under(self._state, request.group, request.routes, caller)
            if not members:
                raise NotFound(
                    f"the group {request.group!r} has no member; see `sembus groups`, or give its routes"
                )
            group = self._groups[key] = await asyncio.to_thread(_group_of, members)
        return group

    def _group_settings(self, request: EvaluateRequest) -> GroupSettings:
        live = self._state.groups.get(request.group)
        settings = self._follower.settings.now(live.unit.id) if live else GroupSettings()
        return settings.changed(request.routes.settings.changes) if request.routes.settings else settings


def _group_of(members: list[Subscription]) -> _Group:
    plan = plan_for(members)
    uses = Counter(each.spec.name for each in members)
    names = {each.key: addresses_of(each)[uses[each.spec.name] > 1] for each in members}
    texts = [each for trained in plan.trained_groups for each in trained.training_texts]
    known = frozenset(_plain(text) for each in texts for text in (*each.examples, *each.counter_examples))
    field = plan.trained_groups[0].field if plan.trained_groups else None
    return _Group(PreparedPlan(plan), names, field, known)


def _message(row: TriedRow, caller: str) -> Message:
    reply = bare_text(row.reply, caller) if row.reply and row.artifact.thread else None
    return Message(as_stored(row.artifact, caller), reply)


def _outcome(group: _Group, tried: Tried) -> Outcome:
    deciding = next(iter(tried.taken or tried.matcher.near_misses(tried.candidate)), None)
    text = as_example(text_in(tried.candidate.artifact, group.field))
    return Outcome(
        members=[group.names[each.rule.subscription.key] for each in tried.taken],
        score=deciding.score if deciding else None,
        probability=deciding.probability if deciding else None,
        check=deciding.check if deciding else None,
        is_example=_plain(text) in group.known_texts,
    )


def _plain(text: str) -> str:
    return " ".join(text[:WINDOW].casefold().split())

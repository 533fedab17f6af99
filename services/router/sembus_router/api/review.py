"""The request that lists the artifacts most worth a person's answer."""

import asyncio
from contextlib import aclosing

from sembus_core.log import LogReader, Published
from sembus_core.protocol.learning import Review, ReviewCase, ReviewRequest
from sembus_core.settings import Settings
from sembus_router.engine.match_engine import MatchEngine, PreparedPlan
from sembus_router.engine.traffic import unlabelled
from sembus_router.matching.batches import Batch
from sembus_router.matching.candidate import Candidate
from sembus_router.matching.doubt import Doubt, doubt_of, in_order
from sembus_router.matching.excerpts import text_in
from sembus_router.matching.matcher import Decision, Matcher
from sembus_router.matching.plan import plan_for
from sembus_router.matching.reasons import verdict_of
from sembus_router.subscriptions.follower import SubscriptionFollower
from sembus_router.subscriptions.state import Subscription

# The newest artifacts are judged until either is reached.
REVIEWED_ARTIFACTS = 2_000
REVIEWED_CHARS = 1_000_000

_CHOICES = 5
_ON_MEANING = ("semantic_match", "examples", "counter_examples", "group")


class ReviewApi:
    def __init__(
        self, settings: Settings, log: LogReader, follower: SubscriptionFollower, engine: MatchEngine
    ) -> None:
        self._settings = settings
        self._log = log
        self._follower = follower
        self._engine = engine

    async def review(self, request: ReviewRequest, agent: str) -> Review:
        if request.all_agents:
            self._settings.require_operator(agent, "review other agents' subscriptions")
        await self._follower.catch_up()
        everyone = self._follower.state.members.values()
        own = [each for each in everyone if each.teachable and (request.all_agents or each.agent == agent)]
        if not own:
            return Review(cases=[])
        groups, ids = {each.spec.group for each in own} - {None}, {each.id for each in own}
        involved = [each for each in everyone if each.id in ids or each.spec.group in groups]
        entries = await self._newest(involved, agent, set(request.skip))
        doubtful: list[tuple[Doubt, Candidate, Matcher]] = []
        async for batch, scoring in self._engine.match(PreparedPlan(plan_for(involved)), entries):
            doubtful += await asyncio.to_thread(_doubtful, batch, await scoring, ids)
        cases: dict[str, ReviewCase] = {}  # one for each text
        for position in in_order([doubt for doubt, _, _ in doubtful]):
            _, candidate, matcher = doubtful[position]
            decisions = _likeliest(matcher, candidate, len(involved))
            choices = [each for each in decisions if each.rule.subscription.id in ids][:_CHOICES]
            case = ReviewCase(
                artifact=candidate.artifact,
                unmatched=not any(each.matched for each in decisions),
                choices=[verdict_of(each, candidate.artifact, evidence=True) for each in choices],
            )
            cases.setdefault(str(candidate.artifact.payload), case)
            if len(cases) == request.limit:
                break
        return Review(cases=list(cases.values()))

    async def _newest(self, subscriptions: list[Subscription], agent: str, skip: set[int]) -> list[Published]:
        entries: list[Published] = []
        characters = 0
        async with aclosing(unlabelled(self._log, subscriptions)) as pages:
            async for page in pages:
                for entry in page:
                    if entry.artifact.is_visible_to(agent) and entry.artifact.revision not in skip:
                        entries.append(entry)
                        characters += len(text_in(entry.artifact, None).joined)
                    if len(entries) == REVIEWED_ARTIFACTS or characters >= REVIEWED_CHARS:
                        return entries
        return entries


def _doubtful(batch: Batch, matcher: Matcher, ids: set[int]) -> list[tuple[Doubt, Candidate, Matcher]]:
    found = []
    for _, candidate in batch:
        decisions = _likeliest(matcher, candidate, 2)
        if any(each.rule.subscription.id in ids for each in decisions) and (doubt := doubt_of(decisions)):
            found.append((doubt, candidate, matcher))
    return found


def _likeliest(matcher: Matcher, candidate: Candidate, limit: int) -> list[Decision]:
    found = [each for each in matcher.nearest(candidate, limit) if each.check in _ON_MEANING]
    return sorted(found, key=lambda each: not each.matched)

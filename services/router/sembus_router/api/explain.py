"""Requests that ask what routing would do, and deliver nothing."""

import asyncio

from cachetools import LRUCache

from sembus_core.errors import Forbidden, InvalidInput, TooLarge
from sembus_core.log import Published
from sembus_core.protocol.artifacts import Artifact, StoredArtifact
from sembus_core.protocol.deliveries import Verdict
from sembus_core.protocol.teaching import (
    Backtest,
    BacktestRequest,
    BacktestRow,
    ExplainRequest,
    Explanation,
    Recent,
    RecentRequest,
    Routed,
)
from sembus_router.api.access import owner_for
from sembus_router.api.places import place_of
from sembus_router.delivery.states import deliveries_in
from sembus_router.engine.match_engine import PreparedPlan
from sembus_router.matching.candidate import TOO_LONG, read, read_bare
from sembus_router.matching.plan import plan_for
from sembus_router.matching.reasons import verdict_of
from sembus_router.parts import Pipeline
from sembus_router.quality.drafts import drafted
from sembus_router.quality.trials import as_stored

_BINS = 20
_PLANS = 16
_DIFFERS = {
    **dict.fromkeys(("match", "replay", "retry"), "it was delivered here when it was routed; see `trace`"),
    "assign": "it was assigned here; see `trace`",
    "escalation": "it was escalated here; see `trace`",
    "missed": "it was not delivered here when it was routed; see `trace`",
    "later": "it was routed before this subscription was declared",
}
_CHEAP = ("type", "from_agents", "tags", "visibility", "self_trigger", "where")


class ExplainApi:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._settings = pipeline.connection.settings
        self._log = pipeline.log
        self._follower = pipeline.follower
        self._engine = pipeline.engine
        self._plans: LRUCache[tuple[int, str | None], PreparedPlan] = LRUCache(_PLANS)

    async def explain(self, request: ExplainRequest, agent: str) -> Explanation:
        prepared = await self._plan_for(agent, request.all_agents)
        if request.stored:
            artifact = await self._log.get(request.stored, agent)
        else:
            artifact = as_stored(
                request.draft or Artifact(type="Text", payload={"text": request.text}), agent
            )
        candidate = await asyncio.to_thread(
            read if request.text is None else read_bare, prepared.plan, artifact
        )
        matcher = await self._engine.matcher(prepared, [candidate], "query")
        if candidate.set_aside:
            raise (TooLarge if candidate.set_aside == TOO_LONG else InvalidInput)(candidate.set_aside)
        own = [
            d
            for d in matcher.decisions(candidate)
            if request.all_agents or d.rule.subscription.agent == agent
        ]
        own.sort(key=lambda each: (not each.matched, each.score is None, -(each.score or 0)))
        verdicts = [verdict_of(decision, artifact, evidence=True) for decision in own]
        recipients = await self._recipients(artifact) if request.stored else None
        if recipients is not None:
            for place, decision in enumerate(own):
                id = decision.rule.subscription.id
                if decision.matched != (id in recipients):
                    differs = _DIFFERS[recipients.get(id, "later" if id > artifact.revision else "missed")]
                    verdicts[place] = verdicts[place].model_copy(update={"differs": differs})
        return Explanation(verdicts=verdicts)

    async def recent(self, request: RecentRequest, agent: str) -> Recent:
        prepared = await self._plan_for(agent, request.all_agents)
        end = self._follower.position.value
        entries = [
            entry
            async for page in self._log.pages(max(request.after, end - request.limit, 0), end)
            for entry in page.entries
            if isinstance(entry, Published) and self._is_visible(entry, agent)
        ][-request.limit :]
        matches: dict[int, list[Verdict]] = {}
        async for batch, scoring in self._engine.match(prepared, entries):
            matcher = await scoring
            for entry, candidate in batch:
                matches[entry.artifact.revision] = [
                    verdict_of(decision, entry.artifact)
                    for decision in matcher.matches(candidate)
                    if request.all_agents or decision.rule.subscription.agent == agent
                ]
        routed = [Routed(artifact=e.artifact, matches=matches.get(e.artifact.revision, [])) for e in entries]
        return Recent(routed=routed, position=end)

    async def backtest(self, request: BacktestRequest, caller: str) -> Backtest:
        agent = owner_for(self._settings, caller, request.owner, "try a draft as another agent")
        await self._follower.catch_up()
        log = self._log
        spec = request.draft
        if not self._follower.state.may_join(agent, spec.group):
            raise Forbidden(f"{agent} is not admitted to the group {spec.group!r}; see `sembus admit`")
        draft = drafted(self._follower.state, agent, spec)
        known = self._follower.state.members.get(draft.key)
        rivals = self._follower.rivals(draft)
        followed = set(request.follow)
        if followed and known and known.spec.group != spec.group:
            rivals += self._follower.rivals(known)  # of the group that it leaves
        prepared = PreparedPlan(plan_for([draft, *rivals]))
        [rule] = [rule for rule in prepared.plan.rules if rule.subscription is draft]
        tally = _BacktestTotals(request.limit)
        after = max(0, self._follower.position.value - request.last) if request.last else 0
        async for page in log.pages(after, self._follower.position.value):
            current = [
                entry
                for entry in page.entries
                if isinstance(entry, Published)
                and self._is_visible(entry, agent)
                and self._is_visible(entry, caller)
                and (request.since is None or entry.artifact.created_at >= request.since)
                and log.current(entry.ref) == entry.artifact.revision
            ]
            async for batch, scoring in self._engine.match(prepared, current):
                matcher = await scoring
                for entry, candidate in batch:
                    if entry.artifact.revision in followed:
                        takers = (each.rule.subscription for each in matcher.matches(candidate))
                        tally.elsewhere[entry.artifact.revision] = [
                            f"{each.agent}/{each.spec.name}" for each in takers if each is not draft
                        ]
                    decision = matcher.decision(rule, candidate)
                    if decision.check not in _CHEAP:
                        tally.add(
                            BacktestRow(artifact=entry.artifact, verdict=verdict_of(decision, entry.artifact))
                        )
        return tally.result()

    async def _plan_for(self, agent: str, all_agents: bool) -> PreparedPlan:
        """An agent's subscriptions and the rest of their groups, so that nobody else's cost it anything."""
        if all_agents:
            self._settings.require_operator(agent, "see other agents' subscriptions")
        await self._follower.catch_up()
        state = self._follower.state
        key = (state.version, None if all_agents else agent)
        if key not in self._plans:
            groups = {each.spec.group for each in state.members.values() if each.agent == agent} - {None}
            own = (
                e for e in state.members.values() if all_agents or e.agent == agent or e.spec.group in groups
            )
            for old in [old for old in self._plans if old[0] != state.version]:
                del self._plans[old]
            self._plans[key] = PreparedPlan(plan_for(own))
        return self._plans[key]

    async def _recipients(self, artifact: StoredArtifact) -> dict[int, str] | None:
        """How each came by it, as it was recorded; None if that is not known."""
        pipeline = self._pipeline
        place = await place_of(self._pipeline, artifact)
        unrecorded = artifact.revision <= pipeline.lease.checkpoint.history_from
        if unrecorded or place.stored_ns < pipeline.history.kept_from_ns:
            return None
        if not 0 < place.sequence <= pipeline.progress.routed(artifact.type):
            return None
        rows = (await pipeline.history.read([artifact.revision]))[artifact.revision]
        return {each.origin.subscription: each.origin.via for each in deliveries_in(rows)}

    def _is_visible(self, entry: Published, agent: str) -> bool:
        return entry.artifact.is_visible_to(agent) and self._log.is_visible(entry.ref, agent)


class _BacktestTotals:
    def __init__(self, limit: int) -> None:
        self.elsewhere: dict[int, list[str]] = {}
        self._limit = limit
        self._counts = {True: 0, False: 0}
        self._rows: dict[bool, list[BacktestRow]] = {True: [], False: []}
        self._histogram = [0] * _BINS

    def add(self, row: BacktestRow) -> None:
        verdict = row.verdict
        self._counts[verdict.matched] += 1
        self._rows[verdict.matched].append(row)
        if len(self._rows[verdict.matched]) > 2 * self._limit:
            self._rows[verdict.matched] = self._best(verdict.matched)
        if verdict.score is not None and verdict.check != "semantic_exclude":
            self._histogram[min(int(verdict.score * _BINS), _BINS - 1)] += 1

    def result(self) -> Backtest:
        return Backtest(
            examined=sum(self._counts.values()),
            matched=self._counts[True],
            matches=self._best(True),
            near_misses=self._best(False),
            histogram=self._histogram,
            elsewhere=self.elsewhere,
        )

    def _best(self, matched: bool) -> list[BacktestRow]:
        return sorted(self._rows[matched], key=lambda row: -(row.verdict.score or 0))[: self._limit]

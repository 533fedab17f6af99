"""Requests that ask what routing would do, and deliver nothing."""

from datetime import UTC, datetime

from sembus_core.errors import Forbidden, NotFound, TooLarge
from sembus_core.log import LogReader, Published
from sembus_core.protocol.artifacts import Artifact, ArtifactName, StoredArtifact, check_payload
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
from sembus_core.settings import Settings
from sembus_router.engine.current_plan import CurrentPlan
from sembus_router.engine.match_engine import MatchEngine, PreparedPlan
from sembus_router.matching.candidate import read, read_bare
from sembus_router.matching.plan import plan_for
from sembus_router.matching.reasons import verdict_of
from sembus_router.pipeline.lane import TOO_LONG
from sembus_router.subscriptions.follower import SubscriptionFollower
from sembus_router.subscriptions.state import Subscription

_BINS = 20
_CHEAP = ("type", "from_agents", "tags", "visibility", "self_trigger", "where")


async def stored_artifact(
    log: LogReader, name: ArtifactName, agent: str, revision: int | None = None
) -> StoredArtifact:
    """What an agent may not see does not exist for it."""
    revision = revision or log.current(name.ref)
    artifact = await log.artifact(revision) if revision else None
    if (
        artifact
        and (artifact.producer, artifact.id) == (name.producer, name.id)
        and artifact.is_visible_to(agent)
    ):
        return artifact
    raise NotFound(f"{name.producer} has no artifact {name.id[:80]!r}; check the id and the producer")


class ExplainApi:
    def __init__(
        self,
        settings: Settings,
        log: LogReader,
        follower: SubscriptionFollower,
        engine: MatchEngine,
        plan: CurrentPlan,
    ) -> None:
        self._settings = settings
        self._log = log
        self._follower = follower
        self._engine = engine
        self._plan = plan

    async def explain(self, request: ExplainRequest, agent: str) -> Explanation:
        self._allow(agent, request.all_agents)
        await self._follower.catch_up()
        if request.stored:
            artifact = await stored_artifact(self._log, request.stored, agent)
        else:
            artifact = _as_stored(
                request.draft or Artifact(type="Text", payload={"text": request.text}), agent
            )
        prepared = self._plan.get()
        candidate = (read if request.text is None else read_bare)(prepared.plan, artifact)
        if candidate.too_long:
            raise TooLarge(TOO_LONG)
        matcher = await self._engine.matcher(prepared, [candidate], "query")
        verdicts = [
            verdict_of(decision, artifact)
            for decision in matcher.decisions(candidate)
            if request.all_agents or decision.rule.subscription.agent == agent
        ]
        verdicts.sort(key=lambda each: (not each.matched, each.score is None, -(each.score or 0)))
        return Explanation(verdicts=verdicts)

    async def recent(self, request: RecentRequest, agent: str) -> Recent:
        self._allow(agent, request.all_agents)
        await self._follower.catch_up()
        end, prepared = self._follower.position.value, self._plan.get()
        entries = [
            entry
            async for page in self._log.pages(max(request.after, end - request.limit, 0), end)
            for entry in page.entries
            if isinstance(entry, Published) and entry.artifact.is_visible_to(agent)
        ][-request.limit :]
        matches: dict[int, list[Verdict]] = {}
        for batch, scoring in self._engine.match(prepared, entries):
            matcher = await scoring
            for entry, candidate in batch:
                matches[entry.artifact.revision] = [
                    verdict_of(decision, entry.artifact)
                    for decision in matcher.matches(candidate)
                    if request.all_agents or decision.rule.subscription.agent == agent
                ]
        routed = [Routed(artifact=e.artifact, matches=matches.get(e.artifact.revision, [])) for e in entries]
        return Recent(routed=routed, position=end)

    async def backtest(self, request: BacktestRequest, agent: str) -> Backtest:
        await self._follower.catch_up()
        log, spec = self._log, request.draft
        if not self._follower.state.may_join(agent, spec.group):
            raise Forbidden(f"{agent} is not admitted to the group {spec.group!r}; see `sembus admit`")
        # A draft under the name of a subscription is a change to it, and keeps what it was taught.
        known = self._follower.state.members.get((agent, spec.name))
        draft = Subscription(agent, spec, 0, teachings=known.teachings if known else ())
        prepared = PreparedPlan(plan_for([draft, *self._follower.rivals(draft)]))
        [rule] = [rule for rule in prepared.plan.rules if rule.subscription is draft]
        tally = _BacktestTotals(request.limit)
        after = max(0, self._follower.position.value - request.last) if request.last else 0
        async for page in log.pages(after, self._follower.position.value):
            current = (
                entry
                for entry in page.entries
                if isinstance(entry, Published)
                and entry.artifact.is_visible_to(agent)
                and (request.since is None or entry.artifact.created_at >= request.since)
                and log.current(entry.ref) == entry.artifact.revision
            )
            for batch, scoring in self._engine.match(prepared, current):
                matcher = await scoring
                for entry, candidate in batch:
                    decision = matcher.decision(rule, candidate)
                    if decision.check not in _CHEAP:
                        tally.add(
                            BacktestRow(artifact=entry.artifact, verdict=verdict_of(decision, entry.artifact))
                        )
        return tally.result()

    def _allow(self, agent: str, all_agents: bool) -> None:
        if all_agents and not self._settings.is_operator(agent):
            raise Forbidden("only an operator sees other agents' subscriptions; see `sembus auth`")


class _BacktestTotals:
    def __init__(self, limit: int) -> None:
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
        )

    def _best(self, matched: bool) -> list[BacktestRow]:
        return sorted(self._rows[matched], key=lambda row: -(row.verdict.score or 0))[: self._limit]


def _as_stored(draft: Artifact, agent: str) -> StoredArtifact:
    check_payload(draft.payload)
    defaults = {"producer": agent, "id": "draft", "revision": 0, "created_at": datetime.now(UTC)}
    return StoredArtifact(**defaults | {name: value for name, value in draft if value is not None})

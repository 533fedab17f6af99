"""Fetch what `staying` needs to know of each thread in a batch."""

from collections.abc import Sequence

from sembus_core.nats.streams import nanoseconds
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_router.engine.match_engine import PreparedPlan
from sembus_router.groups.picks import Pick
from sembus_router.groups.roles import fallback_for
from sembus_router.matching.candidate import Candidate, read_bare
from sembus_router.matching.matcher import Matcher
from sembus_router.parts import Pipeline
from sembus_router.subscriptions.state import Unit
from sembus_router.threads.holders import Holding, Standing
from sembus_router.threads.staying import Contest, Conversation


class ThreadFollower:
    """For one batch of one group."""

    def __init__(self, pipeline: Pipeline, unit: Unit, matcher: Matcher) -> None:
        self._pipeline = pipeline
        self._unit = unit
        self._matcher = matcher
        self._rules = {rule.subscription.id: rule for rule in matcher.plan.rules}
        declared = [rule.subscription.spec.type for rule in matcher.plan.rules]
        self._types = None if None in declared else {type for each in declared for type in each or ()}
        self._unsaved: dict[int, Holding] = {}  # by revision

    def note(self, pick: Pick) -> None:
        """The thread's next message may be in the same batch."""
        self._unsaved[pick.revision] = pick.holding

    async def follow(self, picks: Sequence[Pick]) -> None:
        """Let messages of different threads stay with their holders, or move."""
        contests: list[tuple[Pick, Contest]] = []
        open: list[tuple[Pick, Conversation]] = []
        for pick in picks:
            holding = (await self._find_standing(pick)).holding
            if pick.why == "to" or not holding.member:
                continue
            if holding.member not in self._rules:
                await self._stay_with_fallback(pick)
                continue
            thread = Conversation(self._rules[holding.member], self._rules.get(holding.former))
            contest = Contest(self._matcher, pick.candidate, thread, pick.likeliest)
            contests.append((pick, contest))
            if contest.is_open:
                open.append((pick, thread))
        await self._add_answers(open)
        for pick, contest in contests:
            decision, why = contest.turn()
            pick.give([decision] if decision else [], why)

    async def _find_standing(self, pick: Pick) -> Standing:
        assert pick.thread
        threads = self._pipeline.threads
        pick.standing = await threads.standing(
            self._unit.id, self._types, pick.thread, pick.entry, self._unsaved
        )
        idle_before = pick.entry.time_ns - nanoseconds(pick.settings.thread_idle)
        if pick.standing.time_ns < idle_before:
            # A person may take a day to answer, and the thread is idle only from then on.
            pick.standing.since = [row for row in pick.standing.since if row.time_ns >= idle_before]
            if not pick.standing.since or not (await self._answers([pick]))[0]:
                pick.standing.holding = Holding()
        return pick.standing

    async def _stay_with_fallback(self, pick: Pick) -> None:
        """The fallback has no meaning to compare, so it keeps a thread from a member only by `hold`."""
        fallback = fallback_for(self._pipeline, self._unit.id, pick.settings, pick.entry)
        if fallback is None or pick.holding_before.member != fallback.subscription.id:
            return
        if await self._is_held(pick, (await self._answers([pick]))[0]):
            pick.matches = [fallback]
            pick.why = "held"

    async def _add_answers(self, open: Sequence[tuple[Pick, Conversation]]) -> None:
        read: list[Candidate] = []
        for (pick, thread), answers in zip(
            open, await self._answers([pick for pick, _ in open]), strict=True
        ):
            thread.is_held = await self._is_held(pick, answers)
            if answers and not thread.is_held:
                thread.answer = read_bare(self._matcher.plan, answers[0])
                read.append(thread.answer)
        if read:
            await self._pipeline.engine.matcher(PreparedPlan(self._matcher.plan), read, "bulk")

    async def _answers(self, picks: Sequence[Pick]) -> list[list[StoredArtifact]]:
        """For each, what its thread's holder has published there since the last message, the latest first."""
        standings = [pick.standing for pick in picks if pick.standing]
        found = await self._pipeline.log.artifacts(row.revision for each in standings for row in each.since)
        answers = []
        for pick, standing in zip(picks, standings, strict=True):
            assert pick.thread
            holder = self._pipeline.state.by_id.get(standing.holding.member)
            since = [found[row.revision] for row in standing.since if row.revision in found]
            own = [
                each
                for each in since
                if holder and each.producer == holder.agent and each.origin in (None, holder.spec.name)
            ]
            answers.append(own)
        return answers

    async def _is_held(self, pick: Pick, answers: Sequence[StoredArtifact]) -> bool:
        assert pick.thread
        holding = [each for each in answers if each.hold]
        return bool(await self._pipeline.threads.claims.among(pick.thread, holding))

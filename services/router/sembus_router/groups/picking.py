"""A group's decisions for a scored batch: by `to`, by thread, by score, by its judge, or its fallback."""

import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from sembus_core.log import Published
from sembus_core.log.threads import ThreadId
from sembus_core.pacing import paced
from sembus_core.protocol.groups import MAX_CANDIDATES, MAX_DEFERRED
from sembus_router.delivery.delivering import Match
from sembus_router.groups.following import ThreadFollower
from sembus_router.groups.picks import Pick
from sembus_router.groups.roles import fallback_for, judge_for
from sembus_router.matching.batches import Batch
from sembus_router.matching.candidate import Candidate
from sembus_router.matching.doubt import doubt_of
from sembus_router.matching.judge_budget import JudgeBudget
from sembus_router.matching.matcher import Decision, Matcher
from sembus_router.parts import Pipeline
from sembus_router.sharing.checkpoint import Deferred
from sembus_router.subscriptions.directory import addresses_of, takes_type
from sembus_router.subscriptions.state import Unit
from sembus_router.threads.claims import thread_of
from sembus_router.threads.staying import own_decision, taking

_ON_MEANING = ("semantic_match", "examples", "group")
_SPLIT = ("scored", "stayed", "moved")
_LEAST_DOUBT = 0.1

# By revision. A member's id, or None where the judge named nobody, or 0 where it gave no usable answer.
Verdicts = Mapping[int, int | None]


class Picker:
    """For one batch of one group."""

    def __init__(self, pipeline: Pipeline, unit: Unit, matcher: Matcher) -> None:
        self._pipeline = pipeline
        self._unit = unit
        self._matcher = matcher
        self._rules = {rule.subscription.id: rule for rule in matcher.plan.rules}
        self._threads = ThreadFollower(pipeline, unit, matcher)

    async def picks(
        self,
        batch: Batch,
        recorded: Mapping[int, Sequence[int]],
        busy: Collection[str | None],
        verdicts: Verdicts | None = None,
    ) -> list[Pick]:
        """Decide, and change nothing.

        Args:
            batch: The artifacts, in the order of the log.
            recorded: By revision, the winners that were saved before a crash. They stand.
            busy: The keys of the threads that have a message with the judge.
            verdicts: For a batch that has waited for the judge, which is then asked nothing more.
        """
        picks = await paced(lambda pair: self._by_score(*pair), batch)
        for pick in picks:
            await self._find_thread(pick)
        waiting = set(busy)
        for wave in _waves(picks):
            for pick in wave:
                if pick.thread and waiting and pick.entry.artifact.thread_key in waiting:
                    self._defer(pick)
            await self._threads.follow([pick for pick in wave if pick.thread and not pick.deferred])
            await self._split([pick for pick in wave if pick.settings.winners > 1 and pick.why in _SPLIT])
            if verdicts is None:
                self._ask_judge([pick for pick in wave if pick.settings.judge], recorded)
            for pick in wave:
                self._finish(pick, recorded, verdicts or {})
                if pick.why == "waits" and pick.thread:
                    waiting.add(pick.entry.artifact.thread_key)
        return picks

    def _by_score(self, entry: Published, candidate: Candidate) -> Pick:
        taken = self._matcher.matches(candidate)
        settings = self._pipeline.follower.settings.at(self._unit.id, entry.sequence)
        pick = Pick(entry, candidate, settings, taken + self._matcher.near_misses(candidate, taken), [])
        pick.give(taken, "scored")
        if entry.artifact.to:
            self._by_address(pick, entry.artifact.to)
        return pick

    def _by_address(self, pick: Pick, address: str) -> None:
        artifact = pick.entry.artifact
        directory = self._pipeline.follower.directory
        members = [rule.subscription for rule in self._rules.values()]
        if directory.is_group_address(address, artifact.type):
            if members[0].spec.group == address:
                return
            named = []
        else:
            named = [each for each in members if address in addresses_of(each)]
            named = [each for each in named if takes_type(each, artifact.type)]
            if not named and directory.members_at(address, artifact.type):
                return  # it is another group's member
        named.sort(key=lambda each: each.agent != artifact.producer)
        pick.matches = [
            Match(pick.entry, each, via="to") for each in named[:1] if artifact.is_visible_to(each.agent)
        ]
        pick.likeliest = []
        pick.why = "to"

    async def _find_thread(self, pick: Pick) -> None:
        """An answer is for whoever asked, so it takes no part in its thread's routing."""
        if pick.entry.artifact.thread and not pick.entry.artifact.reply_to:
            checked = await self._pipeline.threads.claims.checked(pick.entry)
            pick.thread = thread_of(checked.artifact)

    async def _split(self, picks: list[Pick]) -> None:
        """Give each request of a message to its own member."""
        if not picks:
            return
        candidates = [pick.candidate for pick in picks]
        limit = max(pick.settings.winners for pick in picks)
        found = await self._pipeline.engine.requests(self._matcher, candidates, limit)
        for pick, requests in zip(picks, found, strict=True):
            # A follow-up's parts can resemble any two members, so a thread that stays keeps its own.
            members = {each.rule.subscription.id for each in requests}
            if requests and (pick.why != "stayed" or pick.holding_before.member in members):
                pick.give(requests[: pick.settings.winners], "scored")

    def _ask_judge(self, picks: list[Pick], recorded: Mapping[int, Sequence[int]]) -> None:
        picks = [pick for pick in picks if pick.revision not in recorded]
        if not picks:
            return
        pipeline = self._pipeline
        budget = pipeline.judge_budgets.setdefault(self._unit.id, JudgeBudget())
        chosen = budget.choose([self._doubt(pick) for pick in picks], picks[-1].settings.judge_share)
        room = MAX_DEFERRED - len(pipeline.lease.held[self._unit.share].deferred)
        for position in chosen[: max(room, 0)]:
            pick = picks[position]
            judge = judge_for(pipeline, self._unit.id, pick.settings, pick.entry.artifact)
            nearest = self._matcher.nearest(pick.candidate, MAX_CANDIDATES)
            candidates = tuple(each.rule.subscription.id for each in nearest if each.check in _ON_MEANING)
            assert judge
            self._defer(pick, judge.id, candidates)

    def _doubt(self, pick: Pick) -> float:
        """0 for what the judge is not asked about. It sees no earlier turn, so it cannot tell a follow-up."""
        artifact = pick.entry.artifact
        if pick.why != "scored" or len(pick.matches) > 1 or artifact.reply_to:
            return 0
        decisions = [each for each in pick.likeliest if each.check in _ON_MEANING]
        decisions.sort(key=lambda each: -(each.probability or 0))
        doubt = doubt_of(decisions) if decisions else None
        if doubt is None or doubt.worth < _LEAST_DOUBT:
            return 0
        return doubt.worth if judge_for(self._pipeline, self._unit.id, pick.settings, artifact) else 0

    def _defer(self, pick: Pick, judge: int = 0, candidates: tuple[int, ...] = ()) -> None:
        thread_key = pick.entry.artifact.thread_key if pick.thread else None
        until_ms = int((time.time() + pick.settings.judge_timeout) * 1000) if judge else 0
        pick.deferred = Deferred(
            pick.entry.sequence, pick.revision, self._unit.id, thread_key, judge, candidates, until_ms
        )
        pick.give([], "waits")

    def _finish(self, pick: Pick, recorded: Mapping[int, Sequence[int]], verdicts: Verdicts) -> None:
        if pick.revision in verdicts:
            self._by_verdict(pick, verdicts[pick.revision])
        if not pick.matches and pick.why not in ("to", "waits"):
            fallback = fallback_for(self._pipeline, self._unit.id, pick.settings, pick.entry)
            pick.matches = [fallback] if fallback else []
        if pick.revision in recorded:
            self._as_recorded(pick, tuple(recorded[pick.revision]))
        if pick.thread and pick.why != "waits":
            self._threads.note(pick)

    def _by_verdict(self, pick: Pick, member: int | None) -> None:
        if member is None:
            pick.give([], "judged")
        elif member in self._rules and not pick.candidate.refusal(self._rules[member]):
            pick.give([self._taking(member, pick.candidate)], "judged")
        elif pick.why == "scored":
            pick.why = "unjudged"

    def _as_recorded(self, pick: Pick, winners: tuple[int, ...]) -> None:
        """The group may have learnt something since, but those winners may have their copies already."""
        pick.deferred = None
        if winners == (0,):
            pick.give([], "waits")
        elif winners != pick.winners:
            pick.give([self._taking(id, pick.candidate) for id in winners if id in self._rules], "scored")
            outsiders = [self._pipeline.state.by_id.get(id) for id in winners if id not in self._rules]
            pick.matches += [Match(pick.entry, each, via="fallback") for each in outsiders if each]

    def _taking(self, member: int, candidate: Candidate) -> Decision:
        return taking(own_decision(self._matcher, self._rules[member], candidate))


def _waves(picks: Sequence[Pick]) -> list[list[Pick]]:
    """The first message of each thread, then the second, and so on. Those of no thread come first."""
    waves: list[list[Pick]] = [[]]
    counts = Counter[ThreadId]()
    for pick in picks:
        number = 0
        if pick.thread:
            number = counts[pick.thread]
            counts[pick.thread] += 1
        if number == len(waves):
            waves.append([])
        waves[number].append(pick)
    return waves

"""Fetch the vectors and fits for a plan, and score candidates. Heavy work runs in threads."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from typing import TypeVar

from sembus_core.errors import Overloaded, Unavailable
from sembus_core.fairness import BULK_ARTIFACTS
from sembus_core.log import Published
from sembus_core.protocol.embedding import Priority
from sembus_router.engine.embeddings import MIXED_MODELS, Embeddings, Model
from sembus_router.engine.fits import Fits, Fitted
from sembus_router.engine.learned_rows import LearnedRows
from sembus_router.matching.batches import Batch, batches
from sembus_router.matching.candidate import Candidate
from sembus_router.matching.fitted_group import FittedGroup, matrix_of
from sembus_router.matching.group_scorer import GroupScorer
from sembus_router.matching.matcher import Matcher
from sembus_router.matching.plan import Plan, TrainedGroup
from sembus_router.matching.scorer import Scorer

# Less work than these takes less time than the hand-over to a thread.
_INLINE_CHARACTERS = 2_000
_INLINE_COSINES = 100_000
_COSINES_PER_MEMBER = 5_000  # what a member of a group costs for one text
_RETRY_SECONDS = 0.25

Report = Callable[[str | None], None]
T = TypeVar("T")


class MatchEngine:
    def __init__(self, vectors: Embeddings, learned: LearnedRows, *, semantic: bool) -> None:
        self.semantic = semantic
        self.vectors = vectors
        self.fits = Fits(vectors, learned)

    async def matcher(
        self, prepared: "PreparedPlan", candidates: Sequence[Candidate], priority: Priority
    ) -> Matcher:
        """Score the candidates. Raises Unavailable if a subscription would wait for the embedder."""
        plan, with_text = prepared.plan, [candidate for candidate in candidates if candidate.passages]
        if not self.semantic:
            return Matcher(plan, None)
        if not with_text:
            return Matcher(plan, Scorer(plan, {}))
        try:
            return Matcher(plan, await self._score(prepared, with_text, priority))
        except Unavailable as error:
            for candidate in with_text:
                candidate.clear_scores()
            waits = any(prefilter.waits for each in with_text for prefilter in each.passed())
            if waits or isinstance(error, Overloaded):
                raise
            return Matcher(plan, None)

    async def match(
        self, prepared: "PreparedPlan", entries: Sequence[Published], report: Report | None = None
    ) -> AsyncIterator[tuple[Batch, Coroutine[None, None, Matcher]]]:
        """The one loop that reads and matches. With `report` it waits for the embedder, and tells why."""
        read = batches(prepared.plan, entries)
        costly = prepared.plan.prefilters.costly or len(entries) > BULK_ARTIFACTS
        while batch := await _run(lambda: next(read, None), costly):
            yield batch, self._when_possible(prepared, [candidate for _, candidate in batch], report)

    async def _when_possible(
        self, prepared: "PreparedPlan", candidates: Sequence[Candidate], report: Report | None
    ) -> Matcher:
        if report is None:
            return await self.matcher(prepared, candidates, "bulk")
        while True:
            try:
                matcher = await self.matcher(prepared, candidates, "bulk")
            except Unavailable as error:
                report(str(error))
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                report(None)
                return matcher

    async def _score(
        self, prepared: "PreparedPlan", candidates: list[Candidate], priority: Priority
    ) -> Scorer:
        plan, sizes = prepared.plan, Counter[str]()
        for candidate in candidates:
            sizes[candidate.artifact.producer] += candidate.characters()
        # A batch is done only when all of it is, so it counts for the producer that made it large.
        agent, long = sizes.most_common(1)[0][0], sizes.total() > _INLINE_CHARACTERS
        entering = {each: [c for c in candidates if c.enters(each)] for each in plan.trained_groups}
        groups = [GroupScorer(trained, own) for trained, own in entering.items() if own]
        scorer, fits = await prepared.scorer(self, [group.trained for group in groups])

        def texts() -> list[str]:
            starts = [text for group in groups for text in group.starts(fits[group.trained])]
            return scorer.texts(candidates) + starts

        embedded = await self.vectors.embed(await _run(texts, long), priority, agent)
        if embedded.model != prepared.model:
            scorer, fits = await prepared.scorer(self, [group.trained for group in groups])
        _require(prepared.model, embedded.model)

        def score() -> list[str]:
            scorer.score(candidates, embedded.rows)
            for group in groups:
                group.score(fits[group.trained], embedded.rows)
            return [text for group in groups for text in group.passages()]

        members = sum(len(group.trained.rules) for group in groups)
        cosines = len(embedded.rows) * (len(plan.rules) + members * _COSINES_PER_MEMBER)
        if passages := await _run(score, long or cosines > _INLINE_COSINES):
            more = await self.vectors.embed(passages, priority, agent)
            _require(more.model, embedded.model)
            for group in groups:
                await asyncio.to_thread(group.rescore, more.rows)
        return scorer


class PreparedPlan:
    """A plan, with its queries' vectors and its fits from the moment that an artifact first needs them."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.model: Model | None = None
        self._scorer = Scorer(plan, {})
        self._fits: dict[TrainedGroup, Fitted] = {}

    async def scorer(
        self, engine: MatchEngine, groups: Sequence[TrainedGroup] | None = None
    ) -> tuple[Scorer, dict[TrainedGroup, FittedGroup]]:
        """For the embedder's latest model. By default every group is fitted."""
        groups = self.plan.trained_groups if groups is None else groups
        for _ in range(2):  # the first answers may show that the model has changed
            fits = {trained: await engine.fits.get(trained, self._fits.get(trained)) for trained in groups}
            self._fits |= fits
            if self.model is None or self.model != engine.vectors.model:
                queries, agent = self.plan.queries(), self.plan.rules[0].subscription.agent
                model, rows = await engine.vectors.embed(queries, "query", agent, "query")
                vectors = dict(zip(queries, matrix_of(queries, rows, model.dimension), strict=True))
                self.model, self._scorer = model, Scorer(self.plan, vectors, model.threshold)
            if all(fitted.model == self.model for fitted in fits.values()):
                return self._scorer, {trained: fitted.group for trained, fitted in fits.items()}
        raise Unavailable(MIXED_MODELS)


def _require(model: Model | None, expected: Model) -> None:
    if model != expected:
        raise Unavailable(MIXED_MODELS)


async def _run(work: Callable[[], T], heavy: bool) -> T:
    return await asyncio.to_thread(work) if heavy else work()

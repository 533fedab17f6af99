"""Fetch the vectors and fits for a plan, and score candidates. Heavy work runs in threads."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from sembus_core.errors import NotFound, Overloaded, Unavailable
from sembus_core.fairness import BULK_ARTIFACTS
from sembus_core.log import Published
from sembus_core.protocol.embedding import Priority
from sembus_router.engine.embeddings import Embeddings, require_model
from sembus_router.engine.fits import Fits
from sembus_router.engine.learned_rows import LearnedRows
from sembus_router.engine.prepared_plan import PreparedPlan
from sembus_router.matching.batches import Batch, batches
from sembus_router.matching.candidate import Candidate
from sembus_router.matching.embedded import Embedded
from sembus_router.matching.fitted_group import FittedGroup
from sembus_router.matching.group_scorer import GroupScorer
from sembus_router.matching.matcher import Decision, Matcher
from sembus_router.matching.plan import TrainedGroup
from sembus_router.matching.requests import Splitter, splitters_for
from sembus_router.matching.scorer import Scorer

__all__ = ["MatchEngine", "PreparedPlan"]

# Less work than these takes less time than the hand-over to a thread.
_INLINE_CHARACTERS = 2_000
_INLINE_COSINES = 100_000
_COSINES_PER_MEMBER = 5_000  # what a member of a group costs for one text
_RETRY_SECONDS = 0.25

Report = Callable[[str | None], None]
T = TypeVar("T")


class _Work(NamedTuple):
    """How a batch asks for vectors."""

    priority: Priority
    agent: str
    is_long: bool


class MatchEngine:
    def __init__(self, vectors: Embeddings, learned: LearnedRows, *, semantic: bool) -> None:
        self.semantic = semantic
        self.vectors = vectors
        self.fits = Fits(vectors, learned)
        self.companion_fits = Fits(vectors.of_role("companion"), learned)

    async def matcher(
        self, prepared: PreparedPlan, candidates: Sequence[Candidate], priority: Priority
    ) -> Matcher:
        """Score the candidates. Raises Unavailable if a subscription would wait for the embedder."""
        plan = prepared.plan
        with_text = [candidate for candidate in candidates if candidate.passages]
        if not self.semantic:
            return Matcher(plan, None)
        if not with_text:
            return Matcher(plan, Scorer(plan, {}))
        try:
            return Matcher(plan, await self._score(prepared, with_text, _work_for(with_text, priority)))
        except Unavailable as error:
            for candidate in with_text:
                candidate.clear_scores()
            waits = any(prefilter.waits for each in with_text for prefilter in each.passed())
            if waits or isinstance(error, Overloaded):
                raise
            return Matcher(plan, None)

    async def match(
        self, prepared: PreparedPlan, entries: Sequence[Published], report: Report | None = None
    ) -> AsyncIterator[tuple[Batch, Coroutine[None, None, Matcher]]]:
        """The one loop that reads and matches. With `report` it waits for the embedder, and tells why."""
        read = batches(prepared.plan, entries)
        costly = prepared.plan.prefilters.costly or len(entries) > BULK_ARTIFACTS
        while True:
            batch = await _run(lambda: next(read, None), costly)
            if not batch:
                return
            yield batch, self._when_possible(prepared, [candidate for _, candidate in batch], report)

    async def requests(
        self, matcher: Matcher, candidates: Sequence[Candidate], limit: int
    ) -> list[list[Decision]]:
        """Find the requests in each candidate that `matcher`, of one group, has scored.

        Returns:
            For each candidate, 2 to `limit` matches in the order of the text, each with its request as its
            passage; or none, where the whole text's decision stands.

        Raises:
            Unavailable: The embedder is away.
        """
        found: dict[Candidate, list[Decision]] = {}
        for splitter in await asyncio.to_thread(splitters_for, matcher, candidates):
            embedded = await self._embed_parts(splitter, _work_for(candidates, "bulk"))
            found |= await asyncio.to_thread(splitter.requests, embedded, limit)
        return [found.get(candidate, []) for candidate in candidates]

    async def _embed_parts(self, splitter: Splitter, work: _Work) -> Embedded:
        """Parts are too short to tell their language, so the model that read the whole text reads them."""
        model = splitter.fitted.model
        fits = self.fits if model == self.vectors.model else self.companion_fits
        try:
            embedded = await fits.embeddings.embed(splitter.texts(), work.priority, work.agent)
        except NotFound:
            return Embedded(model, {})
        return embedded if embedded.model == model else Embedded(model, {})

    async def _when_possible(
        self, prepared: PreparedPlan, candidates: Sequence[Candidate], report: Report | None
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

    async def _score(self, prepared: PreparedPlan, candidates: list[Candidate], work: _Work) -> Scorer:
        plan = prepared.plan
        entering = {each: [c for c in candidates if c.enters(each)] for each in plan.trained_groups}
        groups = [GroupScorer(trained, own) for trained, own in entering.items() if own]
        scorer, fits = await prepared.scorer(self, [group.trained for group in groups])

        def read() -> tuple[list[str], list[str]]:
            starts = [text for group in groups for text in group.read(fits[group.trained])]
            return scorer.texts(candidates), starts

        passages, starts = await _run(read, work.is_long)
        embedded = await self.vectors.embed(passages + starts, work.priority, work.agent)
        if embedded.model != prepared.model:
            scorer, fits = await prepared.scorer(self, [group.trained for group in groups])
        require_model(prepared.model, embedded.model)

        if passages:
            rows = embedded.rows
            if scorer.foreign or not embedded.foreign.isdisjoint(passages):
                companion = self.companion_fits.embeddings
                scorer, rows = await prepared.in_two_languages(
                    companion, passages, embedded, work.priority, work.agent
                )
            is_heavy = work.is_long or len(passages) * len(plan.rules) > _INLINE_COSINES
            await _run(partial(scorer.score, candidates, rows), is_heavy)
        foreign = [group.split_off_foreign(fits[group.trained], embedded) for group in groups]
        await _score_groups(self.vectors, groups, fits, embedded, work)
        await self._score_by_companion(prepared, [group for group in foreign if group], work)
        return scorer

    async def _score_by_companion(
        self, prepared: PreparedPlan, groups: list[GroupScorer], work: _Work
    ) -> None:
        """What the companion cannot read either, or where it cannot be had, gets no prediction."""
        if not groups:
            return
        companion = self.companion_fits.embeddings
        starts = [text for group in groups for text in group.starts()]
        try:
            embedded = await companion.embed(starts, work.priority, work.agent)
            fits = await prepared.fitted(self.companion_fits, [group.trained for group in groups])
            for group in groups:
                require_model(fits[group.trained].model, embedded.model)
                group.split_off_foreign(fits[group.trained], embedded)
            await _score_groups(companion, groups, fits, embedded, work)
        except NotFound:
            return


async def _score_groups(
    embeddings: Embeddings,
    groups: Sequence[GroupScorer],
    fits: Mapping[TrainedGroup, FittedGroup],
    starts: Embedded,
    work: _Work,
) -> None:
    def score() -> list[str]:
        for group in groups:
            group.score(fits[group.trained], starts.rows)
        return [text for group in groups for text in group.passages()]

    cosines = len(starts.rows) * sum(len(group.trained.rules) for group in groups) * _COSINES_PER_MEMBER
    passages = await _run(score, bool(groups) and (work.is_long or cosines > _INLINE_COSINES))
    if not passages:
        return
    embedded = await embeddings.embed(passages, work.priority, work.agent)
    require_model(embedded.model, starts.model)
    for group in groups:
        await asyncio.to_thread(group.rescore, embedded)


def _work_for(candidates: Sequence[Candidate], priority: Priority) -> _Work:
    sizes = Counter[str]()
    for candidate in candidates:
        sizes[candidate.artifact.producer] += candidate.characters()
    # A batch is done only when all of it is, so it counts for the producer that made it large.
    return _Work(priority, sizes.most_common(1)[0][0], sizes.total() > _INLINE_CHARACTERS)


async def _run(work: Callable[[], T], heavy: bool) -> T:
    return await asyncio.to_thread(work) if heavy else work()

"""Fetch the vectors and fits for a plan, and score candidates. Heavy work runs in threads."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence

import numpy as np
from cachetools import LRUCache
from prometheus_client import Counter

from sembus_core.errors import Overloaded, Unavailable
from sembus_core.log import Published
from sembus_core.protocol.embedding import Priority
from sembus_router.engine.embeddings import Embedded, Embeddings
from sembus_router.learning import Fit, TrainingSet, fit
from sembus_router.learning.training_texts import TrainingTexts
from sembus_router.matching.batches import Batch, batches
from sembus_router.matching.candidate import Candidate
from sembus_router.matching.matcher import Matcher
from sembus_router.matching.plan import Plan, TrainedGroup
from sembus_router.matching.scorer import Scorer, scorer_for

_FITS = Counter("sembus_fits", "Groups and subscriptions fitted to their examples")
_CACHED_ROWS = 100_000
_INLINE_PRODUCT = 100_000  # cosines; fewer take less time than the hand-over to a thread
_RETRY_SECONDS = 0.25

Report = Callable[[str | None], None]
_FitKey = tuple[str, tuple[TrainingTexts, ...]]


class MatchEngine:
    def __init__(self, vectors: Embeddings, *, semantic: bool) -> None:
        self.semantic = semantic
        self.vectors = vectors
        self._fits: LRUCache[_FitKey, tuple[Fit, int]] = LRUCache(_CACHED_ROWS, lambda kept: kept[1])
        self._fitting: dict[_FitKey, asyncio.Task[Fit]] = {}

    async def matcher(
        self, prepared: "PreparedPlan", candidates: Sequence[Candidate], priority: Priority
    ) -> Matcher:
        """Score the candidates. Raises Unavailable if a subscription would wait for the embedder."""
        plan = prepared.plan
        passages = [parts for candidate in candidates for parts in candidate.passages.values()]
        if not self.semantic:
            return Matcher(plan, None)
        if not passages:
            return Matcher(plan, Scorer(plan, "", {}, {}, {}))
        all_texts = [parts.texts() for parts in passages]
        try:
            embedded = await self.vectors.embed([text for texts in all_texts for text in texts], priority)
            scorer = await prepared.scorer(self, embedded.model)
        except Unavailable as error:
            waits = any(
                prefilter.waits for each in candidates if each.passages for prefilter in each.passed()
            )
            if waits or isinstance(error, Overloaded):
                raise
            return Matcher(plan, None)
        for parts, texts in zip(passages, all_texts, strict=True):
            rows = embedded.rows
            parts.vectors = (
                rows[texts[0]][None] if len(texts) == 1 else np.stack([rows[text] for text in texts])
            )
        if len(embedded.rows) * len(plan.rules) * (100 if plan.trained_groups else 1) < _INLINE_PRODUCT:
            scorer.score(candidates)
        else:
            await asyncio.to_thread(scorer.score, candidates)
        return Matcher(plan, scorer)

    def match(
        self, prepared: "PreparedPlan", entries: Iterable[Published], report: Report | None = None
    ) -> Iterator[tuple[Batch, Coroutine[None, None, Matcher]]]:
        """The one loop that reads and matches. With `report` it waits for the embedder, and tells why."""
        for batch in batches(prepared.plan, entries):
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

    async def prepare(self, plan: Plan) -> Scorer:
        embedded = await self.vectors.embed(plan.phrases(), "query", phrases=True)
        fits = {trained: await self._fit(trained, embedded) for trained in plan.trained_groups}
        return scorer_for(plan, embedded.model, embedded.rows, fits)

    async def _fit(self, trained: TrainedGroup, embedded: Embedded) -> Fit:
        key = (embedded.model, trained.training_texts)
        if kept := self._fits.get(key):
            return kept[0]
        if key not in self._fitting:
            _FITS.inc()
            self._fitting[key] = asyncio.create_task(
                asyncio.to_thread(_fit, trained.training_texts, embedded)
            )
        try:
            fitted = await asyncio.shield(self._fitting[key])
        finally:
            self._fitting.pop(key, None)
        rows = sum(len(texts) for training in trained.training_texts for texts in training)
        self._fits[key] = fitted, min(2 * rows, _CACHED_ROWS)
        return fitted


class PreparedPlan:
    """A plan, and its scorer from the moment that an artifact first needs one."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._scorer: Scorer | None = None
        self._lock = asyncio.Lock()

    async def scorer(self, engine: MatchEngine, model: str | None = None) -> Scorer:
        async with self._lock:
            if self._scorer is None or model not in (None, self._scorer.model):
                self._scorer = await engine.prepare(self.plan)
        if model not in (None, self._scorer.model):
            raise Unavailable("the embedders run different models; give all of them the same one")
        return self._scorer


def _fit(training_texts: Sequence[TrainingTexts], embedded: Embedded) -> Fit:
    width = len(next(iter(embedded.rows.values())))
    return fit(
        [
            TrainingSet(
                *(np.array([embedded.rows[t] for t in texts], np.float32).reshape(-1, width) for texts in one)
            )
            for one in training_texts
        ]
    )

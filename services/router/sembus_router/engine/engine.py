"""Bring readings, vectors and fits together. Fitting and large products run off the event loop."""

import asyncio
from collections.abc import Callable, Sequence

import numpy as np
from cachetools import LRUCache
from prometheus_client import Counter

from sembus_core.errors import Overloaded, Unavailable
from sembus_core.protocol.embedding import Priority
from sembus_router.engine.embeddings import Embedded, VectorSource
from sembus_router.learning import Fit, Lesson, fit
from sembus_router.learning.training_texts import Syllabus
from sembus_router.matching.candidate import Reading
from sembus_router.matching.matcher import Matcher
from sembus_router.matching.plan import Contest, Plan
from sembus_router.matching.scorer import Scorer, scorer_for

_FITS = Counter("sembus_fits", "Groups and subscriptions fitted to their examples")
_REMEMBERED_ROWS = 100_000
_INLINE_PRODUCT = 100_000  # cosines; fewer take less time than the hand-over to a thread
_PAUSE = 0.25

_FitKey = tuple[str, tuple[Syllabus, ...]]


class Judge:
    def __init__(self, vectors: VectorSource, *, semantic: bool) -> None:
        self.semantic = semantic
        self.vectors = vectors
        self._fits: LRUCache[_FitKey, tuple[Fit, int]] = LRUCache(_REMEMBERED_ROWS, lambda kept: kept[1])
        self._fitting: dict[_FitKey, asyncio.Task[Fit]] = {}

    async def matcher(self, bench: "Bench", readings: Sequence[Reading], priority: Priority) -> Matcher:
        """Score the readings. Raises Unavailable if a subscription would wait for the embedder."""
        plan = bench.plan
        cuts = [cut for reading in readings for cut in reading.cuts.values()]
        if not self.semantic:
            return Matcher(plan, None)
        if not cuts:
            return Matcher(plan, Scorer(plan, "", {}, {}, {}))
        passages = [cut.texts() for cut in cuts]
        try:
            embedded = await self.vectors.embed([text for texts in passages for text in texts], priority)
            scorer = await bench.scorer(self, embedded.model)
        except Unavailable as error:
            waits = any(door.waits for each in readings if each.cuts for door in each.open_doors())
            if waits or isinstance(error, Overloaded):
                raise
            return Matcher(plan, None)
        for cut, texts in zip(cuts, passages, strict=True):
            rows = embedded.rows
            cut.vectors = (
                rows[texts[0]][None] if len(texts) == 1 else np.stack([rows[text] for text in texts])
            )
        if len(embedded.rows) * len(plan.rules) * (100 if plan.contests else 1) < _INLINE_PRODUCT:
            scorer.score(readings)
        else:
            await asyncio.to_thread(scorer.score, readings)
        return Matcher(plan, scorer)

    async def patient_matcher(
        self, bench: "Bench", readings: Sequence[Reading], report: Callable[[str | None], None]
    ) -> Matcher:
        """Wait for the embedder for as long as it takes, telling `report` why."""
        while True:
            try:
                matcher = await self.matcher(bench, readings, "bulk")
            except Unavailable as error:
                report(str(error))
                await asyncio.sleep(_PAUSE)
            else:
                report(None)
                return matcher

    async def prepare(self, plan: Plan) -> Scorer:
        embedded = await self.vectors.embed(plan.phrases(), "query", phrases=True)
        fits = {contest: await self._fit(contest, embedded) for contest in plan.contests}
        return scorer_for(plan, embedded.model, embedded.rows, fits)

    async def _fit(self, contest: Contest, embedded: Embedded) -> Fit:
        key = (embedded.model, contest.syllabi)
        if kept := self._fits.get(key):
            return kept[0]
        if key not in self._fitting:
            _FITS.inc()
            self._fitting[key] = asyncio.create_task(asyncio.to_thread(_fit, contest.syllabi, embedded))
        try:
            fitted = await asyncio.shield(self._fitting[key])
        finally:
            self._fitting.pop(key, None)
        rows = sum(len(texts) for syllabus in contest.syllabi for texts in syllabus)
        self._fits[key] = fitted, min(2 * rows, _REMEMBERED_ROWS)
        return fitted


class Bench:
    """A plan, and its scorer from the moment that an artifact first needs one."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._scorer: Scorer | None = None
        self._turn = asyncio.Lock()

    async def scorer(self, judge: Judge, model: str | None = None) -> Scorer:
        async with self._turn:
            if self._scorer is None or model not in (None, self._scorer.model):
                self._scorer = await judge.prepare(self.plan)
        if model not in (None, self._scorer.model):
            raise Unavailable("the embedders run different models; give all of them the same one")
        return self._scorer


def _fit(syllabi: Sequence[Syllabus], embedded: Embedded) -> Fit:
    width = len(next(iter(embedded.rows.values())))
    return fit(
        [
            Lesson(
                *(np.array([embedded.rows[t] for t in texts], np.float32).reshape(-1, width) for texts in one)
            )
            for one in syllabi
        ]
    )

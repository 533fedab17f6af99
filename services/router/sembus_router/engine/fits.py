"""Fit groups off the event loop, once for all who ask, and from as much of the last fit as still holds."""

import asyncio
from collections.abc import Callable, Container, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar
from weakref import WeakValueDictionary

import numpy as np
from prometheus_client import Counter

from sembus_core.errors import Unavailable
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_router.engine.embeddings import MIXED_MODELS, Embeddings, require_model
from sembus_router.engine.learned_rows import Learned, LearnedRows
from sembus_router.learning import Fit, Rows
from sembus_router.learning.classifier import Classifier
from sembus_router.learning.self_training import prior_from
from sembus_router.learning.training_set import Matrix
from sembus_router.learning.words import Words
from sembus_router.matching.embedded import Embedded, Model
from sembus_router.matching.excerpts import Excerpt, as_example, text_in
from sembus_router.matching.fitted_group import FittedGroup, GroupTexts
from sembus_router.matching.plan import TrainedGroup

_FITS = Counter("sembus_fits", "Groups and subscriptions fitted to their examples")
_LARGE = 300  # rows
_FEW_TEXTS = 16  # a correction, which need not wait behind its agent's bulk work

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class _Traffic:
    """The learned rows of a group, and their fit."""

    reading: object  # what `rows` depend on
    rows: Mapping[str, tuple[Matrix, Words] | None]  # by ref; None for an artifact that cannot count
    labels: Mapping[str, int]
    members: int
    prior: Classifier | None


@dataclass(frozen=True, eq=False)
class Fitted:
    group: FittedGroup
    model: Model
    learned: Learned | None
    traffic: _Traffic | None


class Fits:
    def __init__(self, embeddings: Embeddings, learned: LearnedRows) -> None:
        self.learned = learned
        self.embeddings = embeddings
        self._alive: WeakValueDictionary[object, Fitted] = WeakValueDictionary()
        # Bounded by the groups that exist and not by size: every fit that is pushed out would be made again.
        self._latest: dict[object, Fitted] = {}
        self._fitting: dict[object, asyncio.Task[Fitted]] = {}
        # Large fits have threads of their own, so that they never keep small ones, or scoring, waiting.
        self._large = ThreadPoolExecutor(2, "fit")

    async def get(self, trained: TrainedGroup, known: Fitted | None = None) -> Fitted:
        """`known` is the caller's last fit of the same `trained`."""
        learned = await self.learned.of(trained)
        if known and (known.model, known.learned) == (self.embeddings.model, learned):
            return known
        return await self.with_learned(trained, learned, known)

    async def with_learned(
        self, trained: TrainedGroup, learned: Learned | None, known: Fitted | None = None
    ) -> Fitted:
        name = trained.group or trained.members[0].key
        members = tuple(member.key for member in trained.members)
        key = (trained.training_texts, learned and (learned, trained.field, members))
        fitted = self._alive.get((self.embeddings.model, key))
        if fitted is None:
            task = self._fitting.get(key)
            if task is None:
                earlier = self._latest.get(name, known)
                task = self._fitting[key] = asyncio.create_task(self._fit(trained, learned, earlier))
                task.add_done_callback(lambda done: self._finish(key, name, done))
            fitted = await asyncio.shield(task)
        self._latest[name] = fitted
        return fitted

    def keep_only(self, names: Container[object]) -> None:
        """Drop the fits of what has ended. A name is a group's, or a lone subscription's key."""
        self._latest = {name: fitted for name, fitted in self._latest.items() if name in names}

    def _finish(self, key: object, name: object, task: "asyncio.Task[Fitted]") -> None:
        del self._fitting[key]
        if not task.cancelled() and task.exception() is None:
            fitted = task.result()
            self._alive[fitted.model, key] = self._latest[name] = fitted

    async def _fit(self, trained: TrainedGroup, learned: Learned | None, earlier: Fitted | None) -> Fitted:
        _FITS.inc()
        agent = trained.members[0].agent
        size = sum(len(texts) for member in trained.training_texts for texts in member)
        size += len(learned.labels) if learned else 0
        texts = await self._run(
            size, lambda: GroupTexts(trained.training_texts, earlier.group.texts if earlier else None)
        )
        queries = await self.embeddings.embed(texts.queries, "query", agent, "query")
        model = queries.model
        earlier = earlier if earlier and earlier.model == model else None
        known = earlier.group.vectors() if earlier else {}
        starts = await self._embed([text for text in texts.starts.values() if text not in known], agent)
        if starts.model != model:
            if self.embeddings.model == model:
                raise Unavailable(MIXED_MODELS)
            return await self._fit(trained, learned, None)
        last = earlier.traffic if earlier else None
        traffic = await self._traffic(trained, learned, texts, model, last) if learned else None

        def fit() -> FittedGroup:
            training_sets = texts.training_sets(queries, Embedded(model, known | starts.rows))
            fitted = Fit(training_sets, model.threshold, traffic.prior if traffic else None)
            foreign = {*queries.foreign, *starts.foreign, *(earlier.group.foreign if earlier else ())}
            return FittedGroup(texts, training_sets, fitted, model, foreign)

        return Fitted(await self._run(size, fit), model, learned, traffic)

    async def _traffic(
        self,
        trained: TrainedGroup,
        learned: Learned,
        texts: GroupTexts,
        model: Model,
        earlier: _Traffic | None,
    ) -> _Traffic:
        agents = {member.agent for member in trained.members}
        positions = learned.positions(trained)
        labels = {ref: positions[key] for ref, key in learned.labels.items() if key in positions}
        reading = (learned.sequence, trained.field, texts.boilerplate, agents)
        earlier = earlier if earlier and earlier.reading == reading else None
        if earlier and (earlier.labels, earlier.members) == (labels, len(trained.rules)):
            return earlier
        rows = {ref: earlier.rows[ref] for ref in labels if ref in earlier.rows} if earlier else {}
        found = await self.learned.artifacts([ref for ref in labels if ref not in rows])
        visible = {ref: each for ref, each in found.items() if all(map(each.is_visible_to, agents))}
        read = await self._run(len(visible), lambda: read_all(list(visible.values()), trained.field, texts))
        embedded = await self._embed([start for start, _ in read if start], trained.members[0].agent)
        require_model(embedded.model, model)
        for ref, (start, words) in zip(visible, read, strict=True):
            is_read = start in embedded.rows and start not in embedded.foreign
            rows[ref] = (embedded.rows[start], words) if is_read else None

        def fit() -> Classifier | None:
            found = ((rows.get(ref), member) for ref, member in labels.items())
            usable = [(*row, member) for row, member in found if row]
            if not usable:
                return None
            vectors, words, members = zip(*usable, strict=True)
            return prior_from(Rows(np.array(vectors), words), np.array(members), len(trained.rules))

        return _Traffic(reading, rows, labels, len(trained.rules), await self._run(len(labels), fit))

    async def _embed(self, texts: Sequence[str], agent: str) -> Embedded:
        return await self.embeddings.embed(texts, "query" if len(texts) <= _FEW_TEXTS else "bulk", agent)

    async def _run(self, rows: int, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._large if rows > _LARGE else None, work)


def read_all(
    artifacts: Sequence[StoredArtifact], field: str | None, texts: GroupTexts
) -> list[tuple[str, Words]]:
    """The start and the words of each, as the group reads it."""
    excerpts = (Excerpt(as_example(text_in(artifact, field))) for artifact in artifacts)
    return [(excerpt.start(texts.boilerplate).text, excerpt.words) for excerpt in excerpts]

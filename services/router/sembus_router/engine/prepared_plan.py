"""A plan, with its queries' vectors and its fits from the moment that an artifact first needs them."""

from collections.abc import Sequence
from typing import Protocol

from sembus_core.errors import NotFound, Unavailable
from sembus_core.protocol.embedding import Kind, Priority
from sembus_router.engine.embeddings import MIXED_MODELS, Embeddings
from sembus_router.engine.fits import Fits, Fitted
from sembus_router.learning.training_set import Matrix
from sembus_router.matching import bilingual
from sembus_router.matching.embedded import Embedded, Model
from sembus_router.matching.fitted_group import FittedGroup
from sembus_router.matching.plan import Plan, TrainedGroup
from sembus_router.matching.scorer import Scorer

_NO_COMPANION = Embedded(Model("none", 0, 0), {})


class _Engine(Protocol):
    fits: Fits


class PreparedPlan:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._queries: Embedded | None = None
        self._scorer = Scorer(plan, {})
        self._bilingual: dict[tuple[Model, Model], Scorer] = {}
        self._fits: dict[tuple[Fits, TrainedGroup], Fitted] = {}

    @property
    def model(self) -> Model | None:
        return self._queries.model if self._queries else None

    async def scorer(
        self, engine: _Engine, groups: Sequence[TrainedGroup] | None = None
    ) -> tuple[Scorer, dict[TrainedGroup, FittedGroup]]:
        """For the embedder's latest main model. By default every group is fitted."""
        groups = self.plan.trained_groups if groups is None else groups
        embeddings = engine.fits.embeddings
        for _ in range(2):  # the first answers may show that the model has changed
            fits = await self.fitted(engine.fits, groups)
            if self.model is None or self.model != embeddings.model:
                await self._embed_queries(embeddings)
            if all(fitted.model == self.model for fitted in fits.values()):
                return self._scorer, fits
        raise Unavailable(MIXED_MODELS)

    async def fitted(self, fits: Fits, groups: Sequence[TrainedGroup]) -> dict[TrainedGroup, FittedGroup]:
        for trained in groups:
            self._fits[fits, trained] = await fits.get(trained, self._fits.get((fits, trained)))
        return {trained: self._fits[fits, trained].group for trained in groups}

    async def in_two_languages(
        self, companion: Embeddings, passages: list[str], main: Embedded, priority: Priority, agent: str
    ) -> tuple[Scorer, dict[str, Matrix]]:
        """The scorer and the passages' vectors, where a passage or a query is foreign to the main model."""
        queries = self._queries
        assert queries
        texts = self.plan.queries()
        wanted = passages if self._scorer.foreign else [text for text in passages if text in main.foreign]
        second_queries = await _readable(companion, texts, "query", self._owner, "query")
        second = await _readable(companion, wanted, priority, agent, "document")
        if second.model != second_queries.model:
            second = second_queries = _NO_COMPANION
        models = queries.model, second.model
        if models not in self._bilingual:
            vectors = bilingual.query_vectors(texts, queries, second_queries)
            unread = self._scorer.foreign - second_queries.rows.keys()
            self._bilingual = {models: Scorer(self.plan, vectors, queries.model.threshold, unread)}
        return self._bilingual[models], bilingual.passage_vectors(passages, main, second)

    @property
    def _owner(self) -> str:
        return self.plan.rules[0].subscription.agent

    async def _embed_queries(self, embeddings: Embeddings) -> None:
        texts = self.plan.queries()
        self._queries = await embeddings.embed(texts, "query", self._owner, "query")
        vectors = dict(zip(texts, self._queries.matrix(texts), strict=True))
        foreign = self._queries.foreign & vectors.keys()
        self._scorer = Scorer(self.plan, vectors, self._queries.model.threshold, foreign)


async def _readable(
    companion: Embeddings, texts: list[str], priority: Priority, agent: str, kind: Kind
) -> Embedded:
    """The vectors of the texts that the companion reads, if it can be had."""
    try:
        model, rows, foreign = await companion.embed(texts, priority, agent, kind)
    except NotFound:
        return _NO_COMPANION
    return Embedded(model, {text: vector for text, vector in rows.items() if text not in foreign})

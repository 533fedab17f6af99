"""A cache of vectors from the embedder, which never mixes two models."""

import asyncio
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import structlog
from cachetools import Cache, FIFOCache, LRUCache

from sembus_core.embedder_client import embed
from sembus_core.errors import InvalidInput, Unavailable
from sembus_core.nats import Connection
from sembus_core.protocol.embedding import Priority
from sembus_router.learning.training_set import Matrix

# Passages are wanted again within seconds, by the other lanes; queries whenever a subscription changes.
_PASSAGES = 8_192
_QUERIES = 100_000
_LARGEST_CACHED = 2_048  # passages in one answer; more would push out everybody else's

MIXED_MODELS = "the embedders run different models; give all of them the same one"

Kind = Literal["query", "document"]

logger = structlog.get_logger()


class Model(NamedTuple):
    name: str
    dimension: int
    threshold: float  # of a query that has none


class Embedded(NamedTuple):
    model: Model
    rows: dict[str, Matrix]  # none for a text that the model refuses


class Embeddings:
    def __init__(self, connection: Connection) -> None:
        self.model: Model | None = None  # of the latest answer
        self._connection = connection
        self._caches: dict[Kind, Cache[str, Matrix]] = {
            "document": FIFOCache(_PASSAGES),
            "query": LRUCache(_QUERIES),
        }
        # By agent too, so that nobody waits for a large request of another's that has one text in common.
        self._asked: dict[tuple[str | None, Priority, Kind], dict[str, asyncio.Task[Embedded]]] = {}

    async def embed(
        self, texts: Sequence[str], priority: Priority, agent: str | None, kind: Kind = "document"
    ) -> Embedded:
        """`agent` is whom the work counts for. Raises Unavailable while the embedder is away."""
        if not texts:
            return Embedded(self.model or (await self.embed(["text"], priority, agent)).model, {})
        for _ in range(2):
            cache, model = self._caches[kind], self.model
            rows = {text: cache[text] for text in texts if text in cache}
            models = {model} if rows and model else set()
            missing = [text for text in dict.fromkeys(texts) if text not in rows]
            for request in self._requests(missing, priority, agent, kind):
                answer = await asyncio.shield(request)
                models.add(answer.model)
                rows |= answer.rows
            if len(models) == 1:
                return Embedded(models.pop(), rows)
        raise Unavailable(MIXED_MODELS)

    async def by_teacher(self, texts: Sequence[str], agent: str, kind: Kind = "document") -> Embedded:
        vectors = await embed(self._connection, texts, "bulk", agent=agent, kind=kind, teacher=True)
        model = Model(vectors.model, vectors.dimension, vectors.threshold)
        return Embedded(model, dict(zip(texts, vectors.matrix, strict=True)))

    async def teacher(self) -> str | None:
        """The name of the teacher model, if the embedder has one."""
        return (await embed(self._connection, ["text"])).teacher

    def _requests(
        self, texts: list[str], priority: Priority, agent: str | None, kind: Kind
    ) -> "set[asyncio.Task[Embedded]]":
        """Those under way that hold any of the texts, and a new one for the rest."""
        key = agent, priority, kind
        asked = self._asked.get(key, {})
        requests = {asked[text] for text in texts if text in asked}
        if new := [text for text in texts if text not in asked]:
            request = asyncio.create_task(self._fetch(new, priority, agent, kind))
            self._asked.setdefault(key, asked).update(dict.fromkeys(new, request))

            def done(_: object) -> None:
                for text in new:
                    del asked[text]
                if not asked:
                    del self._asked[key]
                if not request.cancelled():
                    request.exception()  # whoever asked may have gone

            request.add_done_callback(done)
            requests.add(request)
        return requests

    async def _fetch(self, texts: list[str], priority: Priority, agent: str | None, kind: Kind) -> Embedded:
        answer = await self._isolating(texts, priority, agent, kind)
        if answer.model != self.model:
            self.model = answer.model
            for cache in self._caches.values():
                cache.clear()
        if kind == "query" or len(texts) <= _LARGEST_CACHED:
            self._caches[kind].update(answer.rows)
        return answer

    async def _isolating(
        self, texts: list[str], priority: Priority, agent: str | None, kind: Kind
    ) -> Embedded:
        """Halve a refused request, so that one text that the model refuses does not stop the rest."""
        try:
            vectors = await embed(self._connection, texts, priority, agent=agent, kind=kind)
        except InvalidInput as error:
            if len(texts) == 1:
                logger.warning("text_not_embedded", code=error.code)
                return Embedded(await self._probe(), {})
        else:
            rows: list[Matrix] = list(np.asarray(vectors.matrix))
            model = Model(vectors.model, vectors.dimension, vectors.threshold)
            return Embedded(model, dict(zip(texts, rows, strict=True)))
        first = await self._isolating(texts[: len(texts) // 2], priority, agent, kind)
        second = await self._isolating(texts[len(texts) // 2 :], priority, agent, kind)
        if first.model != second.model:
            raise Unavailable(MIXED_MODELS)
        return Embedded(first.model, first.rows | second.rows)

    async def _probe(self) -> Model:
        try:
            vectors = await embed(self._connection, ["text"])
        except InvalidInput as error:
            raise Unavailable(f"the embedder refuses every text: {error}") from None
        return Model(vectors.model, vectors.dimension, vectors.threshold)

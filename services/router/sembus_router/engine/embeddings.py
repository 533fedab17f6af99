"""A cache of vectors from the embedder, which never mixes two models."""

import asyncio
from collections.abc import Sequence

import numpy as np
import structlog
from cachetools import Cache, FIFOCache, LRUCache

from sembus_core.embedder_client import apart_from_refused, embed
from sembus_core.errors import InvalidInput, Unavailable
from sembus_core.nats import Connection
from sembus_core.protocol.embedding import Kind, Priority, Role, Vectors
from sembus_router.learning.training_set import Matrix
from sembus_router.matching.embedded import Embedded, Model

# Passages are wanted again within seconds, by the other lanes; queries whenever a subscription changes.
_PASSAGES = 8_192
_QUERIES = 100_000
_LARGEST_CACHED = 2_048  # passages in one answer; more would push out everybody else's

MIXED_MODELS = "the embedders run different models; give all of them the same one"

logger = structlog.get_logger()


class Embeddings:
    """Of the model that has one role. The teacher and the companion raise NotFound if they cannot be had."""

    def __init__(self, connection: Connection, role: Role = "main") -> None:
        self.role = role
        self.model: Model | None = None  # of the latest answer
        self._connection = connection
        # A text's vector, and whether the text is foreign.
        self._caches: dict[Kind, Cache[str, tuple[Matrix, bool]]] = {
            "document": FIFOCache(_PASSAGES),
            "query": LRUCache(_QUERIES),
        }
        # By agent too, so that nobody waits for a large request of another's that has one text in common.
        self._asked: dict[tuple[str | None, Priority, Kind], dict[str, asyncio.Task[Embedded]]] = {}

    def of_role(self, role: Role) -> "Embeddings":
        return Embeddings(self._connection, role)

    async def embed(
        self, texts: Sequence[str], priority: Priority, agent: str | None, kind: Kind = "document"
    ) -> Embedded:
        """`agent` is whom the work counts for. Raises Unavailable while the embedder is away."""
        if not texts:
            return Embedded(self.model or (await self.embed(["text"], priority, agent)).model, {})
        for _ in range(2):
            cache = self._caches[kind]
            model = self.model
            cached = {text: cache[text] for text in texts if text in cache}
            rows = {text: vector for text, (vector, _) in cached.items()}
            foreign = {text for text, (_, is_foreign) in cached.items() if is_foreign}
            models = {model} if rows and model else set()
            missing = [text for text in dict.fromkeys(texts) if text not in rows]
            for request in self._requests(missing, priority, agent, kind):
                answer = await asyncio.shield(request)
                models.add(answer.model)
                rows |= answer.rows
                foreign |= answer.foreign
            if len(models) == 1:
                return Embedded(models.pop(), rows, foreign)
        raise Unavailable(MIXED_MODELS)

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
        new = [text for text in texts if text not in asked]
        if not new:
            return requests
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
        return requests | {request}

    async def _fetch(self, texts: list[str], priority: Priority, agent: str | None, kind: Kind) -> Embedded:
        models: set[Model] = set()
        rows: dict[str, Matrix] = {}
        foreign: set[str] = set()

        async def ask(part: Sequence[str]) -> None:
            vectors = await embed(
                self._connection, part, priority, agent=agent, kind=kind, role=self.role, find_foreign=True
            )
            models.add(_model_of(vectors))
            rows.update(zip(part, np.asarray(vectors.matrix), strict=True))
            foreign.update(part[row] for row in vectors.foreign)

        for _, error in await apart_from_refused(texts, ask):
            logger.warning("text_not_embedded", code=error.code)
        if len(models) > 1:
            raise Unavailable(MIXED_MODELS)
        model = models.pop() if models else await self._probe()
        if model != self.model:
            self.model = model
            for cache in self._caches.values():
                cache.clear()
        if kind == "query" or len(texts) <= _LARGEST_CACHED:
            self._caches[kind].update({text: (vector, text in foreign) for text, vector in rows.items()})
        return Embedded(model, rows, foreign)

    async def _probe(self) -> Model:
        try:
            return _model_of(await embed(self._connection, ["text"], role=self.role))
        except InvalidInput as error:
            raise Unavailable(f"the embedder refuses every text: {error}") from None


def require_model(model: Model | None, expected: Model) -> None:
    if model != expected:
        raise Unavailable(MIXED_MODELS)


def _model_of(vectors: Vectors) -> Model:
    return Model(vectors.model, vectors.dimension, vectors.threshold)

"""A cache of vectors from the embedder, which never mixes two models."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import structlog
from cachetools import FIFOCache, LRUCache

from sembus_core.embedder_client import embed
from sembus_core.errors import InvalidInput, Unavailable
from sembus_core.nats import Connection
from sembus_core.protocol.embedding import Priority, Vectors
from sembus_router.learning.training_set import Matrix

# Passages are wanted again within seconds, by the other lanes; phrases whenever a subscription changes.
_PASSAGES = 8_192
_PHRASES = 100_000

logger = structlog.get_logger()


class Embedded(NamedTuple):
    model: str
    rows: dict[str, Matrix]


class Embeddings:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._model = ""
        self._passages: FIFOCache[str, Matrix] = FIFOCache(_PASSAGES)
        self._phrases: LRUCache[str, Matrix] = LRUCache(_PHRASES)

    async def embed(self, texts: Sequence[str], priority: Priority, *, phrases: bool = False) -> Embedded:
        """`texts` must not be empty. Raises Unavailable while the embedder is away."""
        cache = self._phrases if phrases else self._passages
        model = self._model
        rows = {text: cache[text] for text in texts if text in cache}
        if missing := [text for text in dict.fromkeys(texts) if text not in rows]:
            vectors = await self._request(missing, priority)
            if vectors.model != self._model:
                self._model = vectors.model
                self._passages.clear()
                self._phrases.clear()
            if rows and vectors.model != model:
                return await self.embed(texts, priority, phrases=phrases)
            model = vectors.model
            fresh = dict(zip(missing, vectors.matrix, strict=True))
            cache.update(fresh)
            rows |= fresh
        return Embedded(model, rows)

    async def _request(self, texts: list[str], priority: Priority) -> Vectors:
        try:
            return await embed(self._connection, texts, priority)
        except InvalidInput as error:
            if len(texts) == 1:
                # One text that the model refuses must not stop the rest. It is then like no other text.
                logger.warning("text_not_embedded", code=error.code)
                other = await embed(self._connection, ["text"], priority)
                return other.model_copy(update={"data": np.zeros_like(other.matrix).tobytes()})
        first = await self._request(texts[: len(texts) // 2], priority)
        second = await self._request(texts[len(texts) // 2 :], priority)
        if first.model != second.model:
            raise Unavailable("the embedder changed its model; try again")
        return first.model_copy(update={"data": first.data + second.data})

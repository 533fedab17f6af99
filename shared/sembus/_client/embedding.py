"""Vectors from the embedder."""

import asyncio
from collections.abc import Iterable
from typing import TYPE_CHECKING

from sembus._client.session import Session
from sembus_core.embedder_client import SILENCE, embed
from sembus_core.errors import InvalidInput, Unavailable
from sembus_core.protocol.base import Empty
from sembus_core.protocol.embedding import Kind, Priority
from sembus_core.protocol.progress import STATUS

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Embeddings:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def embed(self, text: str, *, kind: Kind | None = None) -> "NDArray[np.float32]":
        """Turn a text into a vector, with the bus's model.

        Args:
            text: Of any length.
            kind: "query" or "document", which chooses the prompt of a model that has any.

        Returns:
            A unit vector.

        Raises:
            Unavailable: No embedder is ready.
        """
        vector: NDArray[np.float32] = (await self._embed([text], "query", kind))[0]
        return vector

    async def embed_batch(self, texts: Iterable[str], *, kind: Kind | None = None) -> "NDArray[np.float32]":
        """Turn many texts into vectors, with the bus's model.

        Args:
            texts: Any number of them.
            kind: "query" or "document", which chooses the prompt of a model that has any.

        Returns:
            A matrix whose rows are the texts' unit vectors.

        Raises:
            Unavailable: No embedder is ready.
        """
        if isinstance(texts, str):
            raise InvalidInput("embed_batch takes a list of texts; use `embed` for one")
        return await self._embed(list(texts), "bulk", kind)

    async def similarity(self, a: str, b: str) -> float:
        """Score how close two texts are in meaning.

        Args:
            a: Read as a query.
            b: Read as a document.

        Returns:
            Their cosine, clamped to [0, 1].

        Raises:
            Unavailable: No embedder is ready.
        """
        first, second = await asyncio.gather(self.embed(a, kind="query"), self.embed(b, kind="document"))
        return min(max(float(first @ second), 0.0), 1.0)

    async def semantic_available(self) -> bool:
        """Ask whether meaning can be scored now.

        Returns:
            Whether an embedder is running and has its model.
        """
        try:
            return (await self._session.connection.call(STATUS["embedder"], Empty(), silence=SILENCE)).ready
        except Unavailable:
            return False

    async def _embed(self, texts: list[str], priority: Priority, kind: Kind | None) -> "NDArray[np.float32]":
        if not all(isinstance(text, str) for text in texts):
            raise InvalidInput("only texts can be embedded; convert the others with str()")
        async with self._session.turns:
            return (await embed(self._session.connection, texts, priority, kind=kind)).matrix.copy()

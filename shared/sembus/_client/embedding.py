"""Vectors from the embedder."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from sembus._client.session import Session
from sembus._limits import MAX_TEXTS_PER_REQUEST
from sembus._nats import Link
from sembus._wire.base import Empty
from sembus._wire.embedding import EMBED, EmbedRequest, Priority, Vectors
from sembus._wire.progress import STATUS
from sembus.errors import InvalidInput, Unavailable

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_PARALLEL_REQUESTS = 4
_SILENCE = 5.0
_WORST_BYTES_PER_CHARACTER = 6  # a control character, escaped in JSON


async def embed(link: Link, texts: Sequence[str], priority: Priority = "query") -> Vectors:
    """Embed any number of texts, all with one model."""
    requests = [
        EmbedRequest.checked(texts=part, priority=priority)
        for part in _parts(texts, link.nc.max_payload // _WORST_BYTES_PER_CHARACTER)
    ]
    if len(requests) == 1:
        return await link.call(EMBED, requests[0], silence=_SILENCE)
    answers: list[Vectors] = []
    for start in range(0, len(requests), _PARALLEL_REQUESTS):
        calls = [link.call(EMBED, each, silence=_SILENCE) for each in requests[start:][:_PARALLEL_REQUESTS]]
        answers += await asyncio.gather(*calls)
    if len({answer.model for answer in answers}) > 1:
        raise Unavailable("the embedders run different models; give all of them the same one")
    return answers[0].model_copy(update={"data": b"".join(answer.data for answer in answers)})


def _parts(texts: Sequence[str], characters: int) -> Iterator[list[str]]:
    part: list[str] = []
    size = 0
    for text in texts:
        if part and (len(part) == MAX_TEXTS_PER_REQUEST or size + len(text) > characters):
            yield part
            part, size = [], 0
        part.append(text)
        size += len(text) + 1
    yield part


class Embedding(Session):
    async def embed(self, text: str) -> "NDArray[np.float32]":
        """A text's unit vector."""
        vector: NDArray[np.float32] = (await self._embed([text], "query"))[0]
        return vector

    async def embed_batch(self, texts: Iterable[str]) -> "NDArray[np.float32]":
        """A unit vector for each text, as the rows of a matrix."""
        if isinstance(texts, str):
            raise InvalidInput("embed_batch takes a list of texts; use `embed` for one")
        return await self._embed(list(texts), "bulk")

    async def similarity(self, a: str, b: str) -> float:
        """The cosine of two texts, clamped to [0, 1]: the score that routing would give."""
        first, second = await self._embed([a, b], "query")
        return min(max(float(first @ second), 0.0), 1.0)

    async def semantic_available(self) -> bool:
        """Whether an embedder is running and has its model."""
        try:
            return (await self._link.call(STATUS["embedder"], Empty(), silence=_SILENCE)).ready
        except Unavailable:
            return False

    async def _embed(self, texts: list[str], priority: Priority) -> "NDArray[np.float32]":
        if not all(isinstance(text, str) for text in texts):
            raise InvalidInput("only texts can be embedded; convert the others with str()")
        async with self._turns:
            return (await embed(self._link, texts, priority)).matrix.copy()

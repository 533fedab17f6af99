"""Vectors from the embedder."""

import asyncio
from collections.abc import Iterator, Sequence

from sembus_core.errors import Unavailable
from sembus_core.limits import MAX_TEXTS_PER_REQUEST
from sembus_core.nats import Connection
from sembus_core.protocol.embedding import EMBED, EmbedRequest, Kind, Priority, Vectors

_PARALLEL_REQUESTS = 4
SILENCE = 5.0
_WORST_BYTES_PER_CHARACTER = 6  # a control character, escaped in JSON


async def embed(
    connection: Connection,
    texts: Sequence[str],
    priority: Priority = "query",
    *,
    agent: str | None = None,
    kind: Kind | None = None,
    teacher: bool = False,
) -> Vectors:
    """Embed any number of texts, all with one model. A service names the `agent` that it works for.

    Raises InvalidInput if the model refuses one of the texts, and Unavailable while it is away.
    """
    requests = [
        EmbedRequest.checked(texts=part, priority=priority, agent=agent, kind=kind, teacher=teacher)
        for part in _parts(texts, connection.nc.max_payload // _WORST_BYTES_PER_CHARACTER)
    ]
    answers: list[Vectors] = []
    for start in range(0, len(requests), _PARALLEL_REQUESTS):
        calls = [
            connection.call(EMBED, each, silence=SILENCE) for each in requests[start:][:_PARALLEL_REQUESTS]
        ]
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

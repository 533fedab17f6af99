"""Vectors from the embedder."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TypeVar

from sembus_core.errors import InvalidInput, Unavailable
from sembus_core.limits import MAX_TEXTS_PER_REQUEST
from sembus_core.nats import Connection
from sembus_core.protocol.embedding import EMBED, EmbedRequest, Kind, Priority, Role, Vectors

_PARALLEL_REQUESTS = 4
SILENCE = 5.0
_WORST_BYTES_PER_CHARACTER = 6  # a control character, escaped in JSON

T = TypeVar("T")


async def embed(
    connection: Connection,
    texts: Sequence[str],
    priority: Priority = "query",
    *,
    agent: str | None = None,
    kind: Kind | None = None,
    role: Role = "main",
    find_foreign: bool = False,
) -> Vectors:
    """Embed any number of texts, all with one model. A service names the `agent` that it works for.

    Raises:
        InvalidInput: The model refuses one of the texts.
        NotFound: The teacher or the companion is not set, or cannot be loaded.
        Unavailable: The embedder is away.
    """
    requests = [
        EmbedRequest.checked(
            texts=part, priority=priority, agent=agent, kind=kind, role=role, find_foreign=find_foreign
        )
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
    foreign: list[int] = []
    first_row = 0
    for request, answer in zip(requests, answers, strict=True):
        foreign += [first_row + row for row in answer.foreign]
        first_row += len(request.texts)
    data = b"".join(answer.data for answer in answers)
    return answers[0].model_copy(update={"data": data, "foreign": foreign})


async def apart_from_refused(
    items: Sequence[T], attempt: Callable[[Sequence[T]], Awaitable[None]]
) -> list[tuple[T, InvalidInput]]:
    """Attempt all items, halving a batch that is refused, so that one bad text stops no other.

    Returns:
        Each item that was refused alone, with its error.
    """
    try:
        await attempt(items)
    except InvalidInput as error:
        if len(items) <= 1:
            return [(item, error) for item in items]
    else:
        return []
    middle = len(items) // 2
    first = await apart_from_refused(items[:middle], attempt)
    return first + await apart_from_refused(items[middle:], attempt)


def _parts(texts: Sequence[str], characters: int) -> Iterator[list[str]]:
    part: list[str] = []
    size = 0
    for text in texts:
        if part and (len(part) == MAX_TEXTS_PER_REQUEST or size + len(text) > characters):
            yield part
            part = []
            size = 0
        part.append(text)
        size += len(text) + 1
    yield part

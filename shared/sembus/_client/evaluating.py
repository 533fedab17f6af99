"""Routing rows through a group without delivering them, in requests of a size that the server takes."""

import asyncio
from collections.abc import Callable, Iterator, Sequence

from sembus._client.session import Session
from sembus_core.errors import TooLarge
from sembus_core.protocol.evaluation import (
    EVALUATE,
    MAX_TRIED_ROWS,
    Evaluated,
    EvaluateRequest,
    Outcome,
    Routes,
    TriedRow,
)

_REQUEST_ROWS = 500
_REQUEST_BYTES = 200_000
_REQUESTS_AT_ONCE = 2  # so that one is scored while the next is embedded


async def describe_group(session: Session, group: str, routes: Routes) -> Evaluated:
    return await session.call(EVALUATE, EvaluateRequest.checked(group=group, routes=routes))


async def evaluate(
    session: Session, group: str, routes: Routes, rows: Sequence[TriedRow], advance: Callable[[int], None]
) -> list[Outcome]:
    """One outcome for each row. `advance` hears how many more are done."""
    parts = iter(list(_parts(rows)))
    outcomes: dict[int, Outcome] = {}

    async def work() -> None:
        for part in parts:
            request = EvaluateRequest.checked(group=group, routes=routes, rows=[rows[each] for each in part])
            outcomes.update(zip(part, (await session.call(EVALUATE, request)).outcomes, strict=True))
            advance(len(part))

    await asyncio.gather(*(work() for _ in range(_REQUESTS_AT_ONCE)))
    return [outcomes[position] for position in range(len(rows))]


def _parts(rows: Sequence[TriedRow]) -> Iterator[list[int]]:
    """The positions of each request's rows. A conversation is never divided."""
    conversations: dict[str | int, list[int]] = {}
    for position, row in enumerate(rows):
        conversations.setdefault(row.artifact.thread or position, []).append(position)
    part: list[int] = []
    size = 0
    for name, turns in conversations.items():
        if len(turns) > MAX_TRIED_ROWS:
            raise TooLarge(f"the thread {name!r} has more than {MAX_TRIED_ROWS:,} rows; divide it")
        own_size = sum(len(rows[position].encode()) for position in turns)
        if part and (len(part) + len(turns) > _REQUEST_ROWS or size + own_size > _REQUEST_BYTES):
            yield part
            part = []
            size = 0
        part += turns
        size += own_size
    if part:
        yield part

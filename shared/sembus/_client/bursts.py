"""Storing many messages no faster than a router reads them. Else others' artifacts would wait behind them."""

import asyncio
from collections.abc import Sequence

from sembus._client.session import Session
from sembus_core.errors import SembusError
from sembus_core.nats import Outgoing
from sembus_core.protocol.progress import ROUTER_READING, ProgressRequest

_STEP = 256
_WAIT = 0.25


async def store_in_steps(session: Session, messages: Sequence[Outgoing]) -> list[int]:
    """A router that is away or behind is waited for only once, since publishing must not depend on it."""
    sequences: list[int] = []
    keeps_up = True
    for start in range(0, len(messages), _STEP):
        if keeps_up and start > _STEP:
            keeps_up = await _has_read(session, sequences[start - _STEP - 1])
        sequences += await session.connection.store_many(messages[start : start + _STEP])
    return sequences


async def _has_read(session: Session, sequence: int) -> bool:
    try:
        async with asyncio.timeout(2 * _WAIT):
            progress = await session.call(ROUTER_READING, ProgressRequest(position=sequence, wait=_WAIT))
    except (SembusError, TimeoutError):
        return False
    return progress.lagging is None

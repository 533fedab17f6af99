"""Storing many messages no faster than a router reads them. Else others' artifacts would wait behind them."""

import asyncio
from collections.abc import Sequence

from sembus._client.session import Session
from sembus_core.errors import SembusError
from sembus_core.fairness import BURST_WAIT_SECONDS, PAGE_ARTIFACTS
from sembus_core.nats import Outgoing
from sembus_core.protocol.progress import ROUTER_READING, ProgressRequest


async def store_in_steps(session: Session, messages: Sequence[Outgoing]) -> list[int]:
    """A router that is away or behind is waited for only once, since publishing must not depend on it."""
    sequences: list[int] = []
    keeps_up = True
    for start in range(0, len(messages), PAGE_ARTIFACTS):
        if keeps_up and start > PAGE_ARTIFACTS:
            keeps_up = await _has_read(session, sequences[start - PAGE_ARTIFACTS - 1])
        sequences += await session.connection.store_many(messages[start : start + PAGE_ARTIFACTS])
    return sequences


async def _has_read(session: Session, sequence: int) -> bool:
    try:
        async with asyncio.timeout(2 * BURST_WAIT_SECONDS):
            progress = await session.call(
                ROUTER_READING, ProgressRequest(position=sequence, wait=BURST_WAIT_SECONDS)
            )
    except (SembusError, TimeoutError):
        return False
    return progress.lagging is None

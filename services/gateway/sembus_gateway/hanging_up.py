"""Stopping work for an HTTP caller that has hung up."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from starlette.requests import Request

from sembus_core.errors import Unavailable

T = TypeVar("T")


async def unless_caller_hangs_up(request: Request, work: Coroutine[Any, Any, T]) -> T:
    """Await `work`, and cancel it if the connection closes first. The request's body must be read."""

    async def cancel_at_hang_up() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        limit.reschedule(0)

    try:
        async with asyncio.timeout(None) as limit:
            watching = asyncio.create_task(cancel_at_hang_up())
            try:
                return await work
            finally:
                watching.cancel()
    except TimeoutError:
        if limit.expired():
            raise Unavailable("the caller hung up") from None
        raise

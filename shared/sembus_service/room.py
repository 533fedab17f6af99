"""Keeping the store's reserve, and saying when the store is full."""

import asyncio

import prometheus_client

from sembus_core.errors import StoreFull
from sembus_core.nats.connection import MAKE_ROOM
from sembus_core.protocol.base import Empty
from sembus_service.service import Service

_CHECK_INTERVAL_SECONDS = 2.0
_FULL = prometheus_client.Gauge("sembus_store_full", "1 while the store refuses publishes for want of room")


async def keep_reserve(service: Service) -> None:
    reserve = service.connection.reserve
    full: str | None = None

    async def check() -> None:
        nonlocal full
        try:
            await reserve.keep()
            full = None
        except StoreFull as error:
            full = str(error)
        _FULL.set(bool(full))

    async def keep() -> None:
        while True:
            await asyncio.sleep(_CHECK_INTERVAL_SECONDS)
            await check()

    async def make_room(_request: Empty, _caller: str) -> Empty:
        await reserve.release()
        return Empty()

    service.require(lambda: full)
    service.handle(MAKE_ROOM, make_room, concurrency=1)
    await service.attempt("setting room aside", check)
    service.spawn("setting room aside", keep)

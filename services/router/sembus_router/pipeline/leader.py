"""The routing replica's work, for as long as it holds the lease."""

import asyncio
from contextlib import suppress

import structlog

from sembus_core.nats.jetstream import Conflict
from sembus_core.protocol.progress import Progress, ProgressRequest
from sembus_router.pipeline.checkpoint import DELIVERING_LANES
from sembus_router.pipeline.eraser import Eraser
from sembus_router.pipeline.lane import Lane, Parts, UnmatchedLane
from sembus_router.pipeline.replay import Replays
from sembus_service import Service

log = structlog.get_logger()


class Routing:
    def __init__(self, service: Service, parts: Parts) -> None:
        self._service = service
        self._link = service.link
        self._parts = parts

    async def run(self) -> None:
        lease = self._parts.lease
        while True:
            await lease.acquire()
            log.info("routing", position=lease.state.routed)
            try:
                try:
                    await self._term()
                except* Conflict:
                    log.info("standing_by")
            except asyncio.CancelledError:
                await lease.release()
                raise

    async def progress(self, request: ProgressRequest, _caller: str) -> Progress:
        lease = self._parts.lease
        position = await self._parts.journal.end() if request.position is None else request.position
        with suppress(TimeoutError):
            async with asyncio.timeout(request.wait):
                while lease.state.lagging(position):
                    await lease.changed()
        return Progress(position=position, lagging=lease.state.lagging(position))

    def lag(self) -> int:
        return max(0, self._parts.journal.known_end - self._parts.lease.state.routed)

    async def _term(self) -> None:
        parts = self._parts
        state = parts.lease.state
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(parts.lease.keep())
            await parts.roster.reach(max(cursor.after for cursor in state.lanes.values()))
            for lane in [*(Lane(name, parts) for name in DELIVERING_LANES), UnmatchedLane(parts)]:
                tasks.create_task(lane.run())
            tasks.create_task(Replays(self._link, parts).run())
            # It tries again by itself, so that trouble with erasing never stops routing.
            tasks.create_task(
                self._service.attempt("erasing", lambda: Eraser(self._link, parts.journal).run(state))
            )

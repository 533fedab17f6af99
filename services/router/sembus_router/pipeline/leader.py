"""The routing replica's work, for as long as it holds the lease."""

import asyncio

import structlog

from sembus_core.nats.jetstream import Conflict
from sembus_core.protocol.progress import Progress, ProgressRequest
from sembus_router.pipeline.checkpoint import DELIVERING_LANES
from sembus_router.pipeline.eraser import Eraser
from sembus_router.pipeline.lane import Lane, Pipeline, UnmatchedLane
from sembus_router.pipeline.replay import Replays
from sembus_service import Service

logger = structlog.get_logger()


class Leader:
    def __init__(self, service: Service, pipeline: Pipeline) -> None:
        self._service = service
        self._connection = service.connection
        self._pipeline = pipeline

    async def run(self) -> None:
        lease = self._pipeline.lease
        while True:
            await lease.acquire()
            logger.info("routing", position=lease.state.routed)
            try:
                try:
                    await self._term()
                except* Conflict:
                    logger.info("standing_by")
            except asyncio.CancelledError:
                await lease.release()
                raise

    async def progress(self, request: ProgressRequest, _caller: str) -> Progress:
        lease = self._pipeline.lease
        position = await self._pipeline.log.end() if request.position is None else request.position
        await lease.position.until(lambda: not lease.state.lagging(position), request.wait)
        return Progress(position=position, lagging=lease.state.lagging(position))

    def lag(self) -> int:
        return max(0, self._pipeline.log.progress.end - self._pipeline.lease.state.routed)

    async def _term(self) -> None:
        pipeline = self._pipeline
        state = pipeline.lease.state
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(pipeline.lease.keep())
            await pipeline.follower.position.reach(max(cursor.after for cursor in state.lanes.values()))
            for lane in [*(Lane(name, pipeline) for name in DELIVERING_LANES), UnmatchedLane(pipeline)]:
                tasks.create_task(lane.run())
            tasks.create_task(Replays(self._connection, pipeline).run())
            # It tries again by itself, so that trouble with erasing never stops routing.
            tasks.create_task(
                self._service.attempt("erasing", lambda: Eraser(self._connection, pipeline.log).run(state))
            )

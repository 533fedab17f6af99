"""A router's work on the shares that it holds, begun anew whenever they change."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

import structlog

from sembus_router.api.teach import TeachApi
from sembus_router.collisions import Collisions
from sembus_router.coordination.closing import Closer
from sembus_router.coordination.ticks import publish_ticks
from sembus_router.coordination.timers import Timers
from sembus_router.erasure.eraser import Eraser
from sembus_router.groups.judging import hear_judges
from sembus_router.parts import Pipeline
from sembus_router.routing.scheduler import Scheduler
from sembus_router.sharing.lease import SharesMoved
from sembus_router.timing.deadlines import Deadlines
from sembus_router.upkeep import follow_for_the_bus
from sembus_service import Service

logger = structlog.get_logger()


async def route(service: Service, pipeline: Pipeline) -> None:
    lease = pipeline.lease
    while True:
        try:
            await lease.acquire()
            logger.info("routing" if lease.held else "standing_by", shares=sorted(lease.held))
            try:
                await _work(service, pipeline)
            except* SharesMoved:
                pass
        except asyncio.CancelledError:
            await lease.release()
            raise


async def _work(service: Service, pipeline: Pipeline) -> None:
    connection, log, follower, lease = pipeline.connection, pipeline.log, pipeline.follower, pipeline.lease
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(lease.keep(pipeline.progress.note))
        if not lease.held:
            return
        tasks.create_task(Scheduler(pipeline, tasks).run())
        teach = TeachApi(pipeline.connection, pipeline.log, pipeline.follower).teach_artifact
        # Each of these tries again by itself, so that its trouble never stops routing.
        duties: dict[str, Callable[[], Awaitable[None]]] = {
            "closing joins and batches": Closer(
                connection, log, follower, pipeline.collectors, lease.held
            ).run,
            "hearing judges": partial(hear_judges, pipeline, teach),
            "watching deadlines": Deadlines(pipeline).run,
            "recording acknowledgements": partial(pipeline.acks.run, lease.held),
        }
        if 0 in lease.held:
            timers = Timers(connection, log, pipeline.due, lease, pipeline.deliverer)
            duties |= {
                "recording causes": partial(follow_for_the_bus, pipeline, timers),
                "routing what is due": timers.run,
                "publishing ticks": partial(publish_ticks, connection, log, follower, lease),
                "watching message ids": Collisions(pipeline.connection, pipeline.log).run,
                "erasing": Eraser(pipeline.connection, pipeline.log, timers.expirable).run,
            }
        for what, duty in duties.items():
            tasks.create_task(service.attempt(what, duty))

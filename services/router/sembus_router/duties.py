"""A router's work on the shares that it holds, begun anew whenever they change."""

import asyncio
from functools import partial

import structlog

from sembus_router.api.teach import TeachApi
from sembus_router.collisions import Collisions
from sembus_router.coordination.closing import Closer
from sembus_router.coordination.ticks import publish_ticks
from sembus_router.coordination.timers import Timers
from sembus_router.delivery.deadlines import Deadlines
from sembus_router.dispatch import Dispatch, Duty
from sembus_router.erasure.eraser import Eraser
from sembus_router.erasure.sweeping import Sweeper
from sembus_router.groups.judging import hear_judges
from sembus_router.parts import Pipeline
from sembus_router.routing.scheduler import Scheduler
from sembus_router.sharing.lease import SharesMoved
from sembus_router.upkeep import follow_for_the_bus
from sembus_service import Service

logger = structlog.get_logger()


async def route(service: Service, pipeline: Pipeline, dispatch: Dispatch) -> None:
    lease = pipeline.lease
    while True:
        try:
            await lease.acquire()
            logger.info("routing" if lease.held else "standing_by", shares=sorted(lease.held))
            try:
                await _work(service, pipeline, dispatch)
            except* SharesMoved:
                pass
        except asyncio.CancelledError:
            await lease.release()
            raise


async def _work(service: Service, pipeline: Pipeline, dispatch: Dispatch) -> None:
    connection = pipeline.connection
    log = pipeline.log
    follower = pipeline.follower
    lease = pipeline.lease
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(lease.keep(pipeline.progress.note))
        if not lease.held:
            return
        tasks.create_task(Scheduler(pipeline, tasks).run())
        teach = TeachApi(pipeline.connection, pipeline.log, pipeline.follower).teach_artifact
        # Each of these tries again by itself, so that its trouble never stops routing.
        closer = Closer(connection, log, follower, pipeline.collectors, lease.held)
        duties: dict[str, Duty] = {
            "closing joins and batches": closer.run,
            "hearing judges": partial(hear_judges, pipeline, teach),
        }
        if 0 in lease.held:
            timers = Timers(connection, log, pipeline.due, lease, pipeline.deliverer)
            deadlines = Deadlines(connection, follower, pipeline.outcomes, pipeline.gates, pipeline.lives)
            sweeper = Sweeper(pipeline)
            duties |= {
                **dispatch.duties,
                "adjusting consumers": partial(_adjust_consumers, pipeline),
                "recording acknowledgements": pipeline.reports.follow,
                "holding deliveries back": pipeline.gates.run,
                "retrying deliveries": pipeline.lives.run,
                "watching deadlines": deadlines.run,
                "removing finished deliveries": sweeper.run,
                "recording causes": partial(follow_for_the_bus, pipeline, timers),
                "routing what is due": timers.run,
                "publishing ticks": partial(publish_ticks, connection, log, follower, lease),
                "watching message ids": Collisions(pipeline.connection, pipeline.log).run,
                "erasing": Eraser(pipeline.connection, pipeline.log, timers.expirable, sweeper.sweep).run,
            }
        for what, duty in duties.items():
            tasks.create_task(service.attempt(what, duty))


async def _adjust_consumers(pipeline: Pipeline) -> None:
    """Bring up to date what an earlier release made, or a router that died in the middle of a change."""
    await pipeline.progress.until(lambda: pipeline.gates.is_open, None)  # they may pause a consumer
    for id in list(pipeline.state.by_id):
        adjusted = None
        while True:  # it may be changed while its consumer is adjusted
            subscription = pipeline.state.by_id.get(id)
            if subscription is None or subscription == adjusted:
                break
            await pipeline.consumers.adjust(subscription.key, subscription.spec, subscription.paused)
            adjusted = subscription

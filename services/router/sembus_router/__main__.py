"""Wire the router."""

import secrets
import sys
from functools import partial

from sembus_core.fairness import THREAD_SLICE_SECONDS
from sembus_core.protocol import coordination, deliveries, finding, history, subscriptions, teaching, working
from sembus_core.protocol.progress import ROUTER_PROGRESS, ROUTER_READING
from sembus_router.api.artifacts import ArtifactApi
from sembus_router.api.ask import AskApi
from sembus_router.api.assign import AssignApi
from sembus_router.api.backlogs import BacklogMetrics
from sembus_router.api.deliveries import DeliveryApi
from sembus_router.api.ending import EndingApi
from sembus_router.api.explain import ExplainApi
from sembus_router.api.find import FindApi
from sembus_router.api.group_endpoints import wire_groups
from sembus_router.api.learning_endpoints import wire_engine, wire_teaching
from sembus_router.api.progress import ProgressApi
from sembus_router.api.quality_endpoints import wire_quality
from sembus_router.api.queues import QueueApi
from sembus_router.api.retention import RetentionApi
from sembus_router.api.schedules import ScheduleApi
from sembus_router.api.subscriptions import SubscriptionApi
from sembus_router.api.trace import TraceApi
from sembus_router.dispatch import Dispatch
from sembus_router.duties import route
from sembus_router.parts import Pipeline, pipeline_of
from sembus_router.subscriptions.follower import SubscriptionFollower
from sembus_service import Service, run_service


async def wire(service: Service) -> None:
    connection = service.connection
    streams = service.connection.streams
    log = await service.log()
    for stream in (streams.queues, streams.history, streams.coordination, streams.held):
        await service.attempt("opening the streams", partial(connection.ensure_stream, stream))
    follower = SubscriptionFollower(log, service.unreadable)
    await service.attempt("reading the subscriptions", follower.load)
    service.replica = _identity(service)
    pipeline = pipeline_of(service, log, follower, wire_engine(service, log))
    await service.attempt("opening the streams", pipeline.reports.open)
    service.spawn("following the subscriptions", follower.follow)
    dispatch = Dispatch(service, pipeline)
    _answer_requests(service, pipeline, dispatch)
    service.spawn("routing", partial(route, service, pipeline, dispatch))


def _answer_requests(service: Service, pipeline: Pipeline, dispatch: Dispatch) -> None:
    handle = service.handle
    progress = ProgressApi(pipeline)
    service.lag = progress.lag
    service.shares = progress.shares
    service.before_metrics.append(BacklogMetrics(pipeline).refresh)
    handle(ROUTER_PROGRESS, progress.progress, concurrency=256)
    handle(ROUTER_READING, progress.reading, concurrency=256)

    ArtifactApi(pipeline.log).serve(service)
    RetentionApi(pipeline.connection, pipeline.log).serve(service)

    declaring = SubscriptionApi(pipeline)
    handle(subscriptions.SUBSCRIBE, declaring.subscribe, concurrency=16)
    handle(subscriptions.UPDATE, declaring.update, concurrency=16)
    handle(subscriptions.PAUSE, declaring.pause)
    handle(subscriptions.RESUME, declaring.resume)
    handle(subscriptions.UNSUBSCRIBE, EndingApi(pipeline, declaring.end).unsubscribe)
    handle(subscriptions.SUBSCRIPTIONS, declaring.subscriptions)
    handle(teaching.ADMIT, declaring.admit)
    service.spawn("deleting unused streams", declaring.delete_unused_streams)

    queues = QueueApi(pipeline)
    handle(deliveries.QUEUE, queues.read, concurrency=8)
    handle(deliveries.COUNT_QUEUE, queues.count, concurrency=8)
    handle(deliveries.DISCARD, queues.discard, concurrency=1)
    handle(deliveries.RETRY, queues.retry, concurrency=1)
    handle(deliveries.PEEK, queues.peek, concurrency=4)
    handle(working.DELIVERY, queues.delivery)
    handle(deliveries.MEMBERS, queues.members, concurrency=8)

    teach = wire_teaching(service, pipeline.log, pipeline.follower, pipeline.engine, declaring.hold)
    wire_groups(service, pipeline)
    wire_quality(service, pipeline, dispatch, declaring, teach)
    traces = TraceApi(pipeline)
    handle(history.TRACE, traces.trace, concurrency=16)
    handle(history.TRACES, traces.traces, concurrency=4)
    handle(finding.FIND, FindApi(pipeline).find, concurrency=2, only_reads=True)
    dispatch.serve(history.ASSIGN, AssignApi(pipeline, teach).assign, concurrency=8)

    explain = ExplainApi(pipeline)
    handle(teaching.EXPLAIN, explain.explain, concurrency=8)
    handle(teaching.RECENT, explain.recent, concurrency=2)
    handle(teaching.BACKTEST, explain.backtest, concurrency=2)

    schedules = ScheduleApi(pipeline)
    handle(coordination.SCHEDULE, schedules.schedule, concurrency=1)
    handle(coordination.SCHEDULES, schedules.schedules)
    handle(coordination.UNSCHEDULE, schedules.unschedule)

    AskApi(pipeline, traces).serve(dispatch)
    DeliveryApi(pipeline).serve(dispatch)


def _identity(service: Service) -> str:
    """Kept in the replica's folder, so that after a crash it resumes without waiting out its own lease."""
    path = service.folder / "identity"
    if not path.exists():
        path.write_text(secrets.token_hex(8))
    return path.read_text()


if __name__ == "__main__":
    sys.setswitchinterval(THREAD_SLICE_SECONDS)
    run_service("router", wire)

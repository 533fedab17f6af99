"""Wire the router."""

import secrets

from prometheus_client import Gauge

from sembus_core.protocol.calibration import CALIBRATE
from sembus_core.protocol.deliveries import BURY, QUEUE, RETRY
from sembus_core.protocol.progress import ROUTER_PROGRESS
from sembus_core.protocol.subscriptions import SUBSCRIBE, SUBSCRIPTIONS, UNSUBSCRIBE
from sembus_core.protocol.teaching import ADMIT, BACKTEST, EXPLAIN, RECENT, TEACH
from sembus_router.api.calibrate import CalibrateApi
from sembus_router.api.explain import ExplainApi
from sembus_router.api.queues import QueueApi
from sembus_router.api.subscriptions import SubscriptionApi
from sembus_router.api.teach import TeachApi
from sembus_router.engine.current_plan import CurrentPlan
from sembus_router.engine.embeddings import Embeddings
from sembus_router.engine.match_engine import MatchEngine
from sembus_router.pipeline.lane import Pipeline
from sembus_router.pipeline.leader import Leader
from sembus_router.pipeline.lease import Lease
from sembus_router.pipeline.outbox import Outbox
from sembus_router.subscriptions.follower import SubscriptionFollower
from sembus_service import Service, run_service

_WAITING = Gauge("sembus_waiting_for_embedder", "1 while subscriptions wait for the embedder")


async def wire(service: Service) -> None:
    connection = service.connection
    log = await service.log()
    await service.attempt("opening the queues", lambda: connection.ensure_stream(connection.streams.queues))
    follower = SubscriptionFollower(log, service.unreadable)
    await service.attempt("reading the subscriptions", follower.load)
    engine = MatchEngine(Embeddings(connection), semantic=service.settings.embedder != "none")
    outbox = Outbox(connection, log)
    lease = Lease(connection, log, _identity(service))
    leader = Leader(service, Pipeline(log, follower, engine, outbox, lease))
    service.spawn("following the subscriptions", follower.follow)
    plan = CurrentPlan(follower)
    service.spawn("fitting", lambda: plan.keep_fitted(engine))
    service.spawn("routing", leader.run)
    service.lag = leader.lag
    _WAITING.set_function(lambda: bool(lease.state.waiting))

    subscriptions = SubscriptionApi(connection, follower, outbox)
    queues = QueueApi(connection, log, follower, outbox)
    explain = ExplainApi(service.settings, log, follower, engine, plan)
    service.handle(SUBSCRIBE, subscriptions.subscribe, concurrency=16)
    service.handle(UNSUBSCRIBE, subscriptions.unsubscribe)
    service.handle(SUBSCRIPTIONS, subscriptions.subscriptions)
    service.handle(ADMIT, subscriptions.admit)
    service.handle(QUEUE, queues.read, concurrency=8)
    service.handle(BURY, queues.bury)
    service.handle(RETRY, queues.retry, concurrency=1)
    service.handle(TEACH, TeachApi(log, follower, engine).teach)
    service.handle(EXPLAIN, explain.explain, concurrency=8)
    service.handle(RECENT, explain.recent, concurrency=2)
    service.handle(BACKTEST, explain.backtest, concurrency=2)
    service.handle(CALIBRATE, CalibrateApi(engine.vectors).calibrate, concurrency=1)
    service.handle(ROUTER_PROGRESS, leader.progress, concurrency=256)


def _identity(service: Service) -> str:
    """Kept in the replica's folder, so that after a crash it resumes without waiting out its own lease."""
    path = service.folder / "identity"
    if not path.exists():
        path.write_text(secrets.token_hex(8))
    return path.read_text()


if __name__ == "__main__":
    run_service("router", wire)

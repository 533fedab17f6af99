"""Wire the router."""

import secrets

from prometheus_client import Gauge

from sembus_core.protocol.calibration import CALIBRATE
from sembus_core.protocol.deliveries import BURY, QUEUE, RETRY
from sembus_core.protocol.progress import ROUTER_PROGRESS
from sembus_core.protocol.subscriptions import SUBSCRIBE, SUBSCRIPTIONS, UNSUBSCRIBE
from sembus_core.protocol.teaching import ADMIT, BACKTEST, EXPLAIN, RECENT, TEACH
from sembus_router.api.calibrate import Calibrator
from sembus_router.api.explain import Inquiring
from sembus_router.api.queues import Queues
from sembus_router.api.subscriptions import Managing
from sembus_router.api.teach import Teacher
from sembus_router.engine.embeddings import VectorSource
from sembus_router.engine.engine import Judge
from sembus_router.pipeline.lane import Parts
from sembus_router.pipeline.leader import Routing
from sembus_router.pipeline.lease import Lease
from sembus_router.pipeline.outbox import Outbox
from sembus_router.subscriptions.follower import Roster
from sembus_service import Service, run_service

_WAITING = Gauge("sembus_waiting_for_embedder", "1 while subscriptions wait for the embedder")


async def wire(service: Service) -> None:
    link = service.link
    journal = await service.journal()
    await service.attempt("opening the queues", lambda: link.ensure_stream(link.streams.queues))
    roster = Roster(journal)
    await service.attempt("reading the subscriptions", roster.load)
    judge = Judge(VectorSource(link), semantic=service.settings.embedder != "none")
    outbox = Outbox(link, journal)
    lease = Lease(link, journal, _identity(service))
    routing = Routing(service, Parts(journal, roster, judge, outbox, lease))
    service.spawn("following the subscriptions", roster.follow)
    service.spawn("fitting", lambda: roster.keep_fitted(judge))
    service.spawn("routing", routing.run)
    service.lag = routing.lag
    _WAITING.set_function(lambda: bool(lease.state.waiting))

    managing = Managing(link, roster, outbox)
    queues = Queues(link, journal, roster, outbox)
    inquiring = Inquiring(service.settings, journal, roster, judge)
    service.handle(SUBSCRIBE, managing.subscribe, concurrency=16)
    service.handle(UNSUBSCRIBE, managing.unsubscribe)
    service.handle(SUBSCRIPTIONS, managing.subscriptions)
    service.handle(ADMIT, managing.admit)
    service.handle(QUEUE, queues.read, concurrency=8)
    service.handle(BURY, queues.bury)
    service.handle(RETRY, queues.retry, concurrency=1)
    service.handle(TEACH, Teacher(journal, roster, judge).teach)
    service.handle(EXPLAIN, inquiring.explain, concurrency=8)
    service.handle(RECENT, inquiring.recent, concurrency=2)
    service.handle(BACKTEST, inquiring.backtest, concurrency=2)
    service.handle(CALIBRATE, Calibrator(judge.vectors).calibrate, concurrency=1)
    service.handle(ROUTER_PROGRESS, routing.progress, concurrency=256)


def _identity(service: Service) -> str:
    """Kept in the replica's folder, so that after a crash it resumes without waiting out its own lease."""
    path = service.folder / "identity"
    if not path.exists():
        path.write_text(secrets.token_hex(8))
    return path.read_text()


if __name__ == "__main__":
    run_service("router", wire)

"""What a router's tasks and requests share. `__main__` makes each part once."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from sembus_core.log import LogReader
from sembus_core.nats import Connection
from sembus_router.coordination.collectors import Collectors
from sembus_router.delivery.consumers import Consumers
from sembus_router.delivery.delivering import Deliverer
from sembus_router.delivery.gates import Gates
from sembus_router.delivery.handover import Handover
from sembus_router.delivery.lives import Lives
from sembus_router.delivery.outbox import Outbox
from sembus_router.delivery.outcomes import Outcomes
from sembus_router.delivery.reports import Reports
from sembus_router.delivery.turns import Turns
from sembus_router.engine.match_engine import MatchEngine
from sembus_router.history.store import History
from sembus_router.matching.judge_budget import JudgeBudget
from sembus_router.sharing.due import DueLog
from sembus_router.sharing.lease import Lease
from sembus_router.sharing.progress import RoutingProgress
from sembus_router.subscriptions.follower import SubscriptionFollower
from sembus_router.subscriptions.state import SubscriptionState
from sembus_router.threads.holders import Threads
from sembus_service import Service


@dataclass(frozen=True)
class Pipeline:
    connection: Connection
    log: LogReader
    due: DueLog
    follower: SubscriptionFollower
    state: SubscriptionState
    engine: MatchEngine
    lease: Lease
    progress: RoutingProgress
    consumers: Consumers
    outbox: Outbox
    history: History
    reports: Reports
    outcomes: Outcomes
    gates: Gates
    lives: Lives
    handover: Handover
    collectors: Collectors
    deliverer: Deliverer
    threads: Threads
    # Work that fails is tried again, and says so in `status`, while all other work goes on.
    attempt: Callable[[str, Callable[[], Awaitable[None]]], Awaitable[None]]
    judge_budgets: dict[int, JudgeBudget] = field(default_factory=dict)  # by a group's unit


def pipeline_of(
    service: Service, log: LogReader, follower: SubscriptionFollower, engine: MatchEngine
) -> Pipeline:
    connection = service.connection
    state = follower.state
    lease = Lease(connection, log, service.replica, lambda: follower.reads_all)
    consumers = Consumers(connection)
    outbox = Outbox(connection, log, state, consumers)
    history = History(connection, service.unreadable)
    reports = Reports(connection, lambda: lease.checkpoint)
    outcomes = Outcomes(connection, state, reports, consumers)
    turns = Turns()
    outbox.gates = gates = Gates(connection, follower, outbox, history, consumers, reports, outcomes, turns)
    collectors = Collectors(connection, log, state, outbox, history)
    progress = RoutingProgress(lease, state)
    threads = Threads(log, follower, history, progress)
    deliverer = Deliverer(state, outbox, history, collectors, threads.claims.checked)
    handover = Handover(log, state, outbox, history, deliverer)
    lives = Lives(connection, state, outbox, history, consumers, reports, outcomes, gates, turns, handover)
    return Pipeline(
        connection,
        log,
        DueLog(connection, log, service.unreadable),
        follower,
        state,
        engine,
        lease,
        progress,
        consumers,
        outbox,
        history,
        reports,
        outcomes,
        gates,
        lives,
        handover,
        collectors,
        deliverer,
        threads,
        service.attempt,
    )

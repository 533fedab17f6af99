"""The life of a service's process: start, serve, and stop within bounds."""

import asyncio
import gc
import os
import signal
import sys
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import NoReturn

import structlog
import uvloop

from sembus_core.errors import SembusError
from sembus_core.nats import Connection
from sembus_core.nats.connection import GIVE_UP, MAKE_ROOM
from sembus_core.protocol.base import Empty
from sembus_core.protocol.progress import STATUS, ServiceStatus
from sembus_core.settings import Settings
from sembus_core.span_export import configure_spans
from sembus_core.status_client import REPLICAS, ReplicaStatus, replicas, replicas_of
from sembus_service.discovery import Discovery, Receive
from sembus_service.dispatcher import Dispatcher, Guard, Offer
from sembus_service.health import serving
from sembus_service.logging import configure_logs, frames, summary
from sembus_service.restoring import yield_to_restores
from sembus_service.room import keep_reserve
from sembus_service.service import Service
from sembus_service.syncing import offer_sync_check

Wire = Callable[[Service], Awaitable[None]]

_REQUEST_GRACE_SECONDS = 2.0
_STOP_LIMIT_SECONDS = 20.0
_OFFER_INTERVAL_SECONDS = 0.1
_WITH_STREAMS = ("router", "retrieval", "consensus")

logger = structlog.get_logger()


def run_service(name: str, wire: Wire) -> NoReturn:
    """Connect, let `wire` set the service up, and run it until SIGTERM or Ctrl-C."""
    try:
        settings = Settings.load(agent=name)
        configure_logs(name, settings.log_level)
        configure_spans(name)
        service = Service(name, settings)
        gc.set_threshold(20_000, 20, 20)  # batches make many short-lived objects, from the first read on
        failure = uvloop.run(_run(service, wire))
        if service.restarting:
            os.execv(sys.executable, sys.orig_argv)
    except SembusError as error:
        failure = str(error)
    if failure:
        print(f"error: {failure}", file=sys.stderr)
    sys.exit(1 if failure else 0)


async def _run(service: Service, wire: Wire) -> str | None:
    for signum in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(signum, service.stop)
    settings = service.settings
    port = settings.port_of(service.name)
    async with service.resources, serving(service.http, settings.http_host, port):
        working = asyncio.create_task(_work(service, wire))
        await service.stopping.wait()
        # A thread stuck in a library must not keep the process alive.
        watchdog = threading.Timer(_STOP_LIMIT_SECONDS, os._exit, [1])
        watchdog.daemon = True
        watchdog.start()
        await _cancel([working])  # first, since the requests that it lets finish may need the loops
        await _cancel(service.tasks)
    logger.info("stopped")
    return service.failure


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def _work(service: Service, wire: Wire) -> None:
    try:
        connection = await service.attempt(
            "connecting", lambda: Connection.connect(service.settings, f"sembus-{service.name}")
        )
        service.connection = connection
        service.resources.push_async_callback(connection.close)
        await _answer_requests(service, wire)
        service.stop("the NATS server closed the connection; see its log")
    except SembusError as error:
        service.stop(str(error))
    except Exception as error:  # noqa: BLE001 - ends the process, with the cause
        logger.error("start_failed", error=summary(error), frames=frames(error))
        service.stop(f"the {service.name} could not start: {summary(error)}")


async def _answer_requests(service: Service, wire: Wire) -> None:
    async def status(_request: Empty, _caller: str) -> ServiceStatus:
        return service.status()

    async def replica(_request: Empty, _caller: str) -> ReplicaStatus:
        return ReplicaStatus(**dict(service.status()), replica=service.replica)

    def receiver(offer: Offer, guards: Sequence[Guard]) -> Receive:
        return dispatcher.receiver(offer, discovery.stats(offer.endpoint.name), guards)

    connection = service.connection
    dispatcher = Dispatcher(connection)
    discovery = Discovery(connection, service.name, service.version)
    try:
        await discovery.start()
        await discovery.offer("status", receiver(Offer(STATUS[service.name], status), ()))
        every_replica = Offer(replicas_of(service.name), replica, to_all=True)
        await discovery.offer(REPLICAS, receiver(every_replica, ()), to_all=True)
        await discovery.offer(GIVE_UP, dispatcher.give_up, to_all=True)
        service.spawn("answering", dispatcher.show_life)
        if service.name in _WITH_STREAMS:
            await yield_to_restores(service)
        if service.name == MAKE_ROOM.service:
            await keep_reserve(service)
            offer_sync_check(service)
        await wire(service)
        when_ready = {}
        for offer in service.offers:
            if offer.when_ready:
                when_ready[offer.endpoint.name] = receiver(offer, service.guards)
            else:
                await discovery.offer(offer.endpoint.name, receiver(offer, service.guards))
        if when_ready:
            await service.attempt("answering", partial(_offer_if_due, service, discovery, when_ready))
            service.spawn("offering", partial(_keep_offering, service, discovery, when_ready))
        await service.attempt("connecting", connection.nc.flush)
        gc.freeze()  # full collections would walk the libraries over and over
        service.started = True
        logger.info("started")
        await connection.closed.wait()
    finally:
        await discovery.stop()
        await dispatcher.finish(_REQUEST_GRACE_SECONDS)


async def _offer_if_due(service: Service, discovery: Discovery, endpoints: Mapping[str, Receive]) -> None:
    """While no replica is ready, all take requests: a slow answer or a reason is better than none."""
    others = await replicas(service.connection, service.name) if service.problem() else []
    leaves_to_others = service.problem() and any(other.ready for other in others)
    for name, receive in endpoints.items():
        if leaves_to_others:
            await discovery.withdraw(name)
        else:
            await discovery.offer(name, receive)


async def _keep_offering(service: Service, discovery: Discovery, endpoints: Mapping[str, Receive]) -> None:
    while True:
        await asyncio.sleep(_OFFER_INTERVAL_SECONDS)
        if service.connection.nc.is_connected and not service.stopping.is_set():
            await _offer_if_due(service, discovery, endpoints)

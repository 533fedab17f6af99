"""The life of a service's process: start, serve, and stop within bounds."""

import asyncio
import gc
import os
import signal
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NoReturn

import nats.micro
import structlog
import uvloop

from sembus_core.errors import SembusError
from sembus_core.nats import Connection
from sembus_core.nats.channel import LOST
from sembus_core.protocol.base import Empty
from sembus_core.protocol.names import DEFAULT_HTTP_PORT, SERVICES
from sembus_core.protocol.progress import STATUS, ServiceStatus
from sembus_core.settings import Settings
from sembus_service.dispatcher import Dispatcher
from sembus_service.health import serving
from sembus_service.logging import configure_logs, frames, summary
from sembus_service.service import Service

Wire = Callable[[Service], Awaitable[None]]

_REQUEST_GRACE = 2.0
_STOP_LIMIT = 20.0

logger = structlog.get_logger()


def run_service(name: str, wire: Wire) -> NoReturn:
    """Connect, let `wire` set the service up, and run it until SIGTERM or Ctrl-C."""
    try:
        settings = Settings.load(agent=name)
        configure_logs(name, settings.log_level)
        failure = uvloop.run(_run(Service(name, settings), wire))
    except SembusError as error:
        failure = str(error)
    if failure:
        print(f"error: {failure}", file=sys.stderr)
    sys.exit(1 if failure else 0)


async def _run(service: Service, wire: Wire) -> str | None:
    for signum in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(signum, service.stop)
    settings = service.settings
    port = (
        DEFAULT_HTTP_PORT + SERVICES.index(service.name) if settings.http_port is None else settings.http_port
    )
    async with service.resources, serving(service.http, settings.http_host, port):
        working = asyncio.create_task(_work(service, wire))
        await service.stopping.wait()
        # A thread stuck in a library must not keep the process alive.
        watchdog = threading.Timer(_STOP_LIMIT, os._exit, [1])
        watchdog.daemon = True
        watchdog.start()
        for tasks in ([working], service.tasks):
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
    logger.info("stopped")
    return service.failure


async def _work(service: Service, wire: Wire) -> None:
    try:
        service.connection = connection = await service.attempt(
            "connecting", lambda: Connection.connect(service.settings, f"sembus-{service.name}")
        )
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

    async def add_endpoints() -> None:
        while service.handlers:
            endpoint, handler, concurrency = service.handlers.pop(0)
            await discovery.add_endpoint(
                name=endpoint.name,
                subject=connection.subjects.api(endpoint.service, endpoint.name, "*"),
                handler=dispatcher.receiver(endpoint, handler, concurrency),
            )

    connection = service.connection
    dispatcher = Dispatcher(connection)
    metadata = {"namespace": service.settings.namespace}
    discovery = await nats.micro.add_service(
        connection.nc, name=f"sembus-{service.name}", version=service.version, metadata=metadata
    )
    try:
        service.handle(STATUS[service.name], status)
        await add_endpoints()
        service.spawn("answering", dispatcher.show_life)
        await wire(service)
        await add_endpoints()
        await service.attempt("connecting", connection.nc.flush)
        # Full collections would walk the libraries over and over, and batches make many short-lived objects.
        gc.freeze()
        gc.set_threshold(20_000, 20, 20)
        service.started = True
        logger.info("started")
        await connection.closed.wait()
    finally:
        with suppress(*LOST):
            await discovery.stop()
        await dispatcher.finish(_REQUEST_GRACE)

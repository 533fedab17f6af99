"""What a service's `wire` function works with."""

import asyncio
import fcntl
import itertools
import os
import socket
import sqlite3
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import prometheus_client
import structlog

from sembus_core.errors import SembusError
from sembus_core.log import LogReader
from sembus_core.nats import Connection, StreamReplaced
from sembus_core.protocol.base import Endpoint, RequestT, ResponseT
from sembus_core.protocol.progress import ServiceStatus, ShareStatus
from sembus_core.settings import Settings
from sembus_service.dispatcher import Guard, Offer
from sembus_service.health import health_app
from sembus_service.logging import frames, summary
from sembus_service.rewinding import RewindCheck

T = TypeVar("T")

_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 2.0  # also how long an action must run to count as working again
_UNREADABLE_IN_STATUS = 10
_READY = prometheus_client.Gauge("sembus_ready", "1 while the service is ready")
_INFO = prometheus_client.Info("sembus_service", "Which service this is")
_LAG = prometheus_client.Gauge("sembus_lag_records", "Records of the log not yet worked through")
_UNREADABLE = prometheus_client.Gauge("sembus_unreadable_records", "Stored records that it cannot read")

logger = structlog.get_logger()


class Service:
    connection: Connection

    def __init__(self, name: str, settings: Settings) -> None:
        self.name = name
        self.version = version("sembus")
        self.settings = settings
        self.resources = AsyncExitStack()  # closed after the requests and loops have ended
        self.before_metrics: list[Callable[[], Awaitable[None]]] = []  # work out what is costly to keep
        self.http = health_app(self.status, self.before_metrics)
        self.lag: Callable[[], int] = lambda: 0
        self.shares: Callable[[], list[ShareStatus]] = list
        self.stopping = asyncio.Event()
        self.failure: str | None = None
        self.started = False
        self.restarting = False
        self.replica = f"{socket.gethostname()}:{os.getpid()}"
        self.offers: list[Offer] = []
        self.guards: list[Guard] = []  # awaited before each request
        self.tasks: list[asyncio.Task[None]] = []
        self._checks: list[Callable[[], str | None]] = []
        self._troubles: dict[str, str] = {}
        self._unreadable: dict[str, str] = {}
        _UNREADABLE.set_function(lambda: len(self._unreadable))
        _INFO.info({"name": name, "version": self.version})
        _READY.set_function(lambda: self.status().ready)
        _LAG.set_function(lambda: self.lag())

    @cached_property
    def folder(self) -> Path:
        """This replica's cache on disk. Replicas that share a data folder each take a free one."""
        for number in itertools.count(1):
            name = self.name if number == 1 else f"{self.name}-{number}"
            folder = self.settings.data_dir / name
            folder.mkdir(parents=True, exist_ok=True)
            # Beside the folder, so that deleting the folder does not drop the lock.
            lock = self.resources.enter_context((folder.parent / f".{name}.lock").open("a"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            break
        return folder

    def handle(
        self,
        endpoint: Endpoint[RequestT, ResponseT],
        handler: Callable[[RequestT, str], Awaitable[ResponseT]],
        *,
        concurrency: int = 64,
        when_ready: bool = False,
        only_reads: bool = False,
    ) -> None:
        """Answer with `handler(request, calling agent)` once `wire` returns.

        Args:
            concurrency: How many of one agent's requests run at once.
            when_ready: A replica that is not ready leaves the requests to those that are.
            only_reads: The handler changes nothing, so it is cancelled when its caller gives up.
        """
        self.offers.append(Offer(endpoint, handler, concurrency, when_ready, only_reads))

    def require(self, check: Callable[[], str | None]) -> None:
        """The service is not ready while `check` gives a reason."""
        self._checks.append(check)

    def unreadable(self, record: str, reason: str) -> None:
        """Say, once, that a stored record is passed over. Neither argument may quote users' text."""
        if record not in self._unreadable:
            self._unreadable[record] = reason
            logger.warning("record_unreadable", record=record, reason=reason)

    def spawn(self, name: str, loop: Callable[[], Awaitable[None]]) -> None:
        """Run `loop` until it returns or the service stops, calling it again whenever it fails."""
        self.tasks.append(asyncio.create_task(self.attempt(name, loop), name=name))

    async def attempt(self, what: str, action: Callable[[], Awaitable[T]]) -> T:
        """Try until it works. While it keeps failing, the service is not ready and says why."""
        pause = _FIRST_PAUSE_SECONDS
        clock = asyncio.get_running_loop()
        caller = asyncio.current_task()
        assert caller
        cancelled = caller.cancelling()
        try:
            while True:
                started = clock.time()
                recovery = clock.call_later(_LONGEST_PAUSE_SECONDS, self._troubles.pop, what, None)
                try:
                    # In a task of its own, since a TaskGroup that fails counts as cancelling its parent.
                    return await asyncio.ensure_future(action())
                except Exception as error:
                    if caller.cancelling() > cancelled:  # it failed while it was being stopped
                        raise asyncio.CancelledError from error
                    self._report(what, error)
                finally:
                    recovery.cancel()
                had_recovered = clock.time() - started > _LONGEST_PAUSE_SECONDS
                pause = _FIRST_PAUSE_SECONDS if had_recovered else min(pause * 2, _LONGEST_PAUSE_SECONDS)
                await asyncio.sleep(pause)
        finally:
            self._troubles.pop(what, None)

    def _report(self, what: str, error: Exception) -> None:
        reason = summary(error)
        if self._troubles.get(what) != reason:
            expected = isinstance(error, SembusError | OSError)
            logger.warning("retrying", what=what, error=reason, frames=None if expected else frames(error))
        self._troubles[what] = reason
        if ExceptionGroup("", [error]).subgroup(StreamReplaced):  # by itself, or from a TaskGroup
            self.restart(reason)

    def stop(self, failure: str | None = None) -> None:
        self.failure = self.failure or failure
        self.restarting = False
        self.stopping.set()

    def restart(self, reason: str) -> None:
        """Start the process anew, because all that it holds in memory is void."""
        if not self.stopping.is_set():
            logger.warning("restarting", reason=reason)
            self.restarting = True
            self.stopping.set()

    async def log(self) -> LogReader:
        """Open the artifact log and keep following it. Call it before anything in `folder` is opened."""
        rewinds = RewindCheck(self.connection, self.folder)
        await self.attempt("opening the log", rewinds.clear_if_void)
        log = await self.attempt("opening the log", lambda: LogReader.open(self.connection, self.folder))
        self.resources.callback(log.close)
        rewinds.watch(log.progress)
        self.guards.append(rewinds.check)
        self.connection.jetstream.guards.append(rewinds.check)
        self.resources.callback(rewinds.save)
        self.spawn("noting the position", rewinds.keep_saved)

        async def follow() -> None:
            try:
                await log.follow()
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                    raise
                log.revisions.discard()
                self.stop("the ledger on disk is damaged; start the service again, and it is rebuilt")

        end = log.progress.end
        self.spawn("following the log", follow)
        self.require(lambda: f"reading the log: {log.position} of {end}" if log.position < end else None)
        return log

    def status(self) -> ServiceStatus:
        reason = self.problem() or (None if self.started else "starting")
        unreadable = itertools.islice(self._unreadable.items(), _UNREADABLE_IN_STATUS)
        return ServiceStatus(
            service=self.name,
            version=self.version,
            ready=reason is None,
            reason=reason,
            semantic=self.settings.embedder != "none",
            lag=self.lag(),
            shares=self.shares(),
            unreadable=[f"{record}: {why}" for record, why in unreadable],
        )

    def problem(self) -> str | None:
        """Why it is not ready, apart from not having started."""
        if self.stopping.is_set():
            return "stopping"
        if hasattr(self, "connection") and not self.connection.nc.is_connected:
            return "the connection to NATS is lost"
        for what, trouble in self._troubles.items():
            return f"{what}: {trouble}"
        for check in self._checks:
            reason = check()
            if reason:
                return reason
        return None

"""The supervisor of one local bus."""

import fcntl
import os
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from sembus._auth.files import accounts_file
from sembus._local.access import Access
from sembus._local.disk import DiskGuard
from sembus._local.model import keep_model, with_kept_model
from sembus._local.ports import LOOPBACK, free_port, require_free
from sembus._local.processes import Process, ProcessGroup, stop_all, wait_ready
from sembus._local.server import find_server, reachable, server_process
from sembus._local.services import can_embed, detached_environment, require_packages, service_process
from sembus_core.errors import InvalidInput, Unavailable
from sembus_core.protocol.names import SERVICES

Report = Callable[[str], None]

_QUIET_START_SECONDS = 15.0
_FAULT_SECONDS = 5.0
_SUPERVISING_INTERVAL_SECONDS = 0.2
_STEADY_SECONDS = 10.0  # a process that ran this long is restarted at once
_FIRST_DELAY_SECONDS = 0.25
_LONGEST_DELAY_SECONDS = 30.0
_MOST_DOUBLINGS = 10
_BETWEEN_SIGNALS_SECONDS = 0.02


@dataclass(frozen=True)
class Plan:
    """What to run. `env` is the services' whole environment, so it holds their other settings."""

    folder: Path
    port: int
    http_port: int
    env: Mapping[str, str] = field(repr=False)
    access: Access = field(default_factory=Access)
    routers: int = 1
    sync_seconds: float | None = None  # None syncs each write


@dataclass(frozen=True)
class LocalBus:
    url: str
    http_url: str
    embedder: bool
    processes: tuple[Process, ...]
    disk: DiskGuard
    reload_accounts: Callable[[], None]


@contextmanager
def running(plan: Plan, report: Report) -> Iterator[LocalBus]:
    """Start a bus, wait until all of it is ready, and stop it on the way out."""
    embedder = plan.env.get("SEMBUS_EMBEDDER") != "none"
    given = with_kept_model(plan.folder, plan.env)
    find_server()
    require_packages(SERVICES)
    if embedder and not can_embed(given):
        report(
            "warning: neither sentence-transformers nor SEMBUS_EMBEDDING_URL is there, so nothing is "
            "matched by meaning (--embedder none)"
        )
        embedder = False
    ports = _http_ports(plan, embedder)
    url = f"nats://{_bracketed(reachable(plan.access.host))}:{plan.port}"
    env = {
        **given,
        **plan.access.services_env,
        "SEMBUS_URL": url,
        "SEMBUS_EMBEDDER": "auto" if embedder else "none",
    }

    with ExitStack() as stack:
        stack.enter_context(_locked(plan.folder))
        _require_ports(plan, ports)
        group = ProcessGroup()
        stack.callback(group.close)
        server = server_process(
            "nats",
            plan.folder,
            group,
            plan.port,
            host=plan.access.host,
            sync_seconds=plan.sync_seconds,
            extra=plan.access.server_config,
        )
        services = [
            service_process(name.partition("-")[0], plan.folder, group, port, env, name=name)
            for name, port in ports.items()
        ]
        disk = DiskGuard(server, plan.folder, env, report)
        stack.callback(disk.close)
        reload_accounts = (
            _reloader(server, accounts_file(plan.folder)) if plan.access.secured else lambda: None
        )
        on_wait = _start_watcher(report)
        # The server goes first and stops last, so that services can finish the work in hand.
        for tier in ([server], services):
            stack.callback(stop_all, tier)
            for process in tier:
                process.start()
            # Others may be waiting for the embedder, so its reason is the one to hear first.
            wait_ready(sorted(tier, key=lambda process: process.name != "embedder"), None, on_wait)
        if embedder:
            keep_model(plan.folder, env)
        yield LocalBus(
            url, f"http://{LOOPBACK}:{plan.http_port}", embedder, (server, *services), disk, reload_accounts
        )


@contextmanager
def throwaway(report: Report = lambda line: None) -> Iterator[LocalBus]:
    """A bus on free ports, with its data in a temporary folder."""
    with TemporaryDirectory(prefix="sembus-") as folder:
        plan = Plan(Path(folder), free_port(), free_port(len(SERVICES)), detached_environment())
        with running(plan, report) as bus:
            yield bus


def supervise(bus: LocalBus, report: Report) -> None:
    """Restart whatever dies, until interrupted. What keeps dying is restarted ever more slowly."""
    started = {process.name: time.monotonic() for process in bus.processes}
    failures = dict.fromkeys(started, 0)
    due: dict[str, float] = {}
    while True:
        bus.disk.check()
        bus.reload_accounts()
        now = time.monotonic()
        for process in bus.processes:
            name = process.name
            process.rotate_log()
            if process.running:
                continue
            if name not in due:
                was_steady = now - started[name] > _STEADY_SECONDS
                failures[name] = 0 if was_steady else failures[name] + 1
                due[name] = now + _restart_delay(failures[name])
                report(f"{name} {process.ending}; restarting it (see {process.log})")
            if now >= due[name]:
                process.start()
                started[name] = due.pop(name)
        time.sleep(_SUPERVISING_INTERVAL_SECONDS)


def _restart_delay(failures: int) -> float:
    doublings = min(failures, _MOST_DOUBLINGS)
    return min(_FIRST_DELAY_SECONDS * (2.0**doublings - 1), _LONGEST_DELAY_SECONDS)


def _http_ports(plan: Plan, embedder: bool) -> dict[str, int]:
    """By process. Further routers take the ports after the services'."""
    further_routers = [f"router-{number}" for number in range(2, plan.routers + 1)]
    ports = {name: plan.http_port + offset for offset, name in enumerate([*SERVICES, *further_routers])}
    if not embedder:
        del ports["embedder"]
    return ports


def _reloader(server: Process, accounts: Path) -> Callable[[], None]:
    """A check that has the server read its accounts again if `sembus auth` has changed them."""
    loaded_ns = accounts.stat().st_mtime_ns

    def check() -> None:
        nonlocal loaded_ns
        with suppress(OSError):
            changed_ns = accounts.stat().st_mtime_ns
            if changed_ns != loaded_ns:
                loaded_ns = changed_ns
                # The server sets up a new account's imports only at the reload after the one that adds it.
                server.signal(signal.SIGHUP)
                time.sleep(_BETWEEN_SIGNALS_SECONDS)
                server.signal(signal.SIGHUP)

    return check


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Two servers on one store would corrupt it. The system drops the lock when its holder dies."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / "lock").open("a+")
    except OSError as error:
        raise InvalidInput(
            f"cannot keep data in {folder} ({error.strerror}); choose another folder with --data"
        ) from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.seek(0)
            raise Unavailable(
                f"the data folder {folder} is in use by another `sembus up` (process {lock.read()}); "
                "stop that one, or choose another folder with --data"
            ) from None
        lock.truncate(0)
        lock.write(str(os.getpid()))
        lock.flush()
        yield


def _require_ports(plan: Plan, ports: Mapping[str, int]) -> None:
    require_free(plan.port, "--port", plan.access.host)
    for name, port in ports.items():
        if port == plan.port:
            raise InvalidInput(
                f"port {port} would serve both NATS and the {name}; move --port or --http-port"
            )
        require_free(port, f"--http-port (the services take {len(SERVICES) + plan.routers - 1} in a row)")


def _start_watcher(report: Report) -> Callable[[str, str], None]:
    """Downloading the model must not look like a hang, and a wrong setting must not be one."""
    due = time.monotonic() + _QUIET_START_SECONDS
    first_heard: dict[str, float] = {}

    def on_wait(name: str, reason: str) -> None:
        nonlocal due
        now = time.monotonic()
        lasted = now - first_heard.setdefault(reason, now)
        no_model = name == "embedder" and not reason.startswith(("starting", "loading"))
        if (no_model or reason.startswith("connecting")) and lasted > _FAULT_SECONDS:
            raise Unavailable(f"the {name} cannot start: {reason}")
        if now >= due:
            report(f"waiting for {name}: {reason}")
            due = now + _QUIET_START_SECONDS

    return on_wait


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host

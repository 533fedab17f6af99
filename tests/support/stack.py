"""A real bus for tests and benchmarks, whose every process can be stopped, killed or paused.

with Stack(tmp_path, services=("router",), env={"SEMBUS_EMBEDDER": "none"}) as stack:
    async with stack.bus("alice") as bus: ...
    stack.kill("router"); stack.start("router")
"""

import asyncio
import inspect
import signal
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import sembus
from sembus._local.ports import LOOPBACK
from sembus._local.processes import Process, ProcessGroup, stop_all, wait_ready
from sembus._local.server import server_process
from sembus._local.services import ONE_THREAD, detached_environment, service_command, service_process
from sembus_core.protocol.names import SERVICES
from tests.support import forking
from tests.support.ports import free_port

__all__ = ["SEMBUS", "SERVICES", "Stack", "eventually", "free_port", "http_get", "wait_until"]

SEMBUS = str(Path(sys.executable).with_name("sembus"))
START_TIMEOUT = 240


class ForkedService(Process):
    @property
    def module(self):
        """None if a test has put another command in the service's place."""
        module = str(self.command[-1])
        return module if self.command == service_command(module.removeprefix("sembus_")) else None

    def start(self):
        if not self.module:
            return super().start()
        self.log.parent.mkdir(parents=True, exist_ok=True)
        self.log.touch()
        self._child = forking.Fork(self.module, self.env, self.log, self.group.id)
        return None


class Stack:
    """Processes are named "nats" (then "nats-2", ... in a cluster) and after their service.

    `env` holds settings for the services. With "SEMBUS_EMBEDDER": "none" no embedder is started.
    `server_config` is added to each server's configuration, and `max_store` caps its store in bytes.
    The servers sync each write, as under `sembus up`, unless `sync_seconds` is given.
    """

    forks = False  # the tests turn it on; benchmarks and chaos start services as users do

    def __init__(
        self,
        folder,
        services=SERVICES,
        env=None,
        *,
        servers=1,
        server_config="",
        max_store=None,
        sync_seconds=None,
    ):
        self.data_dir = Path(folder)
        self.servers = ["nats", *(f"nats-{number}" for number in range(2, servers + 1))]
        self.ports = {name: free_port() for name in self.servers}
        self.url = ",".join(f"nats://{self.host(name)}:{port}" for name, port in self.ports.items())
        self.env = {"SEMBUS_URL": self.url, "SEMBUS_NAMESPACE": "sembus", "SEMBUS_REPLICAS": str(servers)}
        self.env["SEMBUS_COMPANION_MODEL"] = "none"  # a download of 1.1 GB
        self.env.update({name: str(value) for name, value in (env or {}).items()})
        self.namespace = self.env["SEMBUS_NAMESPACE"]
        without = {"embedder"} if self.env.get("SEMBUS_EMBEDDER") == "none" else set()
        self.services = [name for name in services if name not in without]
        self.processes = {}
        self._http_ports = {}
        self._server_config = server_config
        self._max_store = max_store
        self._sync_seconds = sync_seconds

    def __enter__(self):
        self.data_dir.mkdir(parents=True, exist_ok=True)
        self.group = ProcessGroup()
        try:
            self._add_servers()
            self.start(*self.servers)
            for service in self.services:
                self._add_service(service, service, self.data_dir)
            self.start(*self.services)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        for process in self.processes.values():
            process.kill()
        self.group.close()

    def host(self, name):
        return LOOPBACK

    def bus(self, agent="local", **options):
        """A client, to be entered with `async with`."""
        return sembus.Bus(self.url, agent=agent, namespace=self.namespace, **options)

    def client_env(self, agent=None):
        """The environment in which a program finds this bus."""
        env = {**detached_environment(), **ONE_THREAD, "COLUMNS": "200", "SEMBUS_URL": self.url}
        return {**env, "SEMBUS_NAMESPACE": self.namespace, **({"SEMBUS_AGENT": agent} if agent else {})}

    def cli(self, *args, input=None, agent=None, env=None, cwd=None, timeout=120):
        """Run `sembus ARGS` to its end, and return the CompletedProcess with text output."""
        done = subprocess.run(
            [SEMBUS, *map(str, args)],
            input=input.encode() if isinstance(input, str) else input or b"",
            env={**self.client_env(agent), **(env or {})},
            cwd=cwd,
            capture_output=True,
            timeout=timeout,
        )
        return subprocess.CompletedProcess(
            done.args, done.returncode, done.stdout.decode(), done.stderr.decode()
        )

    def http_url(self, name="gateway"):
        """A service's HTTP address, or a server's monitoring address."""
        return f"http://{self.host(name)}:{self._http_ports[name]}"

    def logs(self, name):
        return self.processes[name].log.read_text(errors="replace")

    def pid(self, name):
        return self.processes[name].pid

    def running(self, name):
        return self.processes[name].running

    def start(self, *names, wait=True, env=None):
        """Start processes, also services not named at first. `env` changes their settings from now on."""
        for name in names:
            if name not in self.processes:
                self._add_service(name, name, self.data_dir)
            process = self.processes[name]
            process.env = {**process.env, **(env or {})}
            if isinstance(process, ForkedService) and process.module:
                forking.prepare(process.module, process.env)
        for name in names:
            if not self.running(name):
                self.processes[name].start()
        if wait and names:
            self.wait_ready(*names)

    def add_replica(self, service, *, wait=True, env=None):
        """Start one more replica with a folder of its own, and return its name, such as "router-2"."""
        name = next(f"{service}-{n}" for n in range(2, 100) if f"{service}-{n}" not in self.processes)
        self._add_service(service, name, self.data_dir / name)
        self.start(name, wait=wait, env=env)
        return name

    def wait_ready(self, *names, timeout=START_TIMEOUT):
        """Wait for the named processes, by default for all that run."""
        names = names or [name for name in self.processes if self.running(name)]
        wait_ready([self.processes[name] for name in names], timeout)

    def stop(self, *names):
        stop_all(self.processes[name] for name in names)

    def kill(self, *names):
        for name in names:
            self.processes[name].kill()

    def pause(self, *names):
        for name in names:
            self.processes[name].signal(signal.SIGSTOP)

    def resume(self, *names):
        for name in names:
            self.processes[name].signal(signal.SIGCONT)

    def restart(self, *names, wait=True, env=None):
        """Stop gracefully and start again. With no names: everything, the server too."""
        names = names or tuple(self.processes)
        servers = [name for name in names if name in self.servers]
        services = [name for name in names if name not in self.servers]
        self.stop(*services)
        self.stop(*servers)
        self.start(*servers)
        self.start(*services, wait=wait, env=env)

    def _add_servers(self):
        route_ports = {name: free_port() for name in self.servers}
        routes = ", ".join(f'"nats://{self.host(name)}:{port}"' for name, port in route_ports.items())
        for name in self.servers:
            self._http_ports[name] = free_port()
            extra = f'http: "{self.host(name)}:{self._http_ports[name]}"\n{self._server_config}\n'
            if len(self.servers) > 1:
                listen = f"{self.host(name)}:{route_ports[name]}"
                extra += f'cluster {{ name: sembus, listen: "{listen}", routes: [{routes}] }}\n'
            self.processes[name] = server_process(
                name,
                self.data_dir,
                self.group,
                self.ports[name],
                host=self.host(name),
                max_store=self._max_store,
                sync_seconds=self._sync_seconds,
                extra=extra,
            )

    def _add_service(self, service, name, folder):
        self._http_ports[name] = free_port()
        env = {**detached_environment(), **self.env}
        process = service_process(service, folder, self.group, self._http_ports[name], env, name=name)
        self.processes[name] = ForkedService(**vars(process)) if self.forks else process


def http_get(url, timeout=10):
    """The body of a loopback page, whatever proxy the environment names."""
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=timeout) as response:
        return response.read().decode()


async def eventually(condition, timeout=60, interval=0.02):
    """Wait until `condition()`, plain or async, is true, and return its value."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        assert time.monotonic() < deadline, f"still {value!r} after {timeout} s"
        await asyncio.sleep(interval)


def wait_until(condition, timeout=60, interval=0.05):
    """`eventually` for code that has no event loop."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {timeout} s"
        time.sleep(interval)
    return value

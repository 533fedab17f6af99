"""A bus whose every process is a host on a private bridge, so that the links between them can fail."""

import subprocess
from contextlib import contextmanager
from functools import partial

from deploy.trial import bridge
from sembus._local.probes import service_problem
from tests.chaos.isolation import is_isolated
from tests.support.stack import Stack

CLIENTS = "the clients"  # which share this process's own host
_NOWHERE = "02:00:00:00:00:00"
_SLOW = "root tbf rate 400kbit burst 16kb latency 400ms"


class LinkedStack(Stack):
    def __init__(self, *arguments, **options):
        assert is_isolated(), "links are changed only in a network of this run's own"
        self._bridge = bridge.Bridge()
        super().__init__(*arguments, **options)

    def host(self, name):
        return bridge.ADDRESS if name == CLIENTS else self._bridge.host(name)

    @contextmanager
    def dropping(self, links):
        """What is sent from the first of each pair to the second vanishes, and nobody is told."""

        def change(command):
            for source, target in links:
                device = bridge.DEVICE if source == CLIENTS else "eth0"
                _run(source, "ip neighbour " + command.format(f"{self.host(target)} dev {device}"))

        change(f"replace {{}} lladdr {_NOWHERE} nud permanent")
        try:
            yield
        finally:
            change("delete {}")

    @contextmanager
    def slowing(self, name):
        """So narrow that packets queue, and some are dropped."""
        ends = [(name, bridge.DEVICE)] if name == CLIENTS else [(name, "eth0"), (CLIENTS, f"v-{name}")]
        for host, device in ends:
            _run(host, f"tc qdisc add dev {device} {_SLOW}")
        try:
            yield
        finally:
            for host, device in ends:
                _run(host, f"tc qdisc delete dev {device} root")

    def _add_servers(self):
        super()._add_servers()
        for name in self.servers:
            self._move(name)

    def _add_service(self, service, name, folder):
        super()._add_service(service, name, folder)
        process = self._move(name)
        process.env |= {"SEMBUS_HTTP_HOST": self.host(name), "HF_HUB_OFFLINE": "1"}
        if service == "gateway":
            process.env["SEMBUS_HTTP_TOKENS"] = f"chaos:{'0' * 32}"  # off loopback it wants one
        process.probe = partial(service_problem, self._http_ports[name], self.host(name))

    def _move(self, name):
        process = self.processes[name]
        process.command = [*bridge.on(name), *process.command]
        return process


def _run(host, command):
    subprocess.run([*bridge.on(None if host == CLIENTS else host), *command.split()], check=True)

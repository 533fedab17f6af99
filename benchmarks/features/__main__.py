"""Every feature through every interface that offers it, at a usual size and at ten times that."""

import asyncio
import resource
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

from benchmarks.common import ROOT, hardware, options, pool_texts, print_table
from benchmarks.features import interfaces, worker
from benchmarks.features.rows import ROWS, STORED, Scene
from benchmarks.load import running, seconds_of
from tests.support.stack import eventually

SCALES = (1, 10)
SLACK = 2  # a row is marked once its CPU grows this many times as much as its result
TITLE = f"""Milliseconds for one call, at the usual size and at ten times it (x10). The bus holds
{STORED:,} short texts, and then ten times as many. "Client" is the CPU of the caller and the gateway, and is
compared with Python's at x10. "Services" is the CPU of NATS, the other services and the agent that answers,
until they have caught up."""
COLUMNS = ["Wall", "Client", "Services"]


@dataclass(frozen=True)
class Cost:
    wall: float  # in milliseconds, as are the others
    client: float
    services: float

    @property
    def cpu(self):
        return self.client + self.services


class Meter:
    def __init__(self, stack, worker_pid):
        pids = {name: stack.pid(name) for name in stack.processes}
        self.gateway = psutil.Process(pids.pop("gateway"))
        self.services = [psutil.Process(pid) for pid in [*pids.values(), worker_pid]]

    def client_seconds(self):
        commands = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + commands.ru_utime + commands.ru_stime + sum(self.gateway.cpu_times()[:2])

    def services_seconds(self):
        return sum(sum(process.cpu_times()[:2]) for process in self.services)


async def measure(scene, meter, row, interface, scale):
    is_shell = isinstance(interface, interfaces.Shell)
    if not is_shell and not row.erasure_seconds:
        warm_up, _ = await row.prepare(scene, interface, 1)
        await warm_up()
    size = row.size and row.size * scale
    calls = [await row.prepare(scene, interface, size) for _ in range(1 if is_shell else row.calls)]
    await scene.bus.settle(600)

    async def checked(call, expected):
        results = await call()
        assert results == expected, f"{row.feature} ({row.work}) gave {results} results, not {expected}"

    services = meter.services_seconds()
    client = meter.client_seconds()
    walls = [await seconds_of(checked(*each)) for each in calls]
    client = meter.client_seconds() - client
    await scene.bus.settle(600)
    await asyncio.sleep(row.erasure_seconds)
    services = meter.services_seconds() - services
    return Cost(1000 * statistics.median(walls), 1000 * client / len(calls), 1000 * services / len(calls))


@contextmanager
def answering(stack):
    command = [sys.executable, "-m", worker.__name__]
    with subprocess.Popen(command, cwd=ROOT, env=stack.client_env()) as process:
        try:
            yield process
        finally:
            process.kill()


async def measure_all(stack, meter, texts, rows, names):
    """For each row and interface, its cost at each scale."""
    costs = {}
    async with stack.bus(interfaces.AGENT) as bus:
        await eventually(bus.groups)
        scene = Scene(bus, texts)
        await scene.declare()
        async with interfaces.connected(stack) as ways:
            for scale in SCALES:
                await scene.fill(STORED * scale)
                for row in rows:
                    print(f"{row.feature}: {row.work}, times {scale}", file=sys.stderr, flush=True)
                    for name in names:
                        if row.is_offered_by(ways[name]):
                            cost = await measure(scene, meter, row, ways[name], scale)
                            costs.setdefault((row, name), []).append(cost)
    return costs


def lines(costs):
    for (row, name), (usual, large) in costs.items():
        growth = large.cpu / usual.cpu
        result_growth = SCALES[-1] if row.size else 1
        mark = " GROWS TOO FAST" if growth > SLACK * result_growth else ""
        python = costs.get((row, "Python"))
        against_python = large.client / python[-1].client if python else ""
        figures = [*vars(usual).values(), *vars(large).values()]
        yield [
            row.feature,
            row.work,
            name,
            *figures,
            against_python,
            f"{growth:.1f}, {result_growth}{mark}",
        ]


def main():
    features = list(dict.fromkeys(row.feature for row in ROWS))
    parser = options(__doc__)
    parser.add_argument("--feature", nargs="+", choices=features, default=features)
    parser.add_argument("--interface", nargs="+", choices=interfaces.NAMES, default=interfaces.NAMES)
    given = parser.parse_args()
    rows = [row for row in ROWS if row.feature in given.feature]
    print(hardware(), flush=True)
    with running() as stack, answering(stack) as process:
        meter = Meter(stack, process.pid)
        costs = asyncio.run(measure_all(stack, meter, pool_texts(given.data), rows, given.interface))
    tenfold = [f"{column} x10" for column in COLUMNS]
    header = [
        "Feature",
        "Work",
        "Interface",
        *COLUMNS,
        *tenfold,
        "Client, of Python's",
        "Growth of CPU, of result",
    ]
    print_table(TITLE, header, lines(costs))


if __name__ == "__main__":
    main()

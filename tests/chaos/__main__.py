"""Kill, pause and cut off every process of a bus under load, then check that no promise was broken."""

import argparse
import asyncio
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from sembus._local.server import find_server
from tests.chaos import disks
from tests.chaos.faults import schedule
from tests.chaos.figures import figures, waits
from tests.chaos.isolation import is_isolated, isolate
from tests.chaos.links import LinkedStack
from tests.chaos.rules import violations
from tests.chaos.run import run
from tests.support.stack import Stack

SECONDS_PER_FAULT = 4
LONG_WAIT = 20


def options():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="decides the faults and the messages")
    parser.add_argument("--faults", type=int, default=40, help="kills and pauses, of every process in turn")
    parser.add_argument("--leader-kills", type=int, default=0, help="further kills, of the log's leader")
    parser.add_argument("--full-disks", type=int, default=2, help="times that a server's disk is filled")
    parser.add_argument("--poisons", type=int, default=4, help="messages that kill their worker")
    parser.add_argument(
        "--links", type=int, default=0, help="cut, one-way and slow links, of every host in turn"
    )
    parser.add_argument(
        "--longest", type=float, default=12, help="seconds that a kill, a pause or a cut lasts"
    )
    parser.add_argument("--gap", type=float, default=1.5, help="the most seconds between two faults")
    parser.add_argument("--publishes", type=int, default=15_000, help="at least so many are acknowledged")
    parser.add_argument("--servers", type=int, choices=(1, 3), default=1)
    parser.add_argument("--routers", type=int, default=3)
    parser.add_argument("--doubled", default="retrieval,consensus", help="services with two replicas")
    parser.add_argument("--only", default="", help="spare all processes whose names do not start so")
    given = parser.parse_args()
    if given.leader_kills and given.servers == 1:
        parser.error("only a cluster has a leader; add --servers 3")
    return given


def perform(given, folder, say):
    stack = (LinkedStack if is_isolated() else Stack)(folder, servers=given.servers)
    with disks.mounted([folder / name for name in stack.servers if given.full_disks]), stack:
        for service in [*["router"] * (given.routers - 1), *filter(None, given.doubled.split(","))]:
            stack.add_replica(service, wait=False)
        stack.wait_ready()
        faults = schedule(
            given.seed,
            [name for name in stack.processes if name.startswith(tuple(given.only.split(",")))],
            given.faults,
            leader_kills=given.leader_kills,
            full_disks=given.full_disks,
            poisons=given.poisons,
            links=given.links,
            longest=given.longest,
        )
        rate = given.publishes / (SECONDS_PER_FAULT * max(len(faults), 1))
        return faults, asyncio.run(
            run(stack, faults, seed=given.seed, publishes=given.publishes, rate=rate, gap=given.gap, say=say)
        )


def main():
    given = options()
    if given.full_disks or given.links:
        isolate()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # every restart would compile the source anew
    folder = Path(tempfile.mkdtemp(prefix="sembus-chaos-"))
    started = time.monotonic()

    def say(line):
        print(f"{time.monotonic() - started:6.1f}  {time.strftime('%T')}  {line}", flush=True)

    say(subprocess.check_output([find_server(), "--version"], text=True).strip())
    say(f"the logs are in {folder}, and are kept if the run fails or a delivery waits long")
    faults, history = perform(given, folder, say)
    say("checking")
    counts = Counter(f"faults: {fault.action}" for fault in faults) | Counter(
        {"kills of the leader": given.leader_kills}
    )
    for name, figure in (dict(counts) | figures(history)).items():
        print(f"{name:32}{figure:>10,}")
    longest = {
        (name, (since - started) // LONG_WAIT): (wait, since) for wait, since, name in sorted(waits(history))
    }
    stalls = sorted((since, wait, name) for (name, _), (wait, since) in longest.items() if wait > LONG_WAIT)
    for since, wait, name in stalls:
        print(f"{name} waited {wait:.1f} s, from {since - started:.1f}")
    broken = violations(history)
    for rule, cases in broken.items():
        print(f"\nBROKEN, {len(cases):,} times: {rule}", *cases[:10], sep="\n  ")
    if broken:
        (folder / "history.pickle").write_bytes(pickle.dumps(history))
        sys.exit(1)
    print("\nNothing was lost, and no rule was broken.")
    if not stalls:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()

"""Kill and pause every process of a bus under load, then check that no promise was broken."""

import argparse
import asyncio
import shutil
import sys
import tempfile
import time

from tests.chaos.faults import schedule
from tests.chaos.history import figures, violations
from tests.chaos.run import run
from tests.support.stack import Stack

SECONDS_PER_FAULT = 4


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="decides the faults and the messages")
    parser.add_argument("--faults", type=int, default=100, help="kills and pauses, of every process in turn")
    parser.add_argument("--leader-kills", type=int, default=0, help="further kills, of the log's leader")
    parser.add_argument("--publishes", type=int, default=50_000, help="at least so many are acknowledged")
    parser.add_argument("--servers", type=int, choices=(1, 3), default=1)
    parser.add_argument("--doubled", default="router,retrieval,consensus", help="services with two replicas")
    options = parser.parse_args()
    if options.leader_kills and options.servers == 1:
        parser.error("only a cluster has a leader; add --servers 3")

    folder = tempfile.mkdtemp(prefix="sembus-chaos-")
    started = time.monotonic()

    def say(line):
        print(f"{time.monotonic() - started:6.1f}  {line}", flush=True)

    say(f"data and logs are in {folder}, and are kept if the run fails")
    with Stack(folder, servers=options.servers) as stack:
        for service in filter(None, options.doubled.split(",")):
            stack.add_replica(service)
        faults = schedule(options.seed, list(stack.processes), options.faults, options.leader_kills)
        rate = options.publishes / (SECONDS_PER_FAULT * max(len(faults), 1))
        history = asyncio.run(
            run(stack, faults, seed=options.seed, publishes=options.publishes, rate=rate, say=say)
        )

    kills = sum(fault.action == "kill" for fault in faults)
    counts = {"kills": kills, "of the leader": options.leader_kills, "pauses": len(faults) - kills}
    for name, figure in (counts | figures(history)).items():
        print(f"{name:32}{figure:>10,}")
    broken = violations(history)
    for rule, cases in broken.items():
        print(f"\nBROKEN, {len(cases):,} times: {rule}", *cases[:10], sep="\n  ")
    if broken:
        sys.exit(1)
    print("\nNothing was lost, and no rule was broken.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()

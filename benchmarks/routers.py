"""CPU time of four routers against one, with 400 subscriptions over 16 types and two embedders.

Runs on the two buses alternate, so both meet the same drift.
"""

from contextlib import asynccontextmanager
from itertools import islice
from statistics import median

import uvloop

from benchmarks.common import hardware, options, pool_texts, print_table
from benchmarks.load import measure, running, subscribed, threshold_for
from sembus import Artifact
from sembus_core.protocol.base import Empty
from sembus_core.protocol.progress import STATUS
from tests.support.stack import eventually

SUBSCRIPTIONS, TYPES, WARM_UP = 400, 16, 320


async def evenly_shared(bus, routers):
    holders = [share.router for share in (await bus._session.call(STATUS["router"], Empty())).shares]
    counts = [holders.count(holder) for holder in set(holders)]
    return None not in holders and len(counts) == routers and max(counts) - min(counts) <= 1


@asynccontextmanager
async def bus_with(routers, texts, deliveries):
    """A function that puts so many artifacts through it."""

    def artifacts(count):
        return [Artifact(type=f"T{n % TYPES}", payload=text) for n, text in enumerate(islice(texts, count))]

    with running(["router", "embedder", "retrieval"]) as stack:
        for service in ["embedder", *["router"] * (routers - 1)]:
            stack.add_replica(service, wait=False)
        stack.wait_ready()
        async with stack.bus("bench") as bus:
            queries = list(islice(texts, SUBSCRIPTIONS))
            threshold = await threshold_for(bus, deliveries * TYPES, queries, list(islice(texts, 500)))
            conditions = [
                {"type": f"T{n % TYPES}", "semantic_match": query, "semantic_threshold": threshold}
                for n, query in enumerate(queries)
            ]
            async with subscribed(bus, conditions) as subscribers:
                await eventually(lambda: evenly_shared(bus, routers), interval=0.5)
                await measure(stack, bus, subscribers, artifacts(WARM_UP))
                yield lambda size: measure(stack, bus, subscribers, artifacts(size))


def router_times(run):
    return sorted(ms for name, ms in run.cpu_ms.items() if name.startswith("router"))


def row_of(runs):
    each = [median(times) for times in zip(*map(router_times, runs), strict=True)]
    others = ((run.cpu_ms["nats"], run.deliveries, run.model_inputs) for run in runs)
    return [len(each), ", ".join(f"{ms:.3f}" for ms in each), *map(median, zip(*others, strict=True))]


async def main():
    parser = options(__doc__)
    parser.add_argument("--artifacts", type=int, default=8000, help="in each run")
    parser.add_argument("--deliveries", type=float, default=2, help="of an artifact")
    parser.set_defaults(repeats=5)
    given = parser.parse_args()
    print(hardware(), flush=True)
    pool, runs = pool_texts(given.data), {1: [], 4: []}
    async with (
        bus_with(1, iter(pool), given.deliveries) as one,
        bus_with(4, iter(pool), given.deliveries) as four,
    ):
        for _ in range(given.repeats):
            runs[1].append(await one(given.artifacts))
            runs[4].append(await four(given.artifacts))
    header = ["Routers", "Each router", "NATS", "Deliveries", "Model inputs"]
    print_table("CPU milliseconds for each artifact", header, [row_of(each) for each in runs.values()])
    shares = sorted(router_times(b)[-1] / router_times(a)[-1] for a, b in zip(*runs.values(), strict=True))
    print(f"\nThe busiest of four, of a lone one: {median(shares):.0%} ({shares[0]:.0%} to {shares[-1]:.0%})")


if __name__ == "__main__":
    uvloop.run(main())

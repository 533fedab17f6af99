"""CPU time of four routers against one, with 400 subscriptions over 16 types and two embedders."""

from itertools import islice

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


async def load(routers, texts, size, deliveries):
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
                return await measure(stack, bus, subscribers, artifacts(size))


async def main():
    parser = options(__doc__)
    parser.add_argument("--artifacts", type=int, default=8000)
    parser.add_argument("--deliveries", type=float, default=2, help="of an artifact")
    given = parser.parse_args()
    print(hardware(), flush=True)
    pool, rows = pool_texts(given.data), []
    for routers in (1, 4):
        run = await load(routers, iter(pool), given.artifacts, given.deliveries)
        each = sorted(ms for name, ms in run.cpu_ms.items() if name.startswith("router"))
        lone = rows[0][2] if rows else each[-1]
        spread = ", ".join(f"{ms:.3f}" for ms in each)
        rows.append(
            [
                routers,
                spread,
                each[-1],
                f"{each[-1] / lone:.0%}",
                run.cpu_ms["nats"],
                run.deliveries,
                run.model_inputs,
            ]
        )
    header = [
        "Routers",
        "Each router",
        "The busiest",
        "Of a lone one's",
        "NATS",
        "Deliveries",
        "Model inputs",
    ]
    print_table("CPU milliseconds for each artifact", header, rows)


if __name__ == "__main__":
    uvloop.run(main())

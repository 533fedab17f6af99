"""The router's cost of many batch or join subscriptions, and of a backlog of large artifacts."""

import asyncio
import time

import psutil
import uvloop

from benchmarks.common import hardware, options, print_table
from benchmarks.load import cpu_seconds
from benchmarks.router_only import routed, router_only
from sembus import Batch, Join

IDLE_SECONDS = 3
KINDS = {
    "plain": {"type": "A"},
    "batch": {"type": "A", "batch": Batch(size=10, wait=3600)},
    "join": {"type": ["A", "B"], "join": Join(by="n", within=3600)},
}


def peak_mb(stack):
    with open(f"/proc/{stack.pid('router')}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) // 1024


async def router_seconds(stack, work):
    def used():
        return sum(thread.user_time + thread.system_time for thread in router.threads())

    router = psutil.Process(stack.pid("router"))
    before = used()
    await work
    return used() - before


async def many(kind, count, repeats):
    """Each subscription has its own `where`, and each artifact matches one."""

    async def one_each():
        await bus.publish_many([{"n": n} for n in range(count)], type="A")
        await routed(bus)
        await asyncio.sleep(0.5)

    with router_only() as stack:
        async with stack.bus("bench") as bus:
            await asyncio.gather(
                *(bus.subscribe(f"s{n}", where={"n": n}, **KINDS[kind]) for n in range(count))
            )
            await asyncio.sleep(6)  # until the lanes have merged
            runs = sorted([await router_seconds(stack, one_each()) for _ in range(repeats)])
            idle = await router_seconds(stack, asyncio.sleep(IDLE_SECONDS)) / IDLE_SECONDS
            return [kind, runs[len(runs) // 2], f"{idle:.1%}", peak_mb(stack)]


async def large(count, size, restart):
    """Ten batch subscriptions. With `restart`, the router is down while the artifacts are published."""
    with router_only() as stack:
        async with stack.bus("bench") as bus:
            batched = [await bus.subscribe(f"s{n}", "A", batch=Batch(size=100)) for n in range(10)]
            if restart:
                stack.stop("router")
            await bus.publish_many([{"n": n, "text": "x" * size} for n in range(count)], type="A")
            started = time.perf_counter()
            stack.start("router")
            await routed(bus)
            row = [
                count,
                size,
                restart,
                time.perf_counter() - started,
                cpu_seconds(stack)["router"],
                peak_mb(stack),
            ]
            [delivery] = await batched[0].fetch(timeout=60)
            assert len(delivery.artifacts) == 100
            return [*row, stack.logs("nats").count("Slow Consumer Detected")]


async def main():
    parser = options(__doc__)
    parser.add_argument("--subscriptions", type=int, default=1000)
    parser.add_argument("--only", choices=["many", "large"])
    given = parser.parse_args()
    print(hardware(), flush=True)
    if given.only != "large":
        print_table(
            f"{given.subscriptions:,} subscriptions, and an artifact for each",
            ["Kind", "Router's CPU, s", "Idle, of a core", "Peak MB"],
            [await many(kind, given.subscriptions, given.repeats) for kind in KINDS],
        )
    if given.only != "many":
        print_table(
            "From the last publish until a backlog is routed to ten batch subscriptions",
            [
                "Artifacts",
                "Bytes each",
                "Restart",
                "Seconds",
                "Router's CPU, s",
                "Peak MB",
                "Dropped by the server",
            ],
            [await large(1000, 100_000, restart=True), await large(500, 1_000_000, restart=False)],
        )


if __name__ == "__main__":
    uvloop.run(main())

"""What open joins and pending timers cost other routing. Runs alternate with a bus that has none."""

import asyncio
import time
from statistics import median

import uvloop

from benchmarks.common import hardware, options, print_table
from benchmarks.load import measure, subscribed
from benchmarks.router_only import fill, routed, router_only
from benchmarks.searching import resident_mb
from sembus import Artifact, Join

DAY, RUN = 86400, 5000


async def restart(stack, bus, joined, key):
    """Seconds from a kill until the oldest open join is completed."""
    stack.kill("router")
    started = time.perf_counter()
    stack.start("router", wait=False)
    await bus.publish({"key": key}, type="Right")
    [delivery] = await joined.fetch(timeout=300)
    seconds = time.perf_counter() - started
    assert [artifact.payload["key"] for artifact in delivery.artifacts] == [key, key]
    await delivery.ack()
    await asyncio.to_thread(stack.wait_ready)
    await routed(bus)
    return seconds


async def main():
    parser = options(__doc__)
    parser.add_argument("--waiting", type=int, nargs="+", default=[10_000, 100_000], help="of each kind")
    parser.set_defaults(repeats=5)
    given = parser.parse_args()
    print(hardware(), flush=True)
    payloads, rows, filled = [f"message {n}" for n in range(RUN)], [], 0
    with router_only() as empty, router_only() as full:
        async with (
            empty.bus("bench") as calm,
            full.bus("bench") as busy,
            subscribed(calm, [{}]) as calm_subscribers,
            subscribed(busy, [{}]) as busy_subscribers,
        ):
            sides = [(empty, calm, calm_subscribers), (full, busy, busy_subscribers)]
            joined = await busy.subscribe("joined", ["Left", "Right"], join=Join(by="key", within=DAY))
            await busy.subscribe("reminders", "Reminder")
            for step, size in enumerate(sorted(given.waiting)):
                await fill(busy, (Artifact(type="Left", payload={"key": n}) for n in range(filled, size)))
                await fill(
                    busy, (Artifact(type="Reminder", payload="due", delay=DAY) for _ in range(filled, size))
                )
                filled, ratios, costs = size, [], []
                for number in range(given.repeats):
                    order = -1 if number % 2 else 1
                    without, with_them = [await measure(*each, payloads, RUN) for each in sides[::order]][
                        ::order
                    ]
                    ratios.append(with_them.rate / without.rate)
                    costs.append(with_them.cpu_ms["router"] / without.cpu_ms["router"])
                memory = [resident_mb(stack, "router") for stack in (full, empty)]
                rows.append(
                    [size, median(ratios), median(costs), *memory, await restart(full, busy, joined, step)]
                )
    header = [
        "Open joins, and timers",
        "Rate, of that with none",
        "Router's CPU",
        "Router, MB",
        "With none",
        "Restart, s",
    ]
    print_table("Plain routing beside them", header, rows)


if __name__ == "__main__":
    uvloop.run(main())

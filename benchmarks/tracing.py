"""`trace` and `get` on a large bus against a small one. Calls alternate between the two."""

import random
import time

import uvloop

from benchmarks.common import hardware, options, print_table
from benchmarks.load import percentiles_ms, seconds_of, stored_bytes
from benchmarks.router_only import fill, router_only
from benchmarks.searching import resident_mb
from sembus import Artifact

SMALL, CALLS = 10_000, 300


async def prepare(bus, size):
    """Each artifact has one delivery, and the oldest 10,000 are acknowledged."""
    subscription = await bus.subscribe("all", "Message")
    await fill(bus, (Artifact(type="Message", id=str(n), payload=f"message {n}") for n in range(size)))
    for _ in range(SMALL // 1000):
        for delivery in await subscription.fetch(1000):
            await delivery.ack()


async def main():
    parser = options(__doc__)
    parser.add_argument("--artifacts", type=int, default=1_000_000)
    large = parser.parse_args().artifacts
    print(hardware(), flush=True)
    rng, rows = random.Random(1), []
    with router_only() as first, router_only() as second:
        async with first.bus("bench") as few, second.bus("bench") as many:
            buses = {SMALL: few, large: many}
            await prepare(few, SMALL)
            started = time.perf_counter()
            await prepare(many, large)
            print(f"filled in {time.perf_counter() - started:.0f} s", flush=True)
            seconds = {(size, call): [] for size in buses for call in ("trace", "get")}
            for _ in range(CALLS):
                for (size, call), taken in seconds.items():
                    taken.append(await seconds_of(getattr(buses[size], call)(str(rng.randrange(size)))))
            for (size, bus), stack in zip(buses.items(), (first, second), strict=True):
                [delivery] = (await bus.trace("0")).deliveries
                assert delivery.state == "acked", delivery
                times = [
                    ms for call in ("trace", "get") for ms in percentiles_ms(seconds[size, call], 50, 95)
                ]
                stored = ", ".join(
                    f"{name} {n / size:.0f}" for name, n in stored_bytes(stack).items() if n > size
                )
                rows.append([size, *times, resident_mb(stack, "router"), stored])
    header = ["Artifacts", "trace, median", "p95", "get, median", "p95", "Router, MB", "Bytes for each"]
    print_table("Milliseconds, for an artifact picked at random", header, rows)


if __name__ == "__main__":
    uvloop.run(main())

"""`get`, `list`, `count` and `forget` on a small and a large synthetic log, with a router alone."""

import asyncio
import random
import resource
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import uvloop

from benchmarks.common import hardware, options, print_table
from benchmarks.searching import resident_mb
from sembus_core.nats import Outgoing
from tests.support.messages import files_holding
from tests.support.stack import Stack

CHUNK, GETS, LISTED = 10_000, 500, 200_000
BODY = b'{"text": "Order %d was charged twice, please refund one of the payments", "n": %d}'


async def fill(bus, start, end):
    """As a bare client, which spares the benchmark the time of building models."""
    connection = bus._session.connection
    log, subject = connection.streams.log, connection.subjects.publish(bus.agent, "Ticket")
    for first in range(start, end, CHUNK):
        numbers = range(first, min(first + CHUNK, end))
        await connection.store_many(
            [Outgoing(log, subject, BODY % (n, n), {"Sembus-Id": f"T-{n}"}) for n in numbers]
        )
        await bus.get(f"T-{numbers[-1]}")


async def seconds(call):
    started = time.perf_counter()
    await call
    return time.perf_counter() - started


async def listing_rate(bus):
    started, count = time.perf_counter(), 0
    async for _ in bus.list("Ticket"):
        if (count := count + 1) == LISTED:
            break
    return count / (time.perf_counter() - started)


async def erasure(stack, bus, number):
    marker = f"Order {number} was"
    assert files_holding(stack.data_dir, marker)
    await bus.forget(f"T-{number}")
    while await asyncio.to_thread(files_holding, stack.data_dir, marker):
        await asyncio.sleep(0.5)


async def main():
    parser = options(__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 1_000_000])
    given = parser.parse_args()
    print(hardware(), flush=True)
    chance, rows, stored = random.Random(0), [], 0
    with TemporaryDirectory() as folder, Stack(folder, ["router"], {"SEMBUS_EMBEDDER": "none"}) as stack:
        async with stack.bus("bench") as bus:
            for size in sorted(given.sizes):
                await fill(bus, stored, stored := size)
                gets = [await seconds(bus.get(f"T-{chance.randrange(size // 2) * 2}")) for _ in range(GETS)]
                rate = statistics.median([await listing_rate(bus) for _ in range(given.repeats)])
                index = sum(path.stat().st_size for path in Path(folder).rglob("ledger.sqlite"))
                rows.append(
                    [
                        size,
                        statistics.median(gets) * 1000,
                        round(rate),
                        await seconds(bus.count("Ticket")) * 1000,
                        await seconds(erasure(stack, bus, size // 2 | 1)),
                        round(index / size),
                        resident_mb(stack, "router"),
                        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
                    ]
                )
                print(rows[-1], flush=True)
    header = ["Artifacts", "get, ms", "list, a second", "count, ms", "forget to off the disk, s"]
    print_table("Reading back", [*header, "Index, bytes each", "Router, MB", "Client, MB"], rows)


if __name__ == "__main__":
    uvloop.run(main())

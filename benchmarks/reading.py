"""`get`, `list`, `count` and `forget` on synthetic logs of several sizes, with no embedder."""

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
from sembus import Artifact
from sembus_core.nats import Outgoing
from tests.support.messages import files_holding
from tests.support.stack import Stack

CHUNK = 10_000
GETS = 500
LISTED = 200_000
SELECTIONS = 30  # times that each selective call is made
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
        count += 1
        if count == LISTED:
            break
    return count / (time.perf_counter() - started)


async def selective(stack, bus, size):
    """Median milliseconds of `count` and of `list`, with filters that one artifact passes."""
    agent = f"helper-{size}"
    async with stack.bus(agent) as helper:
        cause = await bus.get(f"T-{size // 2}")
        await helper.publish_many([Artifact(type="Answer", payload={}, caused_by=cause, thread=agent)])
    await bus.settle(timeout=3600)
    filters = [{"@caused_by": cause.id}, {"@id": cause.id}, {"@producer": agent}, {"@thread": agent}]

    async def listed(where):
        return [artifact async for artifact in bus.list(where=where)]

    rows = []
    for where in [*filters, {"n": size // 2}]:
        assert await bus.count(where=where) == len(await listed(where)) == 1
        counts = [await seconds(bus.count(where=where)) for _ in range(SELECTIONS)]
        lists = [await seconds(listed(where)) for _ in range(SELECTIONS)]
        rows.append([size, *where, statistics.median(counts) * 1000, statistics.median(lists) * 1000])
    return rows


async def erasure(stack, bus, number):
    marker = f"Order {number} was"
    assert files_holding(stack.data_dir, marker)
    await bus.forget(f"T-{number}")
    while await asyncio.to_thread(files_holding, stack.data_dir, marker):
        await asyncio.sleep(0.5)


async def main():
    parser = options(__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    given = parser.parse_args()
    print(hardware(), flush=True)
    chance, rows, selections, stored = random.Random(0), [], [], 0
    services = ["router", "retrieval"]
    with TemporaryDirectory() as folder, Stack(folder, services, {"SEMBUS_EMBEDDER": "none"}) as stack:
        async with stack.bus("bench") as bus:
            for size in sorted(given.sizes):
                await fill(bus, stored, size)
                stored = size
                selections += await selective(stack, bus, size)
                gets = [await seconds(bus.get(f"T-{chance.randrange(size // 2) * 2}")) for _ in range(GETS)]
                rate = statistics.median([await listing_rate(bus) for _ in range(given.repeats)])
                index = sum(path.stat().st_size for path in Path(folder).rglob("router/ledger.sqlite"))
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
    print_table("One artifact by a filter, ms", ["Artifacts", "Filter", "count", "list"], selections)


if __name__ == "__main__":
    uvloop.run(main())

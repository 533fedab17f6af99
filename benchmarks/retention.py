"""Disk and memory under a steady load with a retention rule, over ten times its `max_age`."""

import asyncio
import itertools
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import uvloop

from benchmarks.common import hardware, options, pool_texts, print_table
from benchmarks.searching import resident_mb
from tests.support.stack import Stack

AGES, TICK = 10, 0.1
WATCHED = ("nats", "router", "retrieval")
FOLDERS = ("*~log", "*~deliveries~*", "*~history*", "router", "retrieval")


def disk_mb(folder, pattern):
    size = 0
    for path in (path for top in Path(folder).rglob(pattern) for path in top.rglob("*")):
        with suppress(FileNotFoundError):
            size += path.stat().st_size
    return size / 1e6


async def acknowledge(subscription):
    async for delivery in subscription:
        await delivery.ack()


async def main():
    parser = options(__doc__)
    parser.add_argument("--max-age", type=float, default=60, help="seconds")
    parser.add_argument("--rate", type=float, default=200, help="artifacts a second")
    parser.add_argument("--embedder", default="auto", choices=["auto", "none"])
    given = parser.parse_args()
    print(hardware(), flush=True)
    texts, rows, sent = itertools.cycle(pool_texts(given.data)), [], 0
    env = {"SEMBUS_EMBEDDER": given.embedder, "SEMBUS_HISTORY_MAX_AGE": given.max_age}
    with TemporaryDirectory() as folder, Stack(folder, ["router", "retrieval", "embedder"], env) as stack:
        async with stack.bus("bench") as bus:
            await bus.retain("Log", max_age=given.max_age)
            reading = asyncio.create_task(acknowledge(await bus.subscribe("all", "Log", self_trigger=True)))
            started = time.monotonic()
            for age in range(1, AGES + 1):
                while (elapsed := time.monotonic() - started) < given.max_age * age:
                    due = itertools.islice(texts, int(elapsed * given.rate) - sent)
                    payloads = [{"text": text, "samples": [*range(250)]} for text in due]  # about 1 kB
                    sent += len(await bus.publish_many(payloads, type="Log"))
                    await asyncio.sleep(TICK)
                disk = [disk_mb(folder, pattern) for pattern in FOLDERS]
                rows.append(
                    [
                        age,
                        sent,
                        await bus.count("Log"),
                        *disk,
                        *(resident_mb(stack, name) for name in WATCHED),
                    ]
                )
                print(rows[-1], flush=True)
            reading.cancel()
    disks = [f"{name}, MB on disk" for name in ("Log", "Deliveries", "History", "Router", "Retrieval")]
    header = ["Times max_age", "Published", "Kept", *disks, *(f"{name}, MB in memory" for name in WATCHED)]
    print_table(f"{given.rate:g} artifacts a second, kept for {given.max_age:g} s", header, rows)


if __name__ == "__main__":
    uvloop.run(main())

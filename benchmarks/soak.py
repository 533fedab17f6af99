"""A steady load at 70% of the top rate: does lag or memory grow?"""

import asyncio
import itertools
import time

import uvloop

from benchmarks.common import hardware, options, pool_texts, print_table
from benchmarks.encoding import open_model
from benchmarks.load import measure, median_run, running, subscribed
from benchmarks.routing import plan
from benchmarks.searching import resident_mb

SHARE, TICK, SAMPLES = 0.7, 0.1, 10
WATCHED = ("nats", "router", "embedder", "retrieval")


async def main():
    parser = options(__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    given = parser.parse_args()
    print(hardware(), flush=True)
    pool = pool_texts(given.data)
    load = (await plan(await open_model(), iter(pool), 6000, given.repeats))[0]
    # A text comes again only long after every cache has dropped it.
    texts, rows = itertools.cycle(pool[::-1]), []
    with running() as stack:
        async with stack.bus("bench") as bus, subscribed(bus, load.matches) as subscribers:
            runs = [await measure(stack, bus, subscribers, each) for each in [load.warm_up, *load.runs]]
            rate = SHARE * median_run(runs[1:]).rate
            started, sent, lags = time.monotonic(), 0, []

            async def watch():
                while True:
                    asked = time.monotonic()
                    await bus.settle(timeout=3600)
                    lags.append(time.monotonic() - asked)
                    await asyncio.sleep(5)

            watching = asyncio.create_task(watch())
            for sample in range(1, SAMPLES + 1):
                while (elapsed := time.monotonic() - started) < given.minutes * 60 * sample / SAMPLES:
                    due = list(itertools.islice(texts, int(elapsed * rate) - sent))
                    sent += len(await bus.publish_many(due, type="Message"))
                    await asyncio.sleep(TICK)
                lags.sort()
                lag = [lags[len(lags) // 2], lags[-1]] if lags else ["", ""]
                rows.append([elapsed / 60, sent, *lag, *(resident_mb(stack, name) for name in WATCHED)])
                print(rows[-1], flush=True)
                lags.clear()
            watching.cancel()
    header = ["Minute", "Published", "Lag, median s", "Longest", *(f"{name}, MB" for name in WATCHED)]
    print_table(f"{rate:,.0f} artifacts a second; lag is the time that `settle` takes", header, rows)


if __name__ == "__main__":
    uvloop.run(main())

"""How much one agent's heavy work delays another, who sends five short messages a second."""

import asyncio
import itertools
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import uvloop

from benchmarks import heavy_agent
from benchmarks.common import hardware, options, pool_texts, print_table
from benchmarks.load import percentiles_ms, running, seconds_of
from tests.support.stack import eventually

COLUMNS = ["Plain", "Query", "Examples", "Search", "Findable by meaning"]
INTERVAL, CALM_SECONDS, LEAST_SECONDS = 0.2, 8, 2


class LightAgent:
    """Times each message to three subscriptions and to the vector index, and a search beside it."""

    def __init__(self, bus, searcher, texts):
        self._bus, self._searcher, self._texts = bus, searcher, texts
        self._numbers = itertools.count()
        self._sent = {}
        self._seconds = {column: {} for column in COLUMNS}

    async def declare(self):
        examples = list(itertools.islice(self._texts, 10))
        conditions = {
            "Plain": {},
            "Query": {"semantic_match": "a booking", "semantic_threshold": 0},
            "Examples": {"examples": examples, "semantic_threshold": 0},
        }
        loops = [
            self._receive(await self._bus.subscribe(name, "Light", **c)) for name, c in conditions.items()
        ]
        return [*loops, self._find()]

    async def during(self, work):
        """The number of messages sent while `work` ran, and their p95 in each column."""
        numbers, started = [], time.perf_counter()
        async with asyncio.TaskGroup() as tasks:
            while not work.done() or time.perf_counter() - started < LEAST_SECONDS:
                numbers.append(next(self._numbers))
                tasks.create_task(self._send(numbers[-1]))
                await asyncio.sleep(INTERVAL / 2)
                tasks.create_task(self._search(numbers[-1]))
                await asyncio.sleep(INTERVAL / 2)
        await eventually(lambda: all(column.keys() >= set(numbers) for column in self._seconds.values()), 300)
        return len(numbers), [
            percentiles_ms([column[n] for n in numbers], 95)[0] for column in self._seconds.values()
        ]

    def _arrived(self, column, artifact):
        number = artifact.payload["number"]
        self._seconds[column].setdefault(number, time.perf_counter() - self._sent[number])

    async def _send(self, number):
        self._sent[number] = time.perf_counter()
        await self._bus.publish({"text": next(self._texts), "number": number}, type="Light")

    async def _search(self, number):
        # A client of its own, which has no writes to wait for.
        self._seconds["Search"][number] = await seconds_of(
            self._searcher.search(next(self._texts), type="Light")
        )

    async def _receive(self, subscription):
        async for delivery in subscription:
            self._arrived(subscription.name, delivery.artifact)
            await delivery.ack()

    async def _find(self):
        column = COLUMNS[-1]
        while True:
            if missing := sorted(self._sent.keys() - self._seconds[column].keys())[:100]:
                where = {"number": {"$in": missing}}
                found = await self._searcher.search(
                    "any", "semantic", 100, type="Light", where=where, min_similarity=0
                )
                for hit in found.hits:
                    if hit.semantic_rank is not None:
                        self._arrived(column, hit.artifact)
            await asyncio.sleep(0.01)


async def row_for(name, light, process, url, data):
    """The light agent's figures during one job of the heavy one, which has a process of its own."""
    await asyncio.wrap_future(process.submit(heavy_agent.prepare, url, data, name))
    work = asyncio.wrap_future(process.submit(heavy_agent.work))
    return [*await light.during(work), await work]


async def main():
    parser = options(__doc__)
    parser.add_argument("--rows", nargs="+", choices=heavy_agent.JOBS, default=list(heavy_agent.JOBS))
    given = parser.parse_args()
    print(hardware(), flush=True)
    with running() as stack, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        async with stack.bus("light") as bus, stack.bus("light") as searcher, asyncio.TaskGroup() as tasks:
            # A text that is unlike every example may score below even a threshold of 0.
            texts = (f"A booking: {text}" for text in reversed(pool_texts(given.data)))
            light = LightAgent(bus, searcher, texts)
            loops = [tasks.create_task(loop) for loop in await light.declare()]
            await light.during(asyncio.create_task(asyncio.sleep(0)))
            count, calm = await light.during(asyncio.create_task(asyncio.sleep(CALM_SECONDS)))
            rows = [["Calm, ms", *calm, count, "", ""]]
            for name in given.rows:
                count, loaded, own = await row_for(name, light, process, stack.url, given.data)
                times = [mine / its for mine, its in zip(loaded, calm, strict=True)]
                rows.append([heavy_agent.JOBS[name].title, *times, count, *own])
            for loop in loops:
                loop.cancel()
    header = ["The other agent", *COLUMNS, "Messages", "Its result, s", "Also indexed, s"]
    print_table("p95, as a multiple of that on a calm bus", header, rows)


if __name__ == "__main__":
    uvloop.run(main())

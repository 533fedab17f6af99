"""The router's CPU time for changing one subscription among many, and for a distinct `where` on each."""

import asyncio
from itertools import islice

import uvloop

from benchmarks.common import hardware, options, pool_texts, print_table
from benchmarks.load import cpu_seconds, measure, running, subscribed, threshold_for

SIZES, UPDATES, ARTIFACTS = (100, 1000), 40, 1500
DEFERRED_SECONDS = 7  # a router merges its lanes and plans them anew once the changes are over


class Updating:
    def __init__(self, stack, bus, texts):
        self._stack, self._bus = stack, bus
        self._queries = list(islice(texts, max(SIZES)))
        self._texts = list(islice(texts, ARTIFACTS))

    async def figures(self):
        """Milliseconds for an update at each size, then for an artifact without and with distinct filters."""
        bus = self._bus
        threshold = await threshold_for(bus, 1, self._queries, self._texts)
        conditions = [{"semantic_match": query, "semantic_threshold": threshold} for query in self._queries]
        distinct = [each | {"where": {"desk": {"$ne": n}}} for n, each in enumerate(conditions)]
        updates = [await self._update(conditions[:size]) for size in SIZES]
        runs = [await self._route(each) for each in (conditions, distinct)]
        assert runs[0].deliveries == runs[1].deliveries
        return [*updates, *(run.cpu_ms["router"] for run in runs)]

    async def _update(self, conditions):
        """Each is followed by an artifact, which needs the new plan. Its own cost is taken off."""
        bus, spent = self._bus, []
        await asyncio.gather(
            *(bus.subscribe(f"s{n}", "Message", **each) for n, each in enumerate(conditions))
        )
        for count, updating in [(3, True), (UPDATES, False), (UPDATES, True)]:
            before = cpu_seconds(self._stack)["router"]
            for n in range(count):
                if updating:
                    await bus.subscribe(
                        f"s{n}", "Message", **conditions[n] | {"semantic_threshold": 1 - count / 1000}
                    )
                await bus.publish("zzz", type="Message")
                await bus.settle(timeout=120)
            await asyncio.sleep(DEFERRED_SECONDS)
            spent.append(cpu_seconds(self._stack)["router"] - before)
        return (spent[2] - spent[1]) * 1000 / UPDATES

    async def _route(self, conditions):
        payloads = [{"text": text, "desk": -1} for text in self._texts]
        async with subscribed(self._bus, conditions) as subscribers:
            await measure(self._stack, self._bus, subscribers, payloads[:50])
            return await measure(self._stack, self._bus, subscribers, payloads)


async def main():
    given = options(__doc__).parse_args()
    print(hardware(), flush=True)
    with running(["router", "embedder", "retrieval"]) as stack:
        async with stack.bus("bench") as bus:
            *updates, plain, distinct = await Updating(stack, bus, iter(pool_texts(given.data))).figures()
    header = [
        *(f"An update among {size:,}" for size in SIZES),
        "An artifact",
        "With distinct filters",
        "Times",
    ]
    print_table("The router's CPU milliseconds", header, [[*updates, plain, distinct, distinct / plain]])


if __name__ == "__main__":
    uvloop.run(main())

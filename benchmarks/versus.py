"""Routing speed side by side with another commit. Short runs alternate, so both meet the same drift."""

import json
import sys
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import asdict
from itertools import islice
from statistics import median

import uvloop

from benchmarks.common import hardware, options, pool_texts, print_table
from benchmarks.load import SHAPES, measure, running, stored_bytes, subscribed, threshold_for
from benchmarks.revisions import RELEASE, WORKING_TREE, serve, side

WARM_UP = 300


class Routing:
    """One side's bus."""

    def __init__(self, stack, bus, exits):
        self._stack, self._bus, self._exits = stack, bus, exits

    async def threshold(self, deliveries, queries, texts):
        return await threshold_for(self._bus, deliveries, queries, texts)

    async def subscribe(self, conditions):
        await self._exits.aclose()
        for each in await self._bus.subscriptions():
            await self._bus.unsubscribe(each.name)
        self._subscribers = await self._exits.enter_async_context(subscribed(self._bus, conditions))

    async def run(self, texts):
        before = stored_bytes(self._stack)
        run = await measure(self._stack, self._bus, self._subscribers, texts)
        stored = {name: size / len(texts) for name, size in (stored_bytes(self._stack) - before).items()}
        return asdict(run) | {"stored": stored}


async def one_side(env):
    with running(**env) as stack:
        async with stack.bus("bench") as bus, AsyncExitStack() as exits:
            await serve(Routing(stack, bus, exits))


def alternate(sides, batches):
    """Each batch through both sides, which take turns at going first."""
    runs = {name: [] for name in sides}
    for number, texts in enumerate(batches):
        for name in list(sides)[:: -1 if number % 2 else 1]:
            runs[name].append(sides[name].run(texts))
    return runs


def medians(runs, key):
    return Counter({name: median(run[key].get(name, 0) for run in runs) for name in runs[0][key]})


def outside_model(run):
    return sum(ms for name, ms in run["cpu_ms"].items() if name != "embedder")


def report(results):
    rates, cpu, stored = [], {}, {}
    for shape, runs in results.items():
        theirs, ours = runs.values()
        ratios = sorted(new["rate"] / old["rate"] for old, new in zip(theirs, ours, strict=True))
        outside = median(
            outside_model(new) / outside_model(old) for old, new in zip(theirs, ours, strict=True)
        )
        rates.append(
            [
                " / ".join(f"{median(run['deliveries'] for run in each):.2f}" for each in (theirs, ours)),
                *(median(run["rate"] for run in each) for each in (theirs, ours)),
                f"{median(ratios):.3f} ({ratios[0]:.2f} to {ratios[-1]:.2f})",
                outside,
                " / ".join(f"{median(run['model_inputs'] for run in each):.2f}" for each in (theirs, ours)),
            ]
        )
        for name, each in runs.items():
            cpu[shape, name], stored[shape, name] = medians(each, "cpu_ms"), medians(each, "stored")
    header = [
        "Deliveries each",
        *runs,
        "Ratio, median of the pairs (range)",
        "CPU outside the model",
        "Model inputs",
    ]
    print_table("Artifacts a second, acknowledged and indexed", header, rates)
    for title, table in {"CPU milliseconds": cpu, "Bytes in the streams": stored}.items():
        columns = list(dict.fromkeys(name for row in table.values() for name in row))
        rows = [[*key, *(row[name] for name in columns), row.total()] for key, row in table.items()]
        print_table(f"{title} for each artifact", ["Deliveries", "", *columns, "In all"], rows)


def main():
    parser = options(__doc__)
    parser.add_argument("--revision", default=RELEASE, help=f"a commit, or {WORKING_TREE} for this tree")
    parser.add_argument("--setting", nargs="*", default=[], metavar="NAME=VALUE", help="of that side only")
    parser.add_argument("--artifacts", type=int, default=1200, help="in each run")
    parser.add_argument("--deliveries", type=int, nargs="+", default=[1, 8, 3], help="which rows to run")
    parser.set_defaults(repeats=5)
    given = parser.parse_args()
    print(hardware(), flush=True)
    texts = iter(pool_texts(given.data))
    queries, results = list(islice(texts, 1000)), {}
    settings = json.dumps(dict(each.split("=", 1) for each in given.setting))
    with (
        side(given.revision, "benchmarks.versus", "side", settings) as theirs,
        side(WORKING_TREE, "benchmarks.versus", "side", "{}") as ours,
    ):
        sides = {" ".join([given.revision, *given.setting]): theirs, "now": ours}
        sample = list(islice(texts, 1000))
        for count, shape in (each for each in SHAPES if each[1] in given.deliveries):
            threshold = theirs.threshold(shape, queries[:count], sample)
            for each in sides.values():
                each.subscribe(
                    [{"semantic_match": q, "semantic_threshold": threshold} for q in queries[:count]]
                )
            alternate(sides, [list(islice(texts, WARM_UP))])
            results[shape] = alternate(
                sides, [list(islice(texts, given.artifacts)) for _ in range(given.repeats)]
            )
    report(results)


if __name__ == "__main__":
    uvloop.run(one_side(json.loads(sys.argv[2]))) if sys.argv[1:2] == ["side"] else main()

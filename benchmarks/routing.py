"""Routing by meaning, end to end, against Flock and semantic-router on the same texts and thresholds."""

import asyncio
import time
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median

import numpy as np
import uvloop

from benchmarks.chart import bar_chart
from benchmarks.common import hardware, options, pool_texts, print_table
from benchmarks.encoding import encode, open_model
from benchmarks.load import SHAPES, measure, median_run, running, subscribed
from benchmarks.peers import run_peer

PEERS = {"Flock": "routing_flock", "semantic-router": "routing_semantic_router"}
WARM_UP = 300


@dataclass
class Load:
    name: str
    queries: list[str]
    threshold: float
    warm_up: list[str]
    runs: list[list[str]]

    @property
    def matches(self):
        return [{"semantic_match": query, "semantic_threshold": self.threshold} for query in self.queries]

    def for_peer(self, texts):
        return {"queries": self.queries, "threshold": self.threshold, "texts": texts}


async def plan(engine, texts, size, repeats):
    """No text is used twice, as a query or as a message, so no cache can help."""
    queries = list(islice(texts, max(count for count, _ in SHAPES)))
    scores = await encode(engine, list(islice(texts, 1000))) @ (await encode(engine, queries)).T
    return [
        Load(
            f"{count:,} subscriptions, about {deliveries} deliver{'y' if deliveries == 1 else 'ies'} each",
            queries[:count],
            round(float(np.quantile(scores[:, :count], 1 - deliveries / count)), 3),
            list(islice(texts, WARM_UP)),
            [list(islice(texts, size)) for _ in range(repeats)],
        )
        for count, deliveries in SHAPES
    ]


async def throughput(load):
    with running() as stack:
        async with stack.bus("bench") as bus, subscribed(bus, load.matches) as subscribers:
            runs = [await measure(stack, bus, subscribers, texts) for texts in [load.warm_up, *load.runs]]
    return runs[1:]


async def latencies(load, texts):
    """Seconds from calling `publish` to the first handler, one artifact at a time."""
    handled = {}

    async def handler(artifact):
        handled.setdefault(artifact.id, time.perf_counter())

    with running() as stack:
        async with stack.bus("bench") as bus:
            for number, conditions in enumerate(load.matches):
                bus.consumes("Message", name=f"s{number}", **conditions)(handler)
            serving = asyncio.create_task(bus.run())
            await bus.publish_many(load.warm_up, type="Message")
            await bus.settle(timeout=120)
            await asyncio.sleep(1)
            published = {}
            for number, text in enumerate(texts):
                await asyncio.sleep(0.03)
                published[str(number)] = time.perf_counter()
                await bus.publish(text, type="Message", id=str(number))
            await bus.settle()
            await asyncio.sleep(0.2)
            serving.cancel()
    return [handled[id] - moment for id, moment in published.items() if id in handled]


async def engine_rate(engine, texts):
    started = time.perf_counter()
    await encode(engine, texts)
    return len(texts) / (time.perf_counter() - started)


def peer_results(loads, size, idle):
    """For each peer the median run of each load, and Flock's latencies."""
    runs = [load.for_peer(texts[:size]) for load in loads for texts in load.runs]
    results = {}
    for name, module in PEERS.items():
        answer = run_peer(module, runs=runs, **({"idle": idle} if name == "Flock" else {}))
        each = iter(answer["runs"])
        by_load = [sorted(islice(each, len(load.runs)), key=lambda run: run["rate"]) for load in loads]
        results[name] = {**answer, "medians": [rates[len(rates) // 2] for rates in by_load]}
    return results


def report(loads, runs, peers, bare, waits):
    rows = []
    for number, (load, its_runs) in enumerate(zip(loads, runs, strict=True)):
        run, rates = median_run(its_runs), [each.rate for each in its_runs]
        theirs = [peer["medians"][number] for peer in peers.values()]
        rows.append(
            [
                load.name,
                f"{run.rate:,.0f} ({min(rates):,.0f} to {max(rates):,.0f})",
                *(peer["rate"] for peer in theirs),
                run.rate / max(peer["rate"] for peer in theirs),
                " / ".join(f"{value:.2f}" for value in [run.deliveries, *(p["deliveries"] for p in theirs)]),
            ]
        )
    header = ["Load", "sembus (range)", *peers, "Times the faster peer", "Deliveries each"]
    print_table("Artifacts a second, acknowledged and indexed", header, rows)

    medians = [median_run(its_runs) for its_runs in runs]
    print_table(
        "CPU milliseconds for each artifact",
        ["Load", *medians[0].cpu_ms, "Model inputs"],
        [
            [load.name, *run.cpu_ms.values(), run.model_inputs]
            for load, run in zip(loads, medians, strict=True)
        ],
    )
    print_table(
        "Share of the bare engine's rate",
        ["Engine on all cores, texts/s", "Whole bus, first load", "Share"],
        [[bare, medians[0].rate, f"{medians[0].rate / bare:.0%}"]],
    )
    print_table(
        "Publish to handler on an idle bus, 100 subscriptions, ms",
        ["", "Median", "p99", "Artifacts that matched"],
        [
            [name, *map(float, np.percentile(seconds, [50, 99]) * 1000), len(seconds)]
            for name, seconds in {"sembus": waits, "Flock": peers["Flock"]["latencies"]}.items()
        ],
    )


async def main():
    parser = options(__doc__)
    parser.add_argument("--artifacts", type=int, default=6000, help="in each run of sembus")
    parser.add_argument("--peer-artifacts", type=int, default=250, help="in each run of a peer")
    parser.add_argument("--chart", type=Path, help="write the chart to this SVG file")
    given = parser.parse_args()
    pool = pool_texts(given.data)
    if given.artifacts * given.repeats * len(SHAPES) > len(pool) - 4000:
        parser.error("there are not that many distinct texts; lower --artifacts or --repeats")
    print(hardware(), flush=True)

    texts = iter(pool)
    engine = await open_model()
    loads = await plan(engine, texts, given.artifacts, given.repeats)
    singles = list(islice(texts, 600))
    bare = median([await engine_rate(engine, run) for run in loads[0].runs])
    runs = [await throughput(load) for load in loads]
    waits = await latencies(loads[0], singles)
    peers = peer_results(loads, given.peer_artifacts, loads[0].for_peer(singles))
    report(loads, runs, peers, bare, waits)
    if given.chart:
        groups = {
            load.name: {"sembus": median_run(runs[number]).rate}
            | {name: peer["medians"][number]["rate"] for name, peer in peers.items()}
            for number, load in enumerate(loads)
        }
        given.chart.write_text(bar_chart("Artifacts routed by meaning, per second", groups))


if __name__ == "__main__":
    uvloop.run(main())

"""Votes and the cortex: speed as history grows, `who_knows`, and attention against the weighted mean."""

import asyncio
import json
import random
import time
from contextlib import AsyncExitStack
from statistics import fmean, median

import numpy as np
import uvloop

from benchmarks.common import hardware, options, pool_texts, print_table, read_jsonl
from benchmarks.encoding import encode, open_model
from benchmarks.load import running
from sembus.cortex import CortexSettings, LocalCortex

VOTERS = 10


def by_domain(data, split):
    domains = json.loads((data / "clinc150" / "domains.json").read_text())
    rows = read_jsonl(data / "clinc150" / f"{split}.jsonl")
    return {
        name: [row["text"] for row in rows if row["label"] in intents] for name, intents in domains.items()
    }


async def median_ms(calls):
    seconds = []
    for call in calls:
        started = time.perf_counter()
        await call()
        seconds.append(time.perf_counter() - started)
    return median(seconds) * 1000


async def votes(stack, given):
    async with AsyncExitStack() as exits:
        buses = [await exits.enter_async_context(stack.bus(f"voter{n}")) for n in range(VOTERS)]
        chair = buses[0].consensus
        for bus in buses:
            await chair.register(bus.agent)

        async def ballots(count):
            """Unanimous, so that every vote counts and the last one publishes a decision."""
            made = await asyncio.gather(*(chair.propose("motion", level="unanimous") for _ in range(count)))
            return [lambda b=bus, p=each: b.consensus.vote(p.id, True) for each in made for bus in buses]

        async def rate(count):
            calls = await ballots(count)
            started = time.perf_counter()
            assert all(await asyncio.gather(*(call() for call in calls)))
            return len(calls) / (time.perf_counter() - started)

        rows = []
        for proposals in (200, 1800):
            await rate(proposals)
            await buses[0].settle(timeout=300)
            history = len(await chair.list()) * VOTERS
            one = await median_ms(await ballots(10))
            rows.append([history, median([await rate(50) for _ in range(given.repeats)]), one])
    print_table("Consensus", ["Votes in the history", "Votes a second", "One vote, ms"], rows)


async def cortex(stack, given):
    inputs, tests = by_domain(given.data, "train_10"), by_domain(given.data, "test")
    async with AsyncExitStack() as exits:
        buses = {name: await exits.enter_async_context(stack.bus(name)) for name in inputs}
        for name, bus in buses.items():
            await bus.cortex.register(name)
            await bus.publish_many(inputs[name], type="Work")
        await bus.settle(timeout=300)
        right = [
            (await bus.cortex.who_knows(q, 1))[0].agent == name for name, each in tests.items() for q in each
        ]
        print(f"\nwho_knows names the right agent first for {fmean(right):.3f} of {len(right):,} queries.")

        rows, texts = [], iter(pool_texts(given.data))
        for more in (150, 2700):
            for bus in buses.values():
                await bus.publish_many([next(texts) for _ in range(more)], type="Work")
            await bus.settle(timeout=600)
            count = (await bus.cortex.state()).update_count
            rows.append([count, await median_ms([bus.cortex.state] * 100)])
    print_table("cortex.state() with ten agents", ["Inputs in the history", "ms"], rows)


async def attention(_stack, given):
    """In turn, each domain's agent is fed noise. Fitted on `train_10`, and judged on `val`."""
    engine, rng = await open_model(), np.random.default_rng(0)

    async def shuffled(split):
        domains = by_domain(given.data, split)
        return {name: rng.permutation(await encode(engine, texts)) for name, texts in domains.items()}

    fitting, later = await shuffled("train_10"), await shuffled("val")
    strays = random.Random(0).sample(
        [row["text"] for row in read_jsonl(given.data / "cranfield" / "queries.jsonl")], 200
    )
    words = [word for text in strays + pool_texts(given.data)[:200] for word in text.split()]
    salad = await encode(engine, [" ".join(rng.choice(words, 8)) for _ in range(450)])
    noises = {"random vectors": rng.normal(size=salad.shape), "random words": salad}
    rows = []
    for kind, noise in noises.items():
        figures = {"weighted": [], "attention, identity": [], "attention, fitted": []}
        for noisy in fitting:
            teams = [LocalCortex(settings=CortexSettings()) for _ in range(2)]
            for inputs, its_noise in ((fitting, noise[:150]), (later, noise[150:])):
                for name, vectors in inputs.items():
                    for team in teams:
                        team.register(name)
                        for vector in (its_noise if name == noisy else vectors)[:60]:
                            team.observe(name, vector=vector)
                if inputs is fitting:
                    teams[1].fit()
            states = [teams[0].state("weighted"), teams[0].state(), teams[1].state()]
            for found, state in zip(figures.values(), states, strict=True):
                own = state.agents[noisy]
                found.append((own.share, float(state.global_state @ own.state_vector), own.drifting))
        rows += [[kind, name, *map(fmean, zip(*found, strict=True))] for name, found in figures.items()]
    header = ["Noise", "Aggregation", "Noisy agent's share", "Cosine to its state", "Reported as drifting"]
    print_table("One of ten agents is fed noise", header, rows)


def main():
    parts = {part.__name__: part for part in (votes, cortex, attention)}
    parser = options(__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    given = parser.parse_args()
    print(hardware(), flush=True)
    with running() as stack:
        for name in given.only:
            uvloop.run(parts[name](stack, given))


if __name__ == "__main__":
    main()

"""Flock with its in-memory blackboard: one agent for each subscription, whose handler only counts."""

import asyncio
import time

from flock import EngineComponent, EvalResult, Flock, flock_type
from pydantic import BaseModel

from benchmarks.peers import serve

handled_at = []
takers = []


@flock_type
class Message(BaseModel):
    text: str


class Counting(EngineComponent):
    async def evaluate(self, agent, ctx, inputs, output_group):
        handled_at.append(time.perf_counter())
        takers.append(agent.name)
        return EvalResult()


async def _flock(queries, threshold):
    flock = Flock(no_output=True, max_agent_iterations=10**9)
    for number, query in enumerate(queries):
        match = {"query": query, "threshold": threshold}
        flock.agent(f"agent{number}").consumes(Message, semantic_match=match).with_engines(Counting())
    await flock.publish(Message(text=queries[0]))  # Loads the model, and embeds the queries.
    await flock.run_until_idle()
    handled_at.clear()
    return flock


async def _throughput(queries, threshold, texts):
    flock = await _flock(queries, threshold)
    started = time.perf_counter()
    await flock.publish_many([Message(text=text) for text in texts])
    await flock.run_until_idle()
    return {"rate": len(texts) / (time.perf_counter() - started), "deliveries": len(handled_at) / len(texts)}


async def _latencies(queries, threshold, texts):
    flock = await _flock(queries, threshold)
    seconds = []
    for text in texts:
        handled_at.clear()
        started = time.perf_counter()
        await flock.publish(Message(text=text))
        await flock.run_until_idle()
        seconds += [moment - started for moment in handled_at[:1]]
    return seconds


async def _named(phrases, texts):
    """At Flock's default threshold."""
    flock, labels, chosen = await _flock(list(phrases.values()), 0.4), list(phrases), []
    started = time.perf_counter()
    for text in texts:
        takers.clear()
        await flock.publish(Message(text=text))
        await flock.run_until_idle()
        chosen.append([labels[int(name.removeprefix("agent"))] for name in takers])
    return {"routed": time.perf_counter() - started, "chosen": chosen}


def measure(runs=(), idle=None, named=()):
    return {
        "named": [asyncio.run(_named(**run)) for run in named],
        "runs": [asyncio.run(_throughput(**run)) for run in runs],
        "latencies": asyncio.run(_latencies(**idle)) if idle else [],
    }


if __name__ == "__main__":
    serve(measure)

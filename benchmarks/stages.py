"""Two stages without the model: matching alone, and delivering against bare JetStream."""

import asyncio
import json
import time
from datetime import UTC, datetime

import nats
import numpy as np
import uvloop
from threadpoolctl import threadpool_limits

from benchmarks.common import hardware, options, pool_texts, print_table
from benchmarks.encoding import encode, open_model
from benchmarks.load import cpu_seconds, measure, running, subscribed
from benchmarks.searching import resident_mb
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.subscriptions import SubscriptionSpec
from sembus_router.matching.candidate import read
from sembus_router.matching.matcher import Matcher
from sembus_router.matching.passages import split
from sembus_router.matching.plan import plan_for
from sembus_router.matching.scorer import Scorer
from sembus_router.subscriptions.state import Subscription

SUBSCRIPTIONS, DELIVERIES, MESSAGES = 10_000, 3, 20_000


def match_all(matcher, artifacts, vectors):
    """What the router does for a batch, less the requests: checks, passages, product and decisions."""
    started, matches = time.perf_counter(), 0
    for start in range(0, len(artifacts), 256):
        candidates = [read(matcher.plan, artifact) for artifact in artifacts[start : start + 256]]
        matcher.scorer.texts(candidates)
        matcher.scorer.score(candidates, vectors)
        matches += sum(len(matcher.matches(candidate)) for candidate in candidates)
    return len(artifacts) / (time.perf_counter() - started), matches / len(artifacts)


async def matching(texts, repeats):
    queries, messages = texts[:SUBSCRIPTIONS], texts[SUBSCRIPTIONS : SUBSCRIPTIONS + 4096]
    envelope = {
        "type": "Message",
        "producer": "bench",
        "id": "x",
        "revision": 1,
        "created_at": datetime.now(UTC),
    }
    artifacts = [StoredArtifact(payload=text, **envelope) for text in messages]

    def plan(threshold):
        specs = (
            SubscriptionSpec(name=f"s{n}", type="Message", semantic_match=query, semantic_threshold=threshold)
            for n, query in enumerate(queries)
        )
        return plan_for(Subscription("bench", spec, 1) for spec in specs)

    needed = queries + [text[start:end] for text in messages for start, end in split(text)]
    matrix = await encode(await open_model(), needed)
    sample = matrix[SUBSCRIPTIONS:][:1000] @ matrix[:SUBSCRIPTIONS].T
    threshold = float(np.quantile(sample, 1 - DELIVERIES / SUBSCRIPTIONS))
    vectors, final = dict(zip(needed, matrix, strict=True)), plan(threshold)
    matcher = Matcher(final, Scorer(final, vectors))
    with threadpool_limits(1):
        rate, matches = sorted(match_all(matcher, artifacts, vectors) for _ in range(repeats))[repeats // 2]

    with running(("router", "embedder", "retrieval")) as stack:
        async with stack.bus("bench") as bus:
            await asyncio.gather(
                *(bus.subscribe(**rule.subscription.spec.model_dump()) for rule in final.rules)
            )
            await bus.publish_many(messages, type="Message")
            await bus.settle(timeout=600)
            memory = resident_mb(stack, "router")
    print_table(
        f"Matching alone, {SUBSCRIPTIONS:,} subscriptions, one core",
        ["Artifacts a second", "Matches each", "The running router, MB"],
        [[rate, matches, memory]],
    )


async def bare_jetstream(stack, payloads, number):
    """Messages a second, and the CPU milliseconds of the server and the client for each."""
    client = await nats.connect(stack.url)
    js = client.jetstream()
    await js.add_stream(name=f"bare{number}", subjects=[f"bare{number}"])
    consumer = await js.pull_subscribe(f"bare{number}", "worker")

    async def receive():
        left = len(payloads)
        while left:
            for message in await consumer.fetch(min(256, left), timeout=60):
                await message.ack()
                left -= 1
        await client.flush()

    before = cpu_seconds(stack)
    started = time.perf_counter()
    receiving = asyncio.create_task(receive())
    for start in range(0, len(payloads), 250):
        await asyncio.gather(
            *(js.publish(f"bare{number}", json.dumps(p).encode()) for p in payloads[start:][:250])
        )
    await receiving
    seconds = time.perf_counter() - started
    after = cpu_seconds(stack)
    await client.close()
    cpu_ms = {name: (after[name] - before[name]) * 1000 / len(payloads) for name in ("nats", "client")}
    return len(payloads) / seconds, cpu_ms


async def plain(texts, repeats):
    payloads = [{"number": number} for number in range(MESSAGES)]
    runs = {"Bare JetStream": [], "sembus": []}
    with running() as stack:
        async with stack.bus("bench") as bus, subscribed(bus, [{}]) as subscribers:
            await bus.retain("Message", searchable=False)
            for number in range(repeats):
                runs["Bare JetStream"].append(await bare_jetstream(stack, payloads, number))
                run = await measure(stack, bus, subscribers, payloads)
                runs["sembus"].append((run.rate, run.cpu_ms))
    processes = list(run.cpu_ms)
    rows = []
    for name, its_runs in runs.items():
        rate, cpu_ms = sorted(its_runs, key=lambda each: sum(each[1].values()))[repeats // 2]
        micros = [cpu_ms.get(process, 0.0) * 1000 for process in processes]
        rows.append([name, rate, sum(micros), *micros])
    print_table(
        "An artifact without text, not searchable, to one subscription: CPU microseconds",
        ["", "A second", "All", *processes],
        rows,
    )


def main():
    parts = {part.__name__: part for part in (matching, plain)}
    parser = options(__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    given = parser.parse_args()
    print(hardware(), flush=True)
    for name in given.only:
        uvloop.run(parts[name](pool_texts(given.data), given.repeats))


if __name__ == "__main__":
    main()

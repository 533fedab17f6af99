"""Put a load through a running bus, and count it only once every delivery is acknowledged.

It also runs in the last release (see versus.py), so it imports only what was released.
"""

import asyncio
import json
import re
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

import numpy as np
import psutil

from tests.support.stack import SERVICES, Stack, eventually, http_get

# Subscriptions, and the deliveries of an artifact that the threshold is set to give.
SHAPES = [(100, 1), (100, 8), (1000, 3)]


@dataclass(frozen=True)
class Run:
    rate: float  # artifacts a second
    routed_rate: float  # until the last acknowledgement, while the index may lag
    takers: list[list[str]]  # for each artifact, the subscriptions that got it
    deliveries: float  # for each artifact, as are the figures below
    model_inputs: float
    cpu_ms: dict[str, float]


@contextmanager
def running(services=SERVICES, **env):
    with tempfile.TemporaryDirectory() as folder, Stack(folder, services, env) as stack:
        yield stack


class Subscribers:
    """Fetches from each subscription, and acknowledges all that comes."""

    def __init__(self):
        self.acknowledged = 0
        self.last_at = 0.0
        self.takers = defaultdict(list)  # by revision

    async def receive(self, subscription):
        while True:
            for delivery in await subscription.fetch(256, timeout=60):
                await delivery.ack()
                self.acknowledged += 1
                self.takers[delivery.artifact.revision].append(delivery.subscription)
                self.last_at = time.perf_counter()


@asynccontextmanager
async def subscribed(bus, conditions):
    """One subscription for each set of conditions, by default to `Message`, all being served."""
    subscribers = Subscribers()
    declaring = (bus.subscribe(f"s{n}", **{"type": "Message"} | each) for n, each in enumerate(conditions))
    subscriptions = await asyncio.gather(*declaring)
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(subscribers.receive(each)) for each in subscriptions]
        yield subscribers
        for task in tasks:
            task.cancel()


async def measure(stack, bus, subscribers, payloads, expected=None):
    """The clock stops when all is routed and indexed, and the server has every acknowledgement.

    With retrieval stopped there is no `settle`, so the number of deliveries must be `expected`.
    """
    before, inputs, acknowledged = cpu_seconds(stack), model_inputs(stack), subscribers.acknowledged
    delivered = deliveries_made(stack)
    started = time.perf_counter()
    receipts = await bus.publish_many(payloads, type="Message")
    if expected is None:
        await bus.settle(timeout=600)
        expected = deliveries_made(stack) - delivered
    await eventually(lambda: subscribers.acknowledged >= acknowledged + expected, 600, 0.005)
    await eventually(lambda: not unacknowledged(stack), 600, 0.005)
    seconds, count = time.perf_counter() - started, len(payloads)
    return Run(
        rate=count / seconds,
        routed_rate=count / (subscribers.last_at - started),
        takers=[subscribers.takers.pop(receipt.revision, []) for receipt in receipts],
        deliveries=(subscribers.acknowledged - acknowledged) / count,
        model_inputs=(model_inputs(stack) - inputs) / count,
        cpu_ms={name: (now - before[name]) * 1000 / count for name, now in cpu_seconds(stack).items()},
    )


def median_run(runs):
    return sorted(runs, key=lambda run: run.rate)[(len(runs) - 1) // 2]


def streams(stack, consumers=False):
    detail = "consumers" if consumers else "streams"
    [account] = json.loads(http_get(f"{stack.http_url('nats')}/jsz?{detail}=true"))["account_details"]
    return account["stream_detail"]


def delivery_streams(stack, consumers):
    return [stream for stream in streams(stack, consumers) if "~deliveries~" in stream["name"]]


def deliveries_made(stack):
    return sum(stream["state"]["last_seq"] for stream in delivery_streams(stack, consumers=False))


def stored_bytes(stack):
    """By kind of stream: log, deliveries, queues and so on."""
    sizes = Counter()
    for stream in streams(stack):
        sizes[stream["name"].split("~")[:2][-1]] += stream["state"]["bytes"]
    return sizes


def unacknowledged(stack):
    return sum(
        consumer["num_pending"] + consumer["num_ack_pending"]
        for stream in delivery_streams(stack, consumers=True)
        for consumer in stream.get("consumer_detail", [])
    )


def cpu_seconds(stack):
    pids = {name: stack.pid(name) for name in stack.processes if stack.running(name)} | {"client": None}
    return {name: sum(psutil.Process(pid).cpu_times()[:2]) for name, pid in pids.items()}


def model_inputs(stack):
    embedders = [name for name in stack.processes if name.startswith("embedder")]
    pages = (http_get(stack.http_url(name) + "/metrics") for name in embedders)
    return sum(float(re.search(r"\nsembus_embedder_model_inputs_total (\S+)", page)[1]) for page in pages)


async def threshold_for(bus, deliveries, queries, texts):
    """The threshold at which a text like these matches so many of the queries."""
    vectors = np.array(await bus.embed_batch([*queries, *texts]))
    scores = vectors[len(queries) :] @ vectors[: len(queries)].T
    return round(float(np.quantile(scores, 1 - deliveries / len(queries))), 3)


async def seconds_of(awaitable):
    started = time.perf_counter()
    await awaitable
    return time.perf_counter() - started


def percentiles_ms(seconds, *which):
    return [float(value) for value in np.percentile(seconds, which) * 1000]

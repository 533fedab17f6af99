"""`ask` against publish to handler, joins and batches against a plain subscription, and timers' lateness."""

import asyncio
import random
import time
from contextlib import suppress
from statistics import median

import uvloop

from benchmarks.common import hardware, options, pool_texts, print_table
from benchmarks.load import percentiles_ms, running, seconds_of
from benchmarks.router_only import router_only
from sembus import Artifact, Batch, Join, NoMatch

QUESTIONS, TIMERS = 150, 200


async def asking(texts):
    """One at a time on an idle bus, matched by meaning. No text comes twice."""
    handled = asyncio.Queue()
    with running() as stack:
        async with stack.bus("asker") as asker, stack.bus("expert") as expert:

            @expert.consumes("Question", semantic_match="a booking", semantic_threshold=0)
            async def answer(artifact):
                return Artifact(type="Answer", payload={"yes": True})

            @expert.consumes("Message", semantic_match="a booking", semantic_threshold=0)
            async def handle(artifact):
                handled.put_nowait(artifact)

            async def publish(text):
                await asyncio.gather(asker.publish(text, type="Message"), handled.get())

            async def ask(text):
                await asker.ask(text, type="Question")

            async def ask_nobody(text):
                with suppress(NoMatch):
                    await asker.ask(text, type="Riddle")
                    raise AssertionError("it was answered")

            await expert.subscribe("riddles", "Riddle", semantic_match="gardening", semantic_threshold=0.95)
            await expert.publish("declares the handlers", type="Hello")
            serving = asyncio.create_task(expert.run())
            calls = {"Publish to handler": publish, "`ask`": ask, "`NoMatch`": ask_nobody}
            seconds = {name: [] for name in calls}
            for _ in range(QUESTIONS + 10):
                for name, call in calls.items():
                    await asyncio.sleep(0.015)
                    seconds[name].append(await seconds_of(call(f"A booking: {next(texts)}")))
            serving.cancel()
    figures = {name: percentiles_ms(taken[10:], 50, 95) for name, taken in seconds.items()}
    rows = [[name, *ms, ms[0] / figures["Publish to handler"][0]] for name, ms in figures.items()]
    print_table("On an idle bus, ms", ["", "Median", "p95", "Times publish to handler"], rows)


async def rates(bus, size, repeats):
    """Artifacts a second, until the subscriber has acknowledged them all."""
    options = {
        "Plain": {},
        "Join": {"join": Join(by="key", within=3600)},
        "Batch of 20": {"batch": Batch(size=20, wait=3600)},
    }
    subscriptions = {
        name: await bus.subscribe(f"s{n}", [f"Left{n}", f"Right{n}"], **each)
        for n, (name, each) in enumerate(options.items())
    }

    async def receive(subscription, joined):
        count = 0
        while count < size:
            for delivery in await subscription.fetch(256, timeout=60):
                count += len(delivery.artifacts) if joined else 1
                await delivery.ack()

    found = {name: [] for name in options}
    for _ in range(repeats):
        for name, subscription in subscriptions.items():
            types = subscription.spec.type
            artifacts = [
                Artifact(type=types[n % 2], payload={"key": n // 2, "text": "a half"}) for n in range(size)
            ]
            both = asyncio.gather(bus.publish_many(artifacts), receive(subscription, bool(options[name])))
            found[name].append(size / await seconds_of(both))
    rows = [[name, median(each), median(each) / median(found["Plain"])] for name, each in found.items()]
    print_table("Artifacts a second, with no model", ["", "Rate", "Of a plain subscription's"], rows)


async def lateness(bus):
    subscription, rng, late = await bus.subscribe("reminders", "Reminder"), random.Random(1), []
    await bus.publish_many(
        Artifact(type="Reminder", payload="due", delay=rng.uniform(0.5, 5)) for _ in range(TIMERS)
    )
    while len(late) < TIMERS:
        for delivery in await subscription.fetch(TIMERS, timeout=60):
            late.append(time.time() - delivery.artifact.deliver_at.timestamp())
            await delivery.ack()
    header = ["Least", "Median", "p99", "Most"]
    print_table(
        f"From their time to the subscriber, {TIMERS} delays, ms",
        header,
        [percentiles_ms(late, 0, 50, 99, 100)],
    )


async def main():
    parser = options(__doc__)
    parser.add_argument("--artifacts", type=int, default=8000, help="in each run; a multiple of 20")
    given = parser.parse_args()
    print(hardware(), flush=True)
    await asking(iter(pool_texts(given.data)))
    with router_only() as stack:
        async with stack.bus("bench") as bus:
            await lateness(bus)
            await rates(bus, given.artifacts // 20 * 20, given.repeats)


if __name__ == "__main__":
    uvloop.run(main())

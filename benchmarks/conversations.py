"""Conversations under load: order with a killed worker, open questions, streams, and a rate limit."""

import asyncio
import itertools
import json
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import psutil

from benchmarks.common import ROOT, options, print_table
from sembus import Artifact, Bus
from tests.client.running import running
from tests.support.stack import Stack, eventually

THREADS, TURNS, WORKERS = 200, 20, 4
OPEN_QUESTIONS = 10_000
STREAMS, PARTS_A_SECOND, STREAM_SECONDS = 200, 50, 4
RATE, RATE_SECONDS = 100, 8


async def serve(name):
    """A worker in a process of its own. It prints each delivery as it begins."""
    async with Bus() as bus:

        @bus.handles(name, concurrency=STREAMS if name == "writer" else 4)
        async def work(message: dict, delivery):
            if name != "writer":
                print(json.dumps([time.monotonic(), delivery.artifact.thread, message["n"]]), flush=True)
                await asyncio.sleep(0.005)
                return
            started = time.monotonic()
            for number in range(PARTS_A_SECOND * STREAM_SECONDS):
                await asyncio.sleep(started + number / PARTS_A_SECOND - time.monotonic())
                yield f"{number} "

        await bus.run()


async def workers(stack, name, count, seen):
    async def read(process):
        async for line in process.stdout:
            seen.append(json.loads(line))

    command = sys.executable, "-m", __spec__.name, "--serve", name
    started = [
        await asyncio.create_subprocess_exec(
            *command, cwd=ROOT, env=stack.client_env("desk"), stdout=-1, process_group=stack.group.id
        )
        for _ in range(count)
    ]
    return started, [asyncio.create_task(read(each)) for each in started]


async def stop(processes):
    for process in processes:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def order(stack, bus):
    await bus.subscribe("turns", "Turn", ack_wait=2)
    seen, total = [], THREADS * TURNS
    processes, _readers = await workers(stack, "turns", WORKERS, seen)
    turns = [
        Artifact(type="Turn", payload={"n": n}, thread=f"t{t}") for n in range(TURNS) for t in range(THREADS)
    ]
    await bus.publish_many(turns)
    await eventually(lambda: len(seen) > total // 3, timeout=300)
    processes[0].kill()
    await eventually(lambda: len({(thread, n) for _, thread, n in seen}) == total, timeout=300, interval=0.2)
    await stop(processes)
    by_thread = defaultdict(list)
    for _, thread, n in sorted(seen):
        by_thread[thread].append(n)
    in_order = sum(own == sorted(own) for own in by_thread.values())
    rate = total / (max(seen)[0] - min(seen)[0])
    figure = f"{in_order} in order, 0 lost, {len(seen) - total} repeated, {rate:,.0f} a second"
    return [[f"{THREADS} threads of {TURNS}, {WORKERS} workers, one killed", figure]]


async def median_ms(call, count=200):
    taken = []
    for _ in range(count):
        started = time.perf_counter()
        await call()
        taken.append(time.perf_counter() - started)
    return 1000 * statistics.median(taken)


async def first_part(stack, bus):
    """Beside the time from publish to handler: with no model, and routed by meaning."""
    handled = asyncio.Queue()
    texts = (f"I was charged twice for order {number}" for number in itertools.count())

    async def quick(message: dict, delivery):
        if delivery.artifact.question:
            yield "at once"
        else:
            handled.put_nowait(None)

    async def publish_to_handler(type):
        started = time.perf_counter()
        await bus.publish(next(texts), type=type)
        await handled.get()
        return time.perf_counter() - started

    async def publish_to_part(type):
        started = time.perf_counter()
        times = [time.perf_counter() async for _ in bus.stream(next(texts), type=type)]
        return times[0] - started

    bus.consumes("Plain", name="plain")(quick)
    bus.consumes("Meant", name="meant", group="desk", description="Refunds and double charges.")(quick)
    rows = []
    async with running(bus):
        await bus.settle()
        for type, how in (("Plain", "by type"), ("Meant", "by meaning")):
            pairs = [(await publish_to_handler(type), await publish_to_part(type)) for _ in range(200)]
            handler, part = (1000 * statistics.median(each) for each in zip(*pairs, strict=True))
            rows.append(
                [f"Publish to handler; to a first part; routed {how}", f"{handler:.1f}; {part:.1f} ms"]
            )
    return rows


async def waiting(stack, bus):
    @bus.consumes("Quick")
    async def quick(message: dict):
        return "at once"

    async def ask():
        await bus.ask("?", type="Quick")

    await bus.subscribe("slow", "Slow")
    async with running(bus):
        usual = await median_ms(ask)
        asked = []
        for number in range(OPEN_QUESTIONS):
            asked.append(asyncio.create_task(bus.ask("?", type="Slow", id=str(number), timeout=3600)))
            if number % 100 == 99:
                await ask()
        router = psutil.Process(stack.pid("router"))
        await asyncio.sleep(3)
        before = sum(router.cpu_times()[:2])
        await asyncio.sleep(5)
        idle = (sum(router.cpu_times()[:2]) - before) / 5
        crowded = await median_ms(ask)
        for each in asked:
            each.cancel()
    return [
        ["`ask`", f"{usual:.1f} ms"],
        [
            f"`ask` beside {OPEN_QUESTIONS:,} open ones",
            f"{crowded:.1f} ms; the idle router takes {idle:.1%} of a core",
        ],
    ]


async def streams(stack, bus):
    await bus.subscribe("writer", "Story")
    processes, _readers = await workers(stack, "writer", 1, [])
    await bus.ask("warm up", type="Story", timeout=120)

    async def read():
        return [part.text async for part in bus.stream("go", type="Story", timeout=120)]

    started = time.monotonic()
    heard = await asyncio.gather(*(read() for _ in range(STREAMS)))
    taken = time.monotonic() - started
    await stop(processes)
    expected = [*(f"{number} " for number in range(PARTS_A_SECOND * STREAM_SECONDS)), ""]
    figure = f"{sum(each == expected for each in heard)} with every part, in {taken:.1f} s"
    return [[f"{STREAMS} streams of {PARTS_A_SECOND} parts a second, for {STREAM_SECONDS} s", figure]]


async def limited(stack, bus):
    await bus.subscribe("limited", "Job", rate_limit=f"{RATE}/s")
    seen, total = [], RATE * RATE_SECONDS
    await bus.publish_many([{"n": n} for n in range(total + 2 * RATE)], type="Job")
    processes, _readers = await workers(stack, "limited", WORKERS, seen)
    await eventually(lambda: len(seen) == total + 2 * RATE, timeout=300)
    await stop(processes)
    times = sorted(at for at, _, _ in seen)
    busiest = max(sum(start <= at < start + 1 for at in times) for start in times)
    reached = total / (times[-RATE] - times[RATE])
    return [
        [f"{WORKERS} workers under `{RATE}/s`", f"{reached:.0f} a second; at most {busiest} in any second"]
    ]


async def measure(folder, names):
    rows = []
    for name in names:
        settings = {} if name == "first_part" else {"SEMBUS_EMBEDDER": "none"}
        services = ("router",) if settings else ("router", "embedder", "retrieval")
        with Stack(Path(folder, name), services, settings) as stack:
            async with stack.bus("desk") as bus:
                rows += await globals()[name](stack, bus)
    return rows


def main():
    parser = options(__doc__)
    parser.add_argument("parts", nargs="*", default=["order", "first_part", "waiting", "streams", "limited"])
    parser.add_argument("--serve", help="be a worker of this subscription")
    given = parser.parse_args()
    if given.serve:
        return asyncio.run(serve(given.serve))
    with tempfile.TemporaryDirectory() as folder:
        return print_table("Conversations", ["Work", "Result"], asyncio.run(measure(folder, given.parts)))


if __name__ == "__main__":
    main()

"""What A2A adds to a question, many conversations at once, and the cost of tracing that is switched off."""

import asyncio
import itertools
import statistics
import tempfile
import time
import timeit
from contextlib import AsyncExitStack
from pathlib import Path

import psutil
from a2a.types import GetTaskRequest, ListTasksRequest, TaskState

from benchmarks.common import options, print_table
from sembus import Artifact
from sembus_core import spans
from tests.support.agents import (
    BILLING,
    SHIPPING,
    Scripted,
    a2a_client,
    attached,
    card,
    events_of,
    say,
    serving,
    streamed_text,
)
from tests.support.stack import Stack, free_port

QUESTIONS = 100  # in each repeat, for each way of asking
RUN = 10  # questions of one way in a row
CONVERSATIONS = 200
TURNS = [
    ("I was charged twice", "billing"),
    ("yes, the second one", "billing"),
    ("Where is my parcel?", "shipping"),
]


async def milliseconds(call):
    start = time.perf_counter()
    await call
    return 1000 * (time.perf_counter() - start)


def cpu_seconds(stack):
    parents = [psutil.Process(stack.pid(name)) for name in stack.processes]
    processes = [each for parent in parents for each in (parent, *parent.children(recursive=True))]
    return time.process_time() + sum(sum(each.cpu_times()[:2]) for each in processes)


async def latency(stack, repeats):
    """The ways take turns, so that each meets the same load."""
    async with AsyncExitStack() as running:
        worker = await running.enter_async_context(stack.bus("worker"))
        bus = await running.enter_async_context(stack.bus("local"))

        @worker.consumes("Timed", group="timed", examples=BILLING[1])
        async def billing(message: dict):
            return "It is on its way back."

        await worker.settle()
        running.callback(asyncio.create_task(worker.run()).cancel)
        blocking = await running.enter_async_context(a2a_client(stack, "timed", {}, streaming=False))
        streaming = await running.enter_async_context(a2a_client(stack, "timed", {}))
        ways = {
            "bus.ask": lambda text: bus.ask(text, type="Timed"),
            "bus.ask in a new thread": lambda text: bus.ask(text, type="Timed", thread=text),
            "A2A, SendMessage": lambda text: events_of(blocking, text),
            "A2A, SendStreamingMessage": lambda text: events_of(streaming, text),
        }
        await events_of(blocking, "I want a refund")  # the gateway imports the SDK
        times = {name: [] for name in ways}
        cpu = dict.fromkeys(ways, 0.0)
        orders = itertools.count()
        for _ in range(repeats * QUESTIONS // RUN):
            for name, ask in ways.items():
                before = cpu_seconds(stack)
                for order in itertools.islice(orders, RUN):
                    times[name].append(await milliseconds(ask(f"I was charged twice for order {order}")))
                cpu[name] += 1000 * (cpu_seconds(stack) - before) / (repeats * QUESTIONS)
        medians = {name: statistics.median(each) for name, each in times.items()}
        rows = [
            [name, medians[name], medians[name] - medians["bus.ask"], cpu[name], cpu[name] - cpu["bus.ask"]]
            for name in ways
        ]
        print_table("One question, ms", ["", "Median", "More", "CPU of all processes", "More"], rows)

        first = await milliseconds(blocking.list_tasks(ListTasksRequest()))
        again = await milliseconds(blocking.list_tasks(ListTasksRequest()))
        page = await blocking.list_tasks(ListTasksRequest(page_size=1))
        one = await milliseconds(blocking.get_task(GetTaskRequest(id=page.tasks[0].id)))
        print_table(
            f"Among {page.total_size} tasks, ms", ["GetTask", "ListTasks", "Again"], [[one, first, again]]
        )


async def conversations(stack, folder):
    async def converse(client):
        context_id = ""
        for text, member in TURNS:
            events = await events_of(client, text, context_id=context_id)
            context_id = events[0].task.context_id
            state = events[-1].status_update.status.state
            if state != TaskState.TASK_STATE_COMPLETED or streamed_text(events) != f"{member}: {text}":
                return False
        return True

    async with AsyncExitStack() as running:
        for name, topic in (("billing", BILLING), ("shipping", SHIPPING)):
            port = free_port()
            url = f"http://127.0.0.1:{port}/"
            agent = Scripted(lambda text, updater, name=name: say(updater, f"{name}: ", text))
            await running.enter_async_context(serving(agent.app(card(url, name, topic)), port))
            await running.enter_async_context(
                attached(stack, "support", url, "--group", "desk", log=folder / name)
            )
        clients = [
            await running.enter_async_context(a2a_client(stack, "desk", {})) for _ in range(CONVERSATIONS)
        ]
        start = time.perf_counter()
        finished = await asyncio.gather(*map(converse, clients))
        rows = [[CONVERSATIONS, len(TURNS), sum(finished), time.perf_counter() - start]]
    print_table(
        "Conversations at once with two attached agents", ["Begun", "Turns", "Finished", "Seconds"], rows
    )


async def tracing_off(stack):
    """The calls are timed alone, since the difference between whole runs is less than their noise."""
    artifacts = [Artifact(type="Tick", payload={})]

    def send():
        with spans.sending(artifacts, "local"):
            pass

    def process():
        with spans.processing(artifacts, "local", "ticks", 1):
            pass

    count = 2000
    async with stack.bus("local") as bus:
        handled = asyncio.Semaphore(0)

        @bus.consumes("Tick", concurrency=16)
        async def ticks(tick: dict):
            handled.release()

        start = time.process_time()
        for _ in range(count):
            await bus.publish({}, type="Tick")
        published = time.process_time()
        running = asyncio.create_task(bus.run())
        for _ in range(count):
            await handled.acquire()
        whole = {"publish": published - start, "handle": time.process_time() - published}
        running.cancel()
    rows = []
    for name, call in (("publish", send), ("handle", process)):
        own = min(timeit.repeat(call, number=count, repeat=20))
        rows.append([name, 1e6 * whole[name] / count, 1e6 * own / count, 100 * own / whole[name]])
    print_table("The client's CPU with tracing off, µs", ["", "In all", "For tracing", "%"], rows)


async def measure(stack, folder, repeats):
    await latency(stack, repeats)
    await conversations(stack, folder)
    await tracing_off(stack)


if __name__ == "__main__":
    repeats = options(__doc__).parse_args().repeats
    with tempfile.TemporaryDirectory() as folder, Stack(Path(folder) / "bus") as stack:
        asyncio.run(measure(stack, Path(folder), repeats))

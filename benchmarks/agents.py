"""1,000 agents, each with a connection and a subscription of its own."""

import asyncio
import resource
import time
from contextlib import AsyncExitStack

import psutil
import uvloop

from benchmarks.common import hardware, options, print_table
from benchmarks.load import cpu_seconds, seconds_of
from benchmarks.router_only import routed, router_only
from benchmarks.searching import resident_mb

EACH = 10


async def main():
    parser = options(__doc__)
    parser.add_argument("--agents", type=int, default=1000)
    count = parser.parse_args().agents
    print(hardware(), flush=True)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 10 * count + 1024), most))
    with router_only() as stack:
        async with AsyncExitStack() as exits:
            few = asyncio.Semaphore(16)

            async def join(number):
                async with few:
                    bus = await exits.enter_async_context(stack.bus(f"agent-{number}"))
                    return await bus.subscribe("inbox", "Message", where={"to": number})

            async def receive(number, count):
                got = []
                while len(got) < count:
                    for delivery in await subscriptions[number].fetch(count, timeout=60):
                        got.append(delivery.artifact.payload)
                        await delivery.ack()
                assert got == [{"to": number, "n": n} for n in range(count)], got

            async def send_to_all(each):
                payloads = [{"to": number, "n": n} for n in range(each) for number in range(count)]
                receiving = (receive(number, each) for number in range(count))
                await asyncio.gather(sender.publish_many(payloads, type="Message"), *receiving)

            sender = await exits.enter_async_context(stack.bus("sender"))
            started = time.perf_counter()
            subscriptions = await asyncio.gather(*map(join, range(count)))
            rows = [["Connecting and subscribing, s", time.perf_counter() - started]]
            before = cpu_seconds(stack)
            rows.append(
                ["Artifacts a second, each to one agent", count * EACH / await seconds_of(send_to_all(EACH))]
            )
            for name in ("router", "nats"):
                rows += [
                    [
                        f"{name}: CPU ms for each",
                        (cpu_seconds(stack)[name] - before[name]) * 1000 / count / EACH,
                    ],
                    [f"{name}: MB", resident_mb(stack, name)],
                    [f"{name}: open files", psutil.Process(stack.pid(name)).num_fds()],
                ]
            await routed(sender)
            started = time.perf_counter()
            await asyncio.to_thread(stack.restart, "router")
            await send_to_all(1)
            rows.append(["Restarting the router and reaching all again, s", time.perf_counter() - started])
    print_table(f"{count:,} agents; each got exactly its own, in order", ["", "Result"], rows)


if __name__ == "__main__":
    uvloop.run(main())

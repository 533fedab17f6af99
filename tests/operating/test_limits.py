import asyncio
import subprocess
import sys

from sembus import Overloaded
from sembus_core.protocol.search import SEARCH, SearchRequest

PAST_EVERY_LIMIT = """
import asyncio, functools, resource, sembus
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
nested = functools.reduce(lambda inner, _: {"a": inner}, range(100_000), {})
async def main():
    async with sembus.Bus() as bus:
        calls = [
            bus.publish("x" * 50_000_000, type="T"),
            bus.publish(nested, type="T"),
            bus.publish("x", type="T", tags=["tag"] * 100_000),
            bus.subscribe("s", "T", where=nested),
            bus.subscribe("s", "T", where={"a": {"$in": list(range(1_000_000))}}),
            bus.subscribe("s", "T", where={"a": {"$regex": "(a{1000}){1000}"}}),
            bus.subscribe("s", "T", semantic_match=["query"] * 33),
            bus.subscribe("s", "T", examples=["example"] * 5_001),
            bus.search("x" * 20_001),
            bus.search("x", top_k=101),
        ]
        for call in calls:
            try:
                await call
            except sembus.InvalidInput as error:
                print(len(str(error)) < 300 and "\\n" not in str(error))
        print(await bus.subscriptions() == [])
asyncio.run(main())
"""


def test_past_a_limit_comes_a_short_refusal_within_caps_on_memory_and_time(stack, unique):
    command = [sys.executable, "-c", PAST_EVERY_LIMIT]
    done = subprocess.run(command, env=stack.client_env(unique()), capture_output=True, text=True)
    assert done.stdout.split() == ["True"] * 11, done.stderr[-2000:]


async def test_one_agents_flood_is_refused_and_another_is_served_meanwhile(stack, bus, unique):
    async with stack.bus(unique()) as flooder:
        # Through the link, because the client itself would hold back.
        requests = (SearchRequest(query=f"{flooder.agent} {n}") for n in range(1500))
        flood = [
            asyncio.create_task(flooder._session.connection.call(SEARCH, request)) for request in requests
        ]
        await asyncio.wait(flood, return_when=asyncio.FIRST_EXCEPTION)
        await bus.search("anything")
        assert not all(task.done() for task in flood)
        outcomes = await asyncio.gather(*flood, return_exceptions=True)
    assert {type(each) for each in outcomes if isinstance(each, Exception)} == {Overloaded}

"""The released services are replaced in the manual's order, while a released client keeps working."""

import json
import os
import subprocess
import sys
from collections import defaultdict

import pytest

from tests.support.released import released_env
from tests.support.stack import Stack, eventually

SERVICES = ("embedder", "retrieval", "consensus", "router")
BETWEEN = 300  # acknowledged publishes between two steps
LOAD = """
import asyncio, itertools, json, sys, sembus

def say(*what):
    print(json.dumps(what), flush=True)

async def receive(subscription):
    async for delivery in subscription:
        say(subscription.name, delivery.artifact.id, delivery.id)
        await delivery.ack()

async def main():
    async with sembus.Bus(agent="shop") as shop, sembus.Bus(agent="desk") as desk:
        declared = [
            await desk.subscribe("plain", "Ticket"),
            await desk.subscribe("query", "Ticket", semantic_match="charged", semantic_threshold=0),
            await desk.subscribe("billing", "Ticket", examples=["I was charged twice for order"], group="g"),
            await desk.subscribe("access", "Ticket", examples=["my login fails"], group="g"),
        ]
        receivers = [asyncio.create_task(receive(each)) for each in declared]
        told = asyncio.create_task(asyncio.to_thread(sys.stdin.readline))
        for n in itertools.count():
            await shop.publish(f"I was charged twice for order {n}", type="Ticket", id=str(n))
            say("published", str(n), "")
            if (await asyncio.wait([told], timeout=0.01))[0]:
                break
        say("stopped", "", "")
        await asyncio.gather(*receivers)

asyncio.run(main())
"""


@pytest.mark.slow
async def test_an_upgrade_under_load_loses_nothing_and_gives_no_second_id(tmp_path):
    released, output = released_env(tmp_path / "released"), tmp_path / "seen"

    def seen():
        assert load.poll() is None
        found = defaultdict(lambda: defaultdict(set))
        for name, id, delivery in map(json.loads, output.read_text().split("\n")[:-1]):
            found[name][id].add(delivery)
        return found

    async def more_publishes():
        wanted = len(seen()["published"]) + BETWEEN
        await eventually(lambda: len(seen()["published"]) >= wanted, interval=0.2)

    def all_arrived():
        now = seen()
        takers = ("plain", "query", "billing")
        return now["stopped"] and all(now[name].keys() == now["published"].keys() for name in takers) and now

    with Stack(tmp_path / "bus", ()) as stack, output.open("w") as lines:
        stack.start(*SERVICES, env=released)
        load = subprocess.Popen(
            [sys.executable, "-c", LOAD],
            env=stack.client_env() | released,
            stdin=subprocess.PIPE,
            stdout=lines,
            process_group=stack.group.id,
        )
        for service in SERVICES:
            await more_publishes()
            stack.restart(service, wait=False, env={"PYTHONPATH": os.environ.get("PYTHONPATH", "")})
            stack.wait_ready(service)
        stack.add_replica("router")
        await more_publishes()
        load.stdin.close()
        came = await eventually(all_arrived, timeout=120, interval=0.2)
        async with stack.bus("shop") as shop:
            await shop.settle(timeout=120)
            ids = list(came["published"])
            assert [each.id async for each in shop.list(type="Ticket")] == ids
            for start in range(0, len(ids), 100):
                wanted = ids[start : start + 100]
                found = await shop.search(
                    "charged", "semantic", 100, where={"@id": {"$in": wanted}}, min_similarity=0
                )
                assert {hit.artifact.id for hit in found.hits} == set(wanted)
            assert [(await shop.trace(id)).complete for id in (ids[0], ids[-1])] == [False, True]
        load.kill()
        load.wait()
    assert not came["access"]
    assert {len(deliveries) for own in came.values() for deliveries in own.values()} == {1}

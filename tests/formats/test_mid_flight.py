"""The released router is killed with work of every kind in hand, and today's routers carry on."""

import json
import textwrap
from collections import defaultdict

import pytest

from tests.support.link import Link
from tests.support.messages import drain, outlast_the_duplicate_window, own_entries
from tests.support.released import released_env, run_python
from tests.support.stack import Stack, eventually

PROGRAM = """
import asyncio, json, sembus
async def publish(bus, numbers):
    for n in numbers:
        await bus.publish(f"I was charged twice for order {{n}}", type="Ticket", id=str(n))
        await bus.publish("for nobody", type="Stray", id=f"stray-{{n}}")
async def main():
    async with sembus.Bus(agent="shop") as shop, sembus.Bus(agent="desk") as desk:
{steps}
asyncio.run(main())
"""
ALL_IS_WELL = """
await shop.subscribe("query", "Ticket", semantic_match="charged", semantic_threshold=0)
await shop.subscribe("picky", "Stray", semantic_match="gardening", semantic_threshold=0.9)
plain = await shop.subscribe("plain", "Ticket")
await desk.subscribe("billing", "Ticket", examples=["I was charged twice for my order"], group="desk")
await desk.subscribe("access", "Ticket", examples=["my login fails"], group="desk")
await publish(shop, range(30))
await shop.settle(timeout=120)
handled = await plain.fetch(10)
for delivery in handled:
    await delivery.ack()
print(json.dumps([delivery.artifact.id for delivery in handled]))
"""
THE_EMBEDDER_IS_DOWN = """
await publish(shop, range(30, 100))
await shop.subscribe("replay", "Ticket", semantic_match="order", semantic_threshold=0, start="beginning")
"""
THE_ROUTER_IS_DOWN = "await publish(shop, range(100, 120))"


@pytest.mark.slow
async def test_routing_in_mid_flight_carries_on_with_nothing_lost_or_under_a_second_id(tmp_path):
    released = released_env(tmp_path / "released")
    with Stack(tmp_path / "bus", ()) as old, Link(old.ports["nats"]) as link:

        def step(steps):
            return run_python(
                old.client_env() | released, "-c", PROGRAM.format(steps=textwrap.indent(steps, " " * 8))
            )

        def start(service, **env):
            old._add_service(service, service, old.data_dir)
            port = old.processes[service].env["SEMBUS_SERVICE_PORT"]
            old.start(service, env=released | env | {"SEMBUS_HTTP_PORT": port}, wait=False)

        start("router", SEMBUS_URL=link.url)
        start("embedder")
        start("retrieval")
        old.wait_ready("embedder", "retrieval", timeout=90)
        handled = json.loads(step(ALL_IS_WELL))
        old.stop("embedder")
        step(THE_EMBEDDER_IS_DOWN)
        link.cut_after(7, "sembus.delivery.desk.")
        old.start("embedder")
        await eventually(lambda: link.is_cut)
        old.kill("router")
        step(THE_ROUTER_IS_DOWN)
        for agent in ("shop", "desk"):
            async with old.bus(agent) as bus:
                await outlast_the_duplicate_window(bus)
        old.stop("embedder", "retrieval")
        old.stop("nats")

    with Stack(tmp_path / "bus", ("router", "embedder", "retrieval")) as new:
        new.add_replica("router")
        async with new.bus("shop") as shop, new.bus("desk") as desk:
            came = {}
            for bus in (shop, desk):
                for info in await bus.subscriptions():
                    came[info.name] = ids = defaultdict(set)
                    for delivery in await drain(bus, await bus.subscription(info.name)):
                        ids[delivery.artifact.id].add(delivery.id)
            strays = {entry.artifact.id for entry in await own_entries(shop, "unmatched")}

    every = [str(n) for n in range(120)]
    assert handled and handled + list(came["plain"]) == every
    assert list(came["query"]) == list(came["billing"]) == every and not came["access"]
    assert set(came["replay"]) == set(every)
    assert {len(ids) for subscription in came.values() for ids in subscription.values()} == {1}
    assert strays == {f"stray-{n}" for n in every}

"""No message stops a service, now or at its next start."""

import asyncio
import re
from pathlib import Path

import pytest

from sembus import Artifact
from sembus_core.nats import Outgoing
from tests.support.hard_input import extremes, sampled
from tests.support.stack import Stack

MEMORY_CAP = 1_000_000_000
WATCHED = ("router", "retrieval")


def peak_memory(stack, name):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{stack.pid(name)}/status").read_text())[1])


async def enforce_cap(stack):
    """It kills a service that passes the cap, so that a failure cannot take the machine with it."""
    while True:
        for name in filter(stack.running, WATCHED):
            if (peak := peak_memory(stack, name)) > MEMORY_CAP:
                stack.kill(name)
                pytest.fail(f"the {name} took {peak:,} bytes")
        await asyncio.sleep(0.05)


async def still_works(bus, subscription, id):
    await bus.publish("Please refund my order", type="Calm", id=id)
    await bus.settle(timeout=150)
    [delivery] = await subscription.fetch(1, timeout=30)
    await delivery.ack()
    assert delivery.artifact.id == id == (await bus.get(id)).id
    assert id in [hit.artifact.id for hit in (await bus.search("refund", type="Calm")).hits]
    assert len([each async for each in bus.list("Fuzz")]) == await bus.count("Fuzz") > 0


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="memory is read from /proc")
@pytest.mark.slow
@pytest.mark.parametrize("embedder", ["none", "auto"])
async def test_the_services_outlive_hard_messages_within_a_cap_on_memory(tmp_path, embedder):
    scale, count = (1.0, 300) if embedder == "none" else (0.05, 1000)
    messages = [*sampled(count), *extremes(scale).values()]
    with Stack(tmp_path, (*WATCHED, "embedder"), {"SEMBUS_EMBEDDER": embedder}) as stack:
        async with stack.bus("bob") as bus, asyncio.TaskGroup() as tasks:
            calm = await bus.subscribe("calm", "Calm", semantic_match="refund")
            await bus.subscribe("plain", "Fuzz", where={"$or": [{"a": {"$gt": 1}}, {"$text": "x"}]})
            await bus.subscribe("query", "Fuzz", semantic_match="a", semantic_threshold=0)
            await bus.subscribe("taught", "Fuzz", examples=["a refund", "a word"], counter_examples=["odd"])
            await bus.ingest([Artifact(type="Fuzz", payload="a document")])
            connection = bus._session.connection
            cap = tasks.create_task(enforce_cap(stack))
            await connection.store_many(
                [
                    Outgoing(connection.streams.log, f"sembus.{to}", body, dict(headers))
                    for to, body, headers in messages
                ]
            )
            await still_works(bus, calm, "before")
            stack.restart(*WATCHED, wait=False)
            await still_works(bus, calm, "after")
            cap.cancel()

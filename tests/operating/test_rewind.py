"""A power loss takes the end of the server's files, while services elsewhere run on."""

import shutil

import pytest

from tests.support.messages import take
from tests.support.stack import Stack


@pytest.mark.parametrize("refilled", [False, pytest.param(True, marks=pytest.mark.slow)])
async def test_publishes_at_sequences_that_the_log_has_lost_are_routed_and_indexed(tmp_path, refilled):
    store, synced = tmp_path / "nats", tmp_path / "synced"
    with Stack(tmp_path, ["router", "retrieval"], {"SEMBUS_EMBEDDER": "none"}) as stack:
        async with stack.bus() as bus:
            subscription = await bus.subscribe("s", "T")
            stack.pause("nats")
            shutil.copytree(store, synced)
            stack.resume("nats")
            await bus.publish_many(["lost"] * 3, type="T")
            await bus.settle()
            stack.pause(*["router", "retrieval"] * refilled)
            stack.kill("nats")
            shutil.rmtree(store)
            synced.rename(store)
            stack.start("nats")
            count = 5 if refilled else 2
            await bus.publish_many(["found"] * count, type="T")
            stack.resume("router", "retrieval")
            await bus.settle(timeout=90)
            assert (await bus.subscriptions())[0].pending == count
            assert {each.artifact.payload["text"] for each in await take(subscription, count)} == {"found"}
            assert [len((await bus.search(word)).hits) for word in ("found", "lost")] == [count, 0]

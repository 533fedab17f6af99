"""Forgetting an artifact or a thread with what it led to."""

import json

import pytest

from sembus import Forbidden, InvalidInput
from tests.support.stack import Stack


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    settings = {"SEMBUS_EMBEDDER": "none", "SEMBUS_OPERATORS": "admin"}
    with Stack(tmp_path_factory.mktemp("forgetting"), ("router",), settings, sync_seconds=120) as stack:
        yield stack


@pytest.fixture
async def other(stack, unique):
    async with stack.bus(unique("other")) as other:
        yield other


def ids(names):
    return [name.id for name in names]


async def left(bus, kind):
    return [artifact.id async for artifact in bus.list(type=kind)]


async def test_what_followed_goes_too_as_far_as_the_caller_may_forget_it(stack, bus, other, kind):
    root = await bus.publish("root", type=kind, id="root")
    await bus.publish("unrelated", type=kind, id="unrelated")
    theirs = await other.publish("made of it", type=kind, id="theirs", caused_by=root)
    await other.publish("hidden", type=kind, id="hidden", caused_by=root, visible_to=[])
    await bus.publish("made of that", type=kind, id="mine", caused_by=theirs)
    with pytest.raises(Forbidden):
        await other.forget(root, caused=True)

    receipt = await bus.forget(root, caused=True)
    assert (ids(receipt.forgotten), ids(receipt.kept)) == (["root", "mine"], ["theirs"])
    async with stack.bus("admin") as admin:
        assert ids((await admin.forget(root, caused=True)).forgotten) == ["theirs", "hidden"]
    assert await left(other, kind) == ["unrelated"]


async def test_a_thread_goes_with_what_it_led_to_and_anothers_of_that_name_stays(stack, bus, other, kind):
    first = await bus.publish("hello", type=kind, id="first", thread="t")
    await other.publish("a summary", type=kind, id="summary", caused_by=first)
    await bus.publish("again", type=kind, id="second", thread="t")
    await other.publish("my own thread", type=kind, id="own", thread="t")
    command = "forget", "--thread", "t", "--producer", bus.agent
    done = stack.cli(*command, "--json", agent="admin")
    assert {name["id"] for name in json.loads(done.stdout)["forgotten"]} == {"first", "second", "summary"}
    assert await left(bus, kind) == ["own"]
    assert "has no thread 't'" in stack.cli(*command, agent="admin").stderr
    with pytest.raises(InvalidInput, match="either"):
        await bus.forget(first, thread="t")


async def test_forgetting_in_bulk_can_take_the_effects_along(stack, bus, kind):
    cause = await bus.publish({"customer": 17}, type=kind)
    await bus.publish("an effect", type=kind, caused_by=cause)
    done = stack.cli("forget", "--type", kind, "--where", "customer=17", "--caused", "--yes", agent=bus.agent)
    assert "Forgot 2 artifacts" in done.stdout and await left(bus, kind) == []

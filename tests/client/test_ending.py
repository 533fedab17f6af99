"""What becomes of the work that a subscription has not finished."""

import pytest

from sembus import InvalidInput
from tests.support.messages import metric, own_entries, take
from tests.support.stack import eventually


async def with_backlog(bus, kind):
    """One delivery is in hand, one waits behind it in its thread, and one waits for a worker."""
    old = await bus.subscribe("old", kind)
    for text, thread in (("first", "t"), ("second", "t"), ("third", None)):
        await bus.publish(text, type=kind, thread=thread)
        await bus.settle()
        if text == "first":
            assert await old.fetch(timeout=60)


async def test_it_moves_to_the_subscription_that_is_named_and_a_thread_keeps_its_order(bus, kind):
    new = await bus.subscribe("new", kind, tags=["unused"])
    await with_backlog(bus, kind)
    ended = await bus.unsubscribe("old", move_to="new")
    texts = [each.artifact.payload["text"] for each in await take(new, 3)]
    assert (ended.moved, ended.dead) == (3, 0)
    assert [text for text in texts if text != "third"] == ["first", "second"]


async def test_without_one_it_is_dead_and_not_lost(bus, kind):
    await with_backlog(bus, kind)
    assert (await bus.unsubscribe("old")).dead == 3
    entries = await own_entries(bus, "dead")
    assert sorted(each.artifact.payload["text"] for each in entries) == ["first", "second", "third"]
    assert {each.reason for each in entries} == {"its subscription ended"}


async def test_a_subscription_that_takes_another_type_cannot_have_it(bus, kind):
    await bus.subscribe("other", kind + "Other")
    await with_backlog(bus, kind)
    with pytest.raises(InvalidInput, match="does not take every type"):
        await bus.unsubscribe("old", move_to="other")
    assert [each.pending for each in await bus.subscriptions() if each.name == "old"] == [3]


async def test_each_backlog_has_its_metrics(stack, bus, kind):
    await with_backlog(bus, kind)

    def measured(name):
        labels = f'{{agent="{bus.agent}",subscription="old"}}'
        try:
            return metric(stack, "router", f"sembus_subscription_{name}{labels}")
        except TypeError:  # not measured yet
            return None

    await eventually(lambda: (measured("waiting"), measured("working")) == (2, 1), interval=0.5)
    assert measured("oldest_seconds") > 0

"""Keys, redeclared joins, and many collecting subscriptions, through the running services."""

import asyncio

import pytest

from sembus import Artifact, Batch, InvalidInput, Join
from tests.support.messages import own_entries, take
from tests.support.stack import eventually


@pytest.fixture
def pair(kind):
    return [kind + "Order", kind + "Payment"]


def keys(deliveries):
    return [[artifact.payload["key"] for artifact in each.artifacts] for each in deliveries]


async def test_keys_are_compared_as_text(bus, pair):
    joined = await bus.subscribe("joined", pair, join=Join(by="key"))
    apart = [[7, "007"], ["a", "A"], [True, 1], ["1.10", 1.1]]
    together = [[42, "42"], ["43", 43.0], [-1.5, "-1.5"], [0, "0"], [False, "false"], [10**20, str(10**20)]]
    for both in [*apart, *together]:
        await bus.publish_many(Artifact(type=t, payload={"key": k}) for t, k in zip(pair, both, strict=True))
    assert keys(await asyncio.wait_for(take(joined, len(together)), 20)) == together


@pytest.mark.parametrize("empty", ["", " \t"])
async def test_an_empty_key_is_a_missing_key(bus, pair, empty):
    await bus.subscribe("joined", pair, join=Join(by="key"))
    await bus.subscribe("batched", pair[0], batch=Batch(size=1, by="key"))
    await bus.publish_many(Artifact(type=type, payload={"key": empty}) for type in pair)

    async def buried():
        entries = await own_entries(bus, "dead")
        return len(entries) == 3 and entries

    assert {each.reason for each in await eventually(buried, 20)} == {
        "it has no 'key' to go by; publish it with one"
    }


async def test_a_join_declared_again_in_another_order_keeps_its_members(bus, pair):
    order, payment = pair
    await bus.subscribe("joined", pair, join=Join(by={order: "key", payment: "key"}))
    await bus.publish({"key": "a"}, type=order)
    joined = await bus.subscribe("joined", pair[::-1], join=Join(by={payment: "key", order: "key"}))
    await bus.publish({"key": "a"}, type=payment)
    [delivery] = await joined.fetch(timeout=20)
    assert [each.type for each in delivery.artifacts] == [payment, order]


async def test_batches_that_share_a_lane_keep_their_own_members_and_times(bus, kind):
    terms = [Batch(size=2), Batch(size=9, wait=0.3)] * 7
    batched = [await bus.subscribe(f"s{n}", kind, where={"key": n}, batch=b) for n, b in enumerate(terms)]
    await bus.publish_many([{"key": n} for n in range(len(terms))] * 2, type=kind)
    for n, subscription in enumerate(batched):
        [delivery] = await take(subscription, 1)
        assert keys([delivery]) == [[n, n]]


async def test_a_revision_that_does_not_match_replaces_a_member_at_its_place_in_a_backlog(nats_stack):
    nats_stack.start("router", env={"SEMBUS_EMBEDDER": "none"})
    async with nats_stack.bus() as bus:
        batched = await bus.subscribe("s", "T", where={"wanted": True}, batch=Batch(size=2))
        nats_stack.stop("router")
        for id, wanted in [("a", True), ("a", False), ("b", True), ("c", True), ("b", False)]:
            await bus.publish({"wanted": wanted}, type="T", id=id)
        nats_stack.start("router")
        [delivery] = await take(batched, 1)
    assert [each.id for each in delivery.artifacts] == ["b", "c"]


@pytest.mark.parametrize("line", ["0 3 * * * 0", "0 3 * *", "0 0 3 * * * 2030"])
async def test_a_cron_line_has_five_fields(bus, kind, line):
    with pytest.raises(InvalidInput, match="five fields"):
        await bus.schedule("nightly", "sweep", type=kind, cron=line)


async def test_peek_counts_the_members_of_batches_towards_its_size(nats_stack):
    nats_stack.start("router", env={"SEMBUS_EMBEDDER": "none"})
    async with nats_stack.bus() as bus:
        await bus.subscribe("s", "T", batch=Batch(size=10))
        await bus.publish_many([{"text": "x" * 900_000}] * 30, type="T")

        async def delivered():
            return (await bus.subscriptions())[0].pending == 3

        await eventually(delivered)
        assert [len(each.artifacts) for each in await bus.peek("s")] == [10, 10]

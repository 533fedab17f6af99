import asyncio
import time
from urllib.error import HTTPError

import pytest

from sembus import Artifact, SettleTimeout, StoreFull
from sembus_core.log import LogReader
from sembus_router.erasure.eraser import Eraser
from tests.support.link import Link
from tests.support.messages import (
    copies_of,
    drain,
    files_holding,
    outlast_the_duplicate_window,
    own_entries,
    take,
    texts,
)
from tests.support.stack import Stack, eventually, http_get

SERVICES = ("router", "embedder", "retrieval")
STORED_BEFORE_THE_CUT = 7
BATCH = 11  # more would be stored all or none


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """The router reaches the server through `own.link`."""
    with Stack(tmp_path_factory.mktemp("router"), ()) as stack, Link(stack.ports["nats"]) as stack.link:
        stack.start("router", wait=False, env={"SEMBUS_URL": stack.link.url})
        yield stack


@pytest.fixture
async def bus(own, unique):
    own.link.mend()
    own.start(*SERVICES)
    async with own.bus(unique("agent")) as bus:
        yield bus


async def cut_off_in_mid_batch(own, bus, kind, payloads):
    """A few deliveries of a batch are stored, and the router never hears of it. Returns the ids."""
    own.pause("router")  # so that it finds them all at once
    receipts = await bus.publish_many(payloads, type=kind)
    own.link.cut_after(STORED_BEFORE_THE_CUT, f"{own.namespace}.delivery.{bus.agent}.")
    own.resume("router")
    await eventually(lambda: own.link.is_cut)
    await eventually(lambda: _equals(copies_of(bus), STORED_BEFORE_THE_CUT), timeout=20)
    return [receipt.id for receipt in receipts]


async def test_what_is_published_while_every_service_is_down_is_routed_later(own, bus, kind):
    subscription = await bus.subscribe("s", kind, semantic_match="refund")
    own.stop(*SERVICES)
    await bus.publish("I want my money back", type=kind)
    with pytest.raises(SettleTimeout, match="router"):
        await bus.settle(timeout=0.2)
    own.start(*SERVICES)
    assert await texts(bus, subscription) == ["I want my money back"]


async def test_killing_router_and_embedder_in_mid_batch_loses_and_repeats_nothing(own, bus, kind):
    subscription = await bus.subscribe("s", kind, semantic_match="order", semantic_threshold=0)
    ids = await cut_off_in_mid_batch(own, bus, kind, [f"order {n}" for n in range(BATCH)])
    own.kill("router", "embedder")
    own.link.mend()
    own.start("router", "embedder")
    assert [each.artifact.id for each in await drain(bus, subscription)] == ids


async def test_past_the_duplicate_window_only_unfinished_work_repeats_and_under_its_first_id(own, bus, kind):
    subscription = await bus.subscribe("s", kind)
    await bus.publish_many(["long done"] * 50, type=kind)
    await drain(bus, subscription)
    await eventually(lambda: _equals(copies_of(bus), 0), interval=0.2)
    own.restart("router")
    ids = await cut_off_in_mid_batch(own, bus, kind, ["order"] * BATCH)
    own.kill("router")
    await outlast_the_duplicate_window(bus)
    own.link.mend()
    own.start("router")
    deliveries = await drain(bus, subscription)
    assert list(dict.fromkeys(each.artifact.id for each in deliveries)) == ids
    assert len({(each.artifact.id, each.id) for each in deliveries}) == len(ids)
    assert len(deliveries) <= len(ids) + STORED_BEFORE_THE_CUT


async def test_while_the_embedder_is_down_only_those_that_wait_for_it_wait(own, bus, kind):
    plain = await bus.subscribe("plain", kind)
    waiting = await bus.subscribe("waiting", kind, semantic_match="refund")
    eager = await bus.subscribe("eager", kind, semantic_match="gardening", on_degraded="deliver")
    own.stop("embedder")
    await bus.publish("please refund me", type=kind)
    assert [(await take(each, 1))[0].degraded for each in (plain, eager)] == [False, True]
    with pytest.raises(SettleTimeout, match=r"routed \d+ of \d+ records.*embedder"):
        await bus.settle(timeout=0.5)
    assert not await bus.semantic_available()
    assert (await bus.search("refund", type=kind)).degraded and await bus.context("refund") == []
    own.start("embedder")
    assert [delivery.degraded for delivery in await drain(bus, waiting)] == [False]


async def test_a_restart_of_everything_changes_no_decision(own, bus, kind):
    for name in ("billing", "shipping"):
        await bus.subscribe(name, kind, semantic_match=name, group=kind)
    await bus.teach("shipping", text="I was billed for the postage")
    before = await bus.explain("the postage was billed twice")
    await asyncio.to_thread(own.restart)
    assert await bus.explain("the postage was billed twice") == before


async def test_another_router_takes_over_in_mid_batch_and_neither_picks_a_second_winner(own, bus, kind):
    text = "I was charged twice for the parcel"
    first = await bus.subscribe("first", kind, examples=["I was charged twice"], group=kind)
    second = await bus.subscribe("second", kind, examples=["my login fails"], group=kind)
    ids = await cut_off_in_mid_batch(own, bus, kind, [text] * BATCH)
    own.pause("router")
    other = own.add_replica("router")
    await bus.teach("second", text=text)  # whoever judges the batch now, judges otherwise
    await bus.settle(timeout=120)
    own.link.mend()
    own.resume("router")
    own.wait_ready("router")
    own.stop(other)
    last = await bus.publish(text, type=kind)
    won, rest = [[each.artifact.id for each in await drain(bus, member)] for member in (first, second)]
    assert len(won) >= STORED_BEFORE_THE_CUT and rest[-1] == last.id
    assert sorted(won + rest) == sorted([*ids, last.id])
    assert await own_entries(bus, "unmatched") == []


async def test_forgetting_erases_the_text_from_every_file(own, bus, kind):
    marker = "zq7marker9x"
    taught = await bus.subscribe("taught", kind, semantic_match="refund", semantic_threshold=0, tags=["t"])
    await bus.publish(f"unmatched {marker}", type=kind, id=marker)
    await bus.publish(f"delivered {marker}", type=kind, id=marker, tags=["t"])
    await bus.publish("kept", type=kind, tags=["t"])
    await bus.settle()
    delivery, _ = await taught.fetch(2, timeout=60)
    await delivery.feedback(correct=True)
    await delivery.fail(ValueError("failed"), final=True)
    await bus.search(marker, field="text")
    assert len(await own_entries(bus, "dead")) == len(await own_entries(bus, "unmatched")) == 1
    await eventually(lambda: len(files_holding(own.data_dir, marker)) >= 3)
    await bus.forget(marker)
    assert await own_entries(bus, "dead") == await own_entries(bus, "unmatched") == []
    await eventually(lambda: not files_holding(own.data_dir, marker), interval=0.3)
    assert [hit.passage.text for hit in (await bus.search("kept", type=kind)).hits] == ["kept"]


async def test_a_batch_whose_client_died_is_never_seen_and_is_erased_later(own, bus, kind, tmp_path):
    subscription = await bus.subscribe("s", kind)
    _, staged = bus._parts["Publisher"]._encode(
        [Artifact(type=kind, payload="abandoned7x")], batch="never-committed"
    )
    await bus._session.connection.store_many(staged)
    assert await drain(bus, subscription) == [] == (await bus.search("abandoned7x", type=kind)).hits

    log = await LogReader.open(bus._session.connection, tmp_path)
    following = asyncio.create_task(log.follow())
    await log.progress.reach(await log.end())
    await Eraser(bus._session.connection, log).drop_batches(time.time_ns() - 3600 * 10**9)
    await eventually(lambda: files_holding(own.data_dir, "abandoned7x"))
    await Eraser(bus._session.connection, log).drop_batches(time.time_ns())
    following.cancel()
    await eventually(lambda: not files_holding(own.data_dir, "abandoned7x"))


async def test_without_nats_a_service_is_alive_and_says_why_it_is_not_ready(own, bus):
    own.kill("nats")

    def reason():
        try:
            http_get(own.http_url("router") + "/readyz")
        except HTTPError as error:
            return error.read().decode()

    assert "NATS" in await eventually(reason)
    assert "alive" in http_get(own.http_url("router") + "/healthz")
    own.start("nats")
    await bus.settle(timeout=60)


async def test_without_an_embedder_all_match_on_the_cheap_checks_and_search_is_lexical(tmp_path):
    with Stack(tmp_path, env={"SEMBUS_EMBEDDER": "none"}) as stack:
        async with stack.bus() as bus:
            lone = await bus.subscribe("lone", "T", semantic_match="gardening")
            members = [await bus.subscribe(name, "T", examples=[name], group="g") for name in ("a", "b")]
            await bus.publish("a refund", type="T")
            found = [[each.degraded for each in await drain(bus, one)] for one in (lone, *members)]
            assert found == [[True], [True], []]
            result = await bus.search("refunds")
            assert result.degraded and len(result.hits) == 1 and not await bus.semantic_available()
        assert stack.cli("status").returncode == 0


async def test_a_full_store_refuses_new_writes_and_keeps_the_old(tmp_path):
    with Stack(tmp_path, ["router"], {"SEMBUS_EMBEDDER": "none"}, max_store=3_000_000) as stack:
        async with stack.bus() as bus:
            subscription = await bus.subscribe("s", "Small")
            await bus.publish("first", type="Small")
            await eventually(lambda: _pending(bus))
            with pytest.raises(StoreFull, match="more room"):
                for _ in range(100):
                    await bus.publish("x" * 100_000, type="Large")
            assert (await take(subscription, 1))[0].artifact.payload == {"text": "first"}


async def _pending(bus):
    return (await bus.subscriptions())[0].pending


async def _equals(awaitable, expected):
    return await awaitable == expected

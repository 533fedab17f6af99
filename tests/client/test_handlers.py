import asyncio
import subprocess
import sys

import pytest
from pydantic import create_model

from sembus import Bus, Delivery, InvalidInput, TooLarge, Unavailable
from tests.client.running import running
from tests.support.messages import drain, own_entries, take
from tests.support.stack import eventually, free_port

TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


async def test_a_typed_handler_publishes_what_it_returns_in_the_same_trace(bus, kind, unique):
    ticket, case = create_model(kind, text=str, amount=int), create_model(unique("Case"), amount=int)
    cases = await bus.subscribe("cases", case)

    @bus.consumes(ticket, where={"amount": {"$gt": 5}}, semantic_match="refund")
    async def refunds(given):
        return case(amount=given.amount)

    async with running(bus):
        await bus.publish(ticket(text="refund me", amount=1))
        await bus.publish(ticket(text="refund me", amount=9), correlation_id="c1", traceparent=TRACE)
        [delivery] = await take(cases, 1)
    made = delivery.artifact
    assert (made.payload, made.correlation_id, made.traceparent, made.depth) == (
        {"amount": 9},
        "c1",
        TRACE,
        1,
    )


async def test_a_burst_of_1200_gives_1200_runs(bus, kind):
    seen = []

    @bus.consumes(kind, concurrency=8)
    async def count(payload: dict):
        seen.append(payload["n"])

    await bus.publish_many([{"n": n} for n in range(1200)], type=kind)
    async with running(bus):
        await eventually(lambda: len(seen) >= 1200)
    assert sorted(seen) == list(range(1200))


CRASHING = """
import asyncio, os, sys, sembus
async def main():
    async with sembus.Bus() as bus:
        @bus.consumes(sys.argv[1], name="work", ack_wait=1)
        async def work(payload: dict):
            if payload["n"] == 5:
                os.kill(os.getpid(), 9)
            print(payload["n"], flush=True)
        await bus.run()
asyncio.run(main())
"""


async def test_a_subscriber_killed_after_five_of_twenty_loses_none(stack, bus, kind):
    subscription = await bus.subscribe("work", kind, ack_wait=1)
    await bus.publish_many([{"n": n} for n in range(20)], type=kind)
    command = [sys.executable, "-c", CRASHING, kind]
    crashed = subprocess.run(command, env=stack.client_env(bus.agent), capture_output=True, timeout=60)
    handled = [int(line) for line in crashed.stdout.split()]
    assert handled == [0, 1, 2, 3, 4]
    assert {*handled, *(each.artifact.payload["n"] for each in await drain(bus, subscription))} == set(
        range(20)
    )


async def test_an_idle_subscription_still_delivers(bus, kind):
    subscription = await bus.subscribe("s", kind)
    assert [await subscription.fetch(10, timeout=timeout) for timeout in (0, 0.05, 0.05)] == [[], [], []]
    await bus.publish("at last", type=kind)
    assert len(await subscription.fetch(100, timeout=60)) == 1


async def test_a_delivery_that_is_never_acknowledged_comes_again_and_delays_no_other(bus, kind):
    stuck, other = await bus.subscribe("stuck", kind, ack_wait=0.2), await bus.subscribe("other", kind)
    await bus.publish("one", type=kind)
    [first], [again] = await stuck.fetch(1, timeout=60), await stuck.fetch(1, timeout=60)
    assert (again.id, again.attempt) == (first.id, 2)
    await bus.publish_many([{"n": n} for n in range(50)], type=kind)
    assert len(await drain(bus, other)) == 51


async def test_a_failing_handler_ends_in_dead_and_can_be_retried(bus, kind):
    attempts = []

    @bus.consumes(kind, max_attempts=3, backoff=0.01)
    async def flaky(artifact, delivery: Delivery):
        attempts.append(delivery.id)
        if len(attempts) <= 3:
            raise KeyError("no such customer")

    async with running(bus):
        await bus.publish("work", type=kind)
        [entry] = await eventually(lambda: own_entries(bus, "dead"))
        assert "no such customer" in entry.reason and entry.subscription == "flaky"
        assert await bus.retry() == 1
        await eventually(lambda: len(attempts) == 4)
    assert set(attempts) == {entry.delivery_id} and await own_entries(bus, "dead") == []


async def test_a_slow_handler_is_kept_alive(bus, kind):
    attempts, done = [], asyncio.Event()

    @bus.consumes(kind, ack_wait=1, concurrency=2)
    async def slow(delivery: Delivery):
        attempts.append(delivery.attempt)
        await asyncio.sleep(2.2)  # the slowness under test
        done.set()

    async with running(bus):
        await bus.publish("work", type=kind)
        await done.wait()
    assert attempts == [1]


async def test_a_callable_where_acknowledges_a_no_and_fails_on_an_error(bus, kind):
    handled = []

    @bus.consumes(kind, where=lambda artifact: 1 / artifact.payload["n"] > 0, max_attempts=1)
    def positive(payload: dict):
        handled.append(payload["n"])

    async with running(bus):
        await bus.publish_many([{"n": -1}, {"n": 0}, {"n": 1}], type=kind)
        await eventually(lambda: handled)
    assert handled == [1] and "ZeroDivisionError" in (await own_entries(bus, "dead"))[0].reason


@pytest.mark.parametrize(("self_trigger", "runs"), [(False, 1), (True, 32)])
async def test_a_handler_feeds_itself_only_by_choice_and_then_stops_at_depth_32(
    bus, kind, self_trigger, runs
):
    model, depths = create_model(kind, n=int), []

    @bus.consumes(model, self_trigger=self_trigger)
    async def echo(given, delivery: Delivery):
        depths.append(delivery.artifact.depth)
        return given

    async with running(bus):
        await bus.publish(model(n=1))
        await eventually(lambda: own_entries(bus, "dead" if self_trigger else "unmatched"))
    assert depths == list(range(runs))


async def test_a_message_just_under_the_servers_limit_is_refused_and_the_next_works(bus, kind):
    subscription = await bus.subscribe("s", kind)
    with pytest.raises(TooLarge, match="split it"):
        await bus.publish("x" * (bus._session.connection.nc.max_payload - 12), type=kind, tags=["a header"])
    await bus.publish("small", type=kind)
    assert len(await drain(bus, subscription)) == 1


async def test_one_bad_item_stores_none(bus, kind):
    subscription = await bus.subscribe("s", kind)
    with pytest.raises(InvalidInput, match="item 2"):
        await bus.publish_many(["fine", {"n": float("nan")}], type=kind)
    assert await drain(bus, subscription) == []


async def test_an_unreachable_server_is_an_error_with_the_remedy():
    with pytest.raises(Unavailable, match="sembus up"):
        await Bus(f"nats://127.0.0.1:{free_port()}").connect()

"""What uses an attempt, and what does not, for every client."""

import asyncio
import json
import time

import nats
import pytest

from sembus import InvalidInput, RetryAfter
from sembus_core.protocol.names import shard_of
from tests.client.running import running
from tests.support.stack import eventually


async def dead(bus):
    return await bus.queue("dead", agent=bus.agent)


async def test_handing_back_uses_no_attempt(bus, kind):
    attempts = []

    @bus.consumes(kind, max_attempts=2, backoff=0)
    async def work(job, delivery):
        attempts.append(delivery.attempt)
        if len(attempts) <= 3:
            await delivery.nak()
        elif len(attempts) <= 5:
            raise RetryAfter(0.05)
        elif len(attempts) == 6:
            raise ConnectionError("the first failure")
        return "done" if len(attempts) > 6 else None

    async with running(bus):
        answer = await bus.ask("Resize the photos", type=kind)
    assert attempts == [1, 1, 1, 1, 1, 1, 2]
    assert not await dead(bus)
    [delivery] = (await bus.trace(answer.reply_to)).deliveries
    assert delivery.attempts == 2


async def test_what_is_fetched_and_never_answered_ends_in_dead(bus, kind):
    jobs = await bus.subscribe("jobs", kind, ack_wait=0.2, max_attempts=2)
    receipt = await bus.publish("A file that breaks its reader", type=kind)
    assert [(await jobs.fetch(timeout=30))[0].attempt for _ in range(2)] == [1, 2]
    assert not await jobs.fetch(timeout=0.6)
    [entry] = await eventually(lambda: dead(bus))
    assert "no answer to attempt 2" in entry.reason
    assert [(each.state, each.attempts) for each in (await bus.trace(receipt)).deliveries] == [("dead", 2)]
    await bus.retry("jobs")
    assert (await jobs.fetch(timeout=30))[0].attempt == 1


async def test_a_fetching_worker_reports_failures_and_waits_out_the_backoff(bus, kind):
    jobs = await bus.subscribe("jobs", kind, max_attempts=2, backoff=0.3)
    await bus.publish("job", type=kind)
    [first] = await jobs.fetch(timeout=30)
    failed_at = time.monotonic()
    await first.fail("the disk is away")
    [second] = await jobs.fetch(timeout=30)
    assert time.monotonic() - failed_at >= 0.3
    await second.fail(ValueError("it still is"))
    assert [each.reason for each in await dead(bus)] == ["ValueError: it still is"]


async def test_a_bare_client_has_the_same_attempts(bus, kind, stack):
    await bus.subscribe("jobs", kind, ack_wait=0.3, max_attempts=2)
    await bus.publish("job", type=kind)
    client = await nats.connect(stack.url)
    pull = await client.jetstream().pull_subscribe_bind(
        "jobs", f"sembus~deliveries~{bus.agent}~{shard_of('jobs')}"
    )
    for _ in range(4):
        [message] = await pull.fetch(timeout=30)
        await message.nak()
    for _ in range(2):
        [message] = await pull.fetch(timeout=30)
        assert json.loads(message.data)["artifact"]["payload"] == {"text": "job"}
    with pytest.raises(TimeoutError):
        await pull.fetch(timeout=1)
    assert len(await eventually(lambda: dead(bus))) == 1
    await client.close()


async def test_a_shorter_ack_wait_does_not_repeat_a_running_handler(bus, kind):
    calls, started = [], asyncio.Event()

    @bus.consumes(kind, ack_wait=60, concurrency=4)
    async def work(job):
        calls.append(job)
        started.set()
        await asyncio.sleep(2.5)
        return "done"

    async with running(bus):
        asking = asyncio.create_task(bus.ask("Render the film", type=kind))
        await started.wait()
        await bus.update("work", ack_wait=1)
        await asking
    assert len(calls) == 1


async def test_handles_sets_the_subscriptions_attempts(bus, kind):
    await bus.subscribe("jobs", kind)

    @bus.handles("jobs", max_attempts=1)
    async def work(job):
        raise ValueError("no")

    await bus.publish("job", type=kind)
    async with running(bus):
        await eventually(lambda: dead(bus))
    assert (await bus.subscriptions())[0].spec.max_attempts == 1


@pytest.mark.parametrize("rate", ["fast", "0/s", "10", "10/fortnight", "5/0s", "-1/s"])
async def test_a_rate_that_cannot_be_read_is_refused(bus, kind, rate):
    with pytest.raises(InvalidInput, match="is not a rate"):
        await bus.subscribe("jobs", kind, rate_limit=rate)


async def test_workers_together_keep_to_a_rate_limit_also_for_what_waited_before(bus, kind, stack):
    await bus.subscribe("jobs", kind)
    await bus.publish_many([f"job {number}" for number in range(12)], type=kind)
    await bus.settle()
    await bus.update("jobs", rate_limit="4/0.5s")
    consumer = f"CONSUMER.INFO.sembus~deliveries~{bus.agent}~{shard_of('jobs')}.jobs"

    async def is_held_back():
        info = await bus._session.connection.jetstream.request(consumer)
        return info["num_pending"] <= 4 and not info.get("paused")

    await eventually(is_held_back)
    taken = []

    async def work():
        async for delivery in await bus.subscription("jobs"):
            taken.append((time.monotonic(), delivery.artifact.payload["text"]))
            await delivery.ack()

    started = time.monotonic()
    workers = [asyncio.create_task(work()) for _ in range(3)]
    await eventually(lambda: len(taken) == 12)
    for each in workers:
        each.cancel()
    assert len({text for _, text in taken}) == 12
    assert all(at - started >= 0.5 * (number // 4) for number, (at, _) in enumerate(taken))


async def test_max_in_flight_holds_over_workers_and_a_waiting_retry_takes_no_room(bus, kind):
    first = await bus.subscribe("jobs", kind, max_in_flight=2)
    second = await bus.subscription("jobs")
    await bus.publish_many([f"job {number}" for number in range(4)], type=kind)
    await bus.settle()
    one, two = await first.fetch(10, timeout=30)
    assert not await second.fetch(timeout=0.3)
    assert (await bus.subscriptions())[0].pending == len(await bus.peek("jobs")) == 4
    await one.nak(3600)
    [three] = await second.fetch(10, timeout=30)
    await two.ack()
    [four] = await second.fetch(10, timeout=30)
    assert [each.artifact.payload["text"] for each in (three, four)] == ["job 2", "job 3"]

"""Handlers give up when told, however they fail, and stop when asked."""

import asyncio
import signal
import subprocess
import sys
import threading

import pytest

from sembus import Artifact, Delivery, StoreFull
from tests.client.running import running
from tests.support.messages import drain, own_entries, take
from tests.support.stack import eventually

PROGRAM = """
import asyncio, os, sys, time, sembus
async def main():
    async with sembus.Bus() as bus:
        @bus.consumes(sys.argv[1], name="work", ack_wait=0.3, max_attempts=2)
        def work(payload: dict):
            print("started", flush=True)
            exec(payload["text"])
            return sembus.Artifact(type=sys.argv[1] + "Done", payload="done")
        await bus.run(grace=float(sys.argv[2]), idle=float(sys.argv[3]))
    print("closed")
asyncio.run(main())
"""


@pytest.fixture
def program(stack, bus, kind):
    def start(grace=60, idle=60):
        command = [sys.executable, "-c", PROGRAM, kind, str(grace), str(idle)]
        return subprocess.Popen(command, env=stack.client_env(bus.agent), stdout=subprocess.PIPE, text=True)

    return start


async def test_a_handler_that_kills_its_process_ends_in_dead(program, bus, kind):
    await bus.subscribe("work", kind, ack_wait=0.3)
    await bus.publish("os.kill(os.getpid(), 9)", type=kind)
    for _ in range(2):
        assert program().communicate(timeout=60)[0] == "started\n"
    with program() as third:
        [entry] = await eventually(lambda: own_entries(bus, "dead"))
        third.terminate()
        assert third.stdout.read() == "closed\n" and "attempt 2" in entry.reason


async def test_sigterm_lets_a_running_handler_finish_and_takes_no_more(program, bus, kind):
    work, done = await bus.subscribe("work", kind, ack_wait=0.3), await bus.subscribe("done", kind + "Done")
    await bus.publish_many(["os.kill(os.getpid(), 15); time.sleep(0.5)", "pass"], type=kind)
    with program() as process:
        assert process.stdout.read() == "started\nclosed\n"
    assert process.returncode == 0 and len(await drain(bus, done)) == 1
    assert [each.artifact.payload["text"] for each in await drain(bus, work)] == ["pass"]


@pytest.mark.slow
async def test_sigterm_ends_the_process_even_if_a_handler_never_does(program, bus, kind):
    work = await bus.subscribe("work", kind)
    await bus.publish("os.kill(os.getpid(), 15); time.sleep(200)", type=kind)
    with program(grace=0.1) as process:
        assert process.wait(60) == -signal.SIGTERM
    assert len(await take(work, 1)) == 1


async def await_a_cancelled_task():
    task = asyncio.create_task(asyncio.sleep(60))
    task.cancel()
    await task


async def cancel_itself():
    asyncio.current_task().cancel()
    await asyncio.sleep(60)


async def raise_a_group():
    raise BaseExceptionGroup("several", [asyncio.CancelledError()])


@pytest.mark.parametrize(
    "fail", [await_a_cancelled_task, cancel_itself, raise_a_group, lambda: next(iter(()))]
)
async def test_every_way_of_failing_counts(bus, kind, fail):
    attempts = []

    @bus.consumes(kind, max_attempts=2, backoff=0)
    def failing(delivery: Delivery):
        attempts.append(delivery.attempt)
        return fail()

    async with running(bus):
        await bus.publish("work", type=kind)
        await eventually(lambda: own_entries(bus, "dead"))
    assert attempts == [1, 2]


async def test_handing_back_is_no_failure(bus, kind):
    attempts = []

    @bus.consumes(kind, max_attempts=1)
    async def patient(delivery: Delivery):
        attempts.append(delivery.attempt)
        if len(attempts) < 3:
            await delivery.nak()
        elif len(attempts) == 3:
            await asyncio.Event().wait()

    await bus.publish("work", type=kind)
    for count in (3, 4):
        async with running(bus):
            await eventually(lambda count=count: len(attempts) == count)
    assert attempts == [1, 1, 1, 1]
    assert await own_entries(bus, "dead") == []


async def test_a_full_store_costs_no_attempt_and_no_finished_work(bus, kind, monkeypatch):
    done, attempts = await bus.subscribe("done", kind + "Done"), []
    connection, refusals = bus._session.connection, [StoreFull("no room")] * 3
    store_many = connection.store_many

    async def when_there_is_room(messages):
        if refusals:
            raise refusals.pop()
        return await store_many(messages)

    @bus.consumes(kind, max_attempts=1)
    async def work(delivery: Delivery):
        attempts.append(delivery.attempt)
        if len(attempts) == 1:
            await bus.publish("on the side", type=kind + "Side")
        return Artifact(type=kind + "Done", payload="done")

    await bus.publish("work", type=kind)
    monkeypatch.setattr(connection, "store_many", when_there_is_room)
    monkeypatch.setattr("sembus._client.worker.WITHOUT_ROOM", 0.01)
    async with running(bus):
        await take(done, 1)
    assert attempts == [1, 1]


async def test_returning_a_dict_fails_once_and_names_artifact(bus, kind):
    runs = []

    @bus.consumes(kind, backoff=0)
    async def untyped(payload: dict):
        runs.append(payload)
        return payload

    async with running(bus):
        await bus.publish("work", type=kind)
        [entry] = await eventually(lambda: own_entries(bus, "dead"))
    assert len(runs) == 1 and "Artifact(type=" in entry.reason


async def test_forty_blocking_handlers_run_at_once_and_hold_up_no_other(bus, kind):
    together = threading.Barrier(41, timeout=60)
    passed = []

    @bus.consumes(kind, where={"n": {"$lt": 40}}, concurrency=40)
    def many(payload: dict):
        passed.append(together.wait())

    @bus.consumes(kind, where={"n": 40})
    def other(payload: dict):
        passed.append(together.wait())

    await bus.publish_many([{"n": n} for n in range(41)], type=kind)
    async with running(bus):
        await eventually(lambda: len(passed) == 41)


@pytest.mark.parametrize(("options", "restricted"), [({}, True), ({"inherit_visibility": False}, False)])
async def test_outputs_are_for_those_who_may_see_the_input(stack, bus, kind, unique, options, restricted):
    outputs = await bus.subscribe("outputs", kind + "Out")

    @bus.consumes(kind, **options)
    async def summarise(payload: dict):
        await bus.publish("on the side", type=kind + "Out")
        return [
            Artifact(type=kind + "Out", payload="returned"),
            Artifact(type=kind + "Out", payload="own", visible_to=["x"]),
        ]

    await bus.publish("declares the handler", type=unique("Other"))
    async with running(bus), stack.bus(unique("hr")) as hr:
        await hr.publish_many(["salary", "bonus"], type=kind, visible_to=[bus.agent, "boss"])
        seen = [each.artifact.visible_to for each in await take(outputs, 6)]
    expected = sorted([bus.agent, "boss", hr.agent]) if restricted else None
    assert seen == [expected, expected, ["x"]] * 2


async def test_one_key_with_no_id_is_delivered_once(bus, kind):
    subscription = await bus.subscribe("s", [kind, kind + "Other"])
    first, again = [await bus.publish("order", type=kind, idempotency_key="k") for _ in range(2)]
    await bus.publish("another type", type=kind + "Other", idempotency_key="k")
    for _ in range(2):
        await bus.publish_many(["one", "two"], type=kind, idempotency_key="both")
    texts = [each.artifact.payload["text"] for each in await drain(bus, subscription)]
    assert texts == ["order", "another type", "one", "two"] and first.id == again.id


async def test_run_outlasts_a_store_that_is_full_when_it_starts(bus, kind, monkeypatch):
    await bus.subscribe("work", kind)
    await bus.publish("work", type=kind)
    call, refusals, handled = bus._session.call, [StoreFull("no room")] * 2, []

    async def when_there_is_room(*arguments):
        if refusals:
            raise refusals.pop()
        return await call(*arguments)

    @bus.handles("work")
    async def work(artifact):
        handled.append(artifact)

    monkeypatch.setattr(bus._session, "call", when_there_is_room)
    monkeypatch.setattr("sembus._client.handlers.WITHOUT_ROOM", 0.01)
    async with running(bus):
        await eventually(lambda: handled)
    assert not refusals

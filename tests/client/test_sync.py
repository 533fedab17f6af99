"""SyncBus: the same calls, without await."""

import subprocess
import sys
import threading

import pytest

from sembus import Bus, Delivery, InvalidInput, NotFound, SyncBus
from sembus._client.blocking import blocking
from tests.client import sync_stub
from tests.client.running import running
from tests.support.messages import take
from tests.support.stack import wait_until


@pytest.fixture
def sync(stack, unique):
    with SyncBus(stack.url, agent=unique("script"), namespace=stack.namespace) as bus:
        yield bus


def test_every_call_of_bus_is_there():
    assert {name for name in dir(Bus()) if not name.startswith("_")} <= set(dir(SyncBus()))


def test_its_types_are_current():
    assert sync_stub.PATH.read_text() == sync_stub.stub(), "run `python -m tests.client.sync_stub`"


def test_leaving_a_loop_early_closes_what_it_reads():
    closed = []

    async def parts():
        try:
            yield 1
            yield 2
        finally:
            closed.append(True)

    source = parts()
    for _ in blocking(source, guard=id):
        break
    assert closed


def test_acknowledgements_are_sent_before_it_closes(stack, sync, kind):
    subscription = sync.subscribe("s", kind)
    sync.publish_many(["one", "two"], type=kind)
    sync.settle()
    for delivery in subscription.fetch(2):
        delivery.ack()
    sync.close()
    with SyncBus(stack.url, agent=sync.agent) as again:
        wait_until(lambda: again.subscriptions()[0].pending == 0, timeout=10)


def test_results_iterators_and_parts_need_no_await(sync, kind):
    subscription = sync.subscribe("s", kind)
    receipts = sync.publish_many(["one", "two"], type=kind)
    assert [artifact.id for artifact in sync.list(type=kind)] == [receipt.id for receipt in receipts]
    subscription.fetch(timeout=60)[0].ack()
    for delivery in subscription:
        assert delivery.artifact.payload == {"text": "two"}
        delivery.ack()
        break
    assert sync.get(sync.notes.write("a note")).payload["content"] == "a note"
    with pytest.raises(NotFound):
        sync.get("unknown")


def test_a_handler_gets_a_delivery_that_needs_no_await(sync, kind):
    attempts = []

    @sync.consumes(kind)
    def work(payload: dict, delivery: Delivery):
        attempts.append(delivery.attempt)
        if len(attempts) == 1:
            delivery.nak()
        else:
            sync.publish("done", type=kind + "Done", id="done")

    receipt = sync.publish("work", type=kind)
    sync.settle()
    while len(attempts) < 2:
        sync.run(idle=0.1)
    assert sync.get("done").caused_by == [receipt]


def test_a_def_generator_streams_and_leaving_the_loop_cancels(stack, sync, kind):
    sync.subscribe("slow", kind + "Slow")

    @sync.consumes(kind)
    def talk(payload: dict, delivery):
        yield "one "
        yield f"after {len(delivery.history())}"

    serving = threading.Thread(target=sync.run)
    serving.start()
    with SyncBus(stack.url, agent=sync.agent + "-asker") as asker:
        wait_until(lambda: len(sync.subscriptions()) == 2)
        parts = list(asker.stream("hello", type=kind, thread="t"))
        assert "".join(part.text for part in parts) == parts[-1].answer.payload["text"]
        assert parts[-1].answer.payload["text"].startswith("one after")
        assert [name.producer for name in asker.forget(thread="t").forgotten] == [asker.agent, sync.agent]

        def begin():
            [delivery] = sync.subscription("slow").fetch(timeout=60)
            delivery.send("a start")

        beginning = threading.Thread(target=begin)
        beginning.start()
        for _ in asker.stream("hello", type=kind + "Slow", id="left"):
            break
        beginning.join()
        wait_until(
            lambda: [each.state for each in asker.trace("left").deliveries] == ["cancelled"], timeout=20
        )
    sync.close()
    serving.join()


async def test_a_def_handler_of_an_async_bus_can_use_one(bus, sync, kind):
    done = await bus.subscribe("done", kind + "Done")
    bus.consumes(kind, name="work")(lambda artifact: sync.publish("done", type=kind + "Done") and None)
    async with running(bus):
        receipt = await bus.publish("work", type=kind)
        assert (await take(done, 1))[0].artifact.caused_by == [receipt]


def test_calling_it_from_its_own_loop_is_an_error_and_no_deadlock(sync, kind):
    errors = []

    @sync.consumes(kind)
    async def work(payload: dict):
        with pytest.raises(InvalidInput, match="`def` handler") as raised:
            sync.count()
        errors.append(raised.value)

    sync.publish("work", type=kind)
    while not errors:
        sync.run(idle=0.1)


def test_a_handlers_exit_reaches_the_program(sync, kind):
    sync.consumes(kind, name="work")(lambda artifact: sys.exit(3))
    sync.publish("work", type=kind)
    with pytest.raises(SystemExit, match="3"):
        sync.run()
    assert sync.count(kind) == 1


SCRIPT = """
import os, sys, time, sembus
bus = sembus.SyncBus()
@bus.consumes(sys.argv[1])
def work(payload: dict):
    os.kill(os.getpid(), 15)
    time.sleep(0.2)
    print("finished")
bus.publish("work", type=sys.argv[1])
bus.run()
"""


async def test_a_plain_script_connects_by_itself_and_stops_gracefully(stack, bus, kind):
    command = [sys.executable, "-c", SCRIPT, kind]
    done = subprocess.run(
        command, env=stack.client_env(bus.agent), capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "finished\n", "")
    assert await bus.peek("work") == []


FORKING = """
import os, signal, sys, sembus
kind = sys.argv[1]
bus = sembus.SyncBus()
unused, used = bus.subscribe("unused", kind), bus.subscribe("used", kind)
bus.publish("before", type=kind)
[held] = used.fetch(timeout=30)
if os.fork() == 0:
    signal.alarm(30)
    bus.publish("child", type=kind)
    assert unused.fetch(timeout=30)
    try:
        used.fetch()
    except sembus.InvalidInput as error:
        print(error)
    sys.exit()
assert os.wait()[1] == 0
bus.publish("after", type=kind)
bus.settle()
print([each.artifact.payload["text"] for each in used.fetch(5)])
"""


async def test_a_forked_child_connects_anew_and_leaves_the_parent_what_it_holds(stack, bus, kind):
    command = [sys.executable, "-W", "ignore:This process", "-c", FORKING, kind]
    done = subprocess.run(
        command, env=stack.client_env(bus.agent), capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stderr) == (0, "")
    refusal, texts = done.stdout.splitlines()
    assert "before the fork" in refusal and texts == "['child', 'after']"

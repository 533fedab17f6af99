import asyncio
import json
from datetime import datetime, timedelta

import pytest

from sembus import Batch, Bus, Join
from sembus._archive.timers import last_ticks
from sembus_core.limits import MAX_HEADER_BYTES
from sembus_core.nats import Outgoing
from sembus_core.protocol.progress import ROUTER_PROGRESS, ProgressRequest
from sembus_core.protocol.reviews import ReviewChange
from tests.retrieval.inprocess import InProcess
from tests.support.cli import sembus
from tests.support.messages import take
from tests.support.stack import eventually


@pytest.fixture
def buses(nats_stack, tmp_path):
    """Each is a namespace with a router."""
    with (
        InProcess(nats_stack.url, tmp_path / "old") as old,
        InProcess(nats_stack.url, tmp_path / "new") as new,
    ):
        for each in (old, new):
            each.start("router", embedder="none")
        yield old, new


async def run(bus, *args, **options):
    return await asyncio.to_thread(sembus, *args, "--namespace", bus.namespace, url=bus.url, **options)


def text_of(lines):
    return "".join(json.dumps(line) + "\n" for line in lines)


def contents(lines):
    return [line["artifact"] | {"revision": 0} for line in lines if "artifact" in line]


async def bare(bus: Bus, body, headers=None):
    connection = bus._session.connection
    subject = connection.subjects.publish(bus.agent, "T")
    await connection.store(Outgoing(connection.streams.log, subject, body, headers or {}))


@pytest.mark.parametrize("originals", [True, False])
async def test_whatever_a_bare_client_could_publish_comes_through_an_export(buses, originals):
    """Without originals, it is an export of the first release."""
    old, new = buses
    async with old.bus("ann") as bus:
        await bare(bus, b'"quoted"\n' * 105_000)
        await bare(bus, b"long envelope", {"Sembus-Correlation-Id": "c" * (MAX_HEADER_BYTES - 1)})
        await bare(bus, b"unescaped", {"Sembus-Tags": '["%s"]' % ("é" * 8000)})
        if originals:
            await bare(bus, b'{"n":[%s1]}' % (b"1e9," * 200_000))
    lines = (await run(old, "export")).records
    assert len(contents(lines)) == 3 + originals
    given = [{key: value for key, value in line.items() if originals or key != "original"} for line in lines]
    await run(new, "import", "-", stdin=text_of(given))
    assert contents((await run(new, "export")).records) == contents(lines)


async def test_causes_and_events_of_any_topic_come_along_and_a_bad_ref_is_refused(buses):
    old, new = buses
    async with old.bus("ann") as bus:
        connection = bus._session.connection
        subject = connection.subjects.event("later", "ann")
        await connection.store(Outgoing(connection.streams.log, subject, b'{"of":"a later release"}'))
        cause = await bus.publish("cause", type="T", id="a")
        await bare(bus, b"effect", {"Sembus-Caused-By": f"[{cause.model_dump_json()}]"})
    lines = (await run(old, "export")).records
    bad = [line | {"about": "zz"} if "event" in line else line for line in lines]
    assert "line 4: `about`" in (await run(new, "import", "-", stdin=text_of(bad), status=1)).err
    await run(new, "import", "-", stdin=text_of(lines))
    _, first, second, event, *_ = (await run(new, "export")).records
    assert first["artifact"]["revision"] == second["artifact"]["caused_by"][0]["revision"] != cause.revision
    assert event == {"event": {"topic": "later", "body": '{"of":"a later release"}'}, "agent": "ann"}


async def test_a_review_goes_on_naming_its_artifact(buses):
    old, new = buses
    async with old.bus("ann") as bus:
        await bus.subscribe("s", "T")
        receipt = await bus.publish("reviewed", type="T")
        review = ReviewChange(group=None, owner="ann", revision=receipt.revision, answer=None, time_ms=0)
        connection = bus._session.connection
        subject = connection.subjects.event("review", "ann")
        await connection.store(Outgoing(connection.streams.log, subject, review.encode()))
    await run(new, "import", "-", stdin=text_of((await run(old, "export")).records))
    _, artifact, _, event, *_ = (await run(new, "export")).records
    assert (
        json.loads(event["event"]["body"])["revision"] == artifact["artifact"]["revision"] != receipt.revision
    )


async def test_joins_pauses_schedules_rules_and_delays_come_along_and_need_no_operator(buses):
    async def described(bus):
        subscriptions = [
            each.model_dump(exclude={"pending", "open", "revision"}) for each in await bus.subscriptions()
        ]
        return subscriptions, [each.name for each in await bus.schedules()], await bus.retention()

    async def open_joins(bus):
        return sum(each.open for each in await bus.subscriptions() if each.spec.join)

    old, new = buses
    async with old.bus("ann") as bus:
        await bus.subscribe("joined", ["A", "B"], join=Join(by="key", within=60))
        await bus.subscribe("batched", "A", batch=Batch(size=1, wait=60))
        await bus.subscribe("paused", "A")
        await bus.pause("paused")
        await bus.update("paused", ack_wait=99)
        await bus.schedule("nightly", {"job": "sweep"}, type="Tick", cron="0 3 * * *")
        await bus.retain("Log", max_age="30d")
        await bus.publish({"key": "later"}, type="A", delay=3600)
        await bus.publish({"key": "before"}, type="A")
        await eventually(lambda: open_joins(bus))
        expected = await described(bus)
    lines = (await run(old, "export")).records
    tokens = {"SEMBUS_HTTP_TOKENS": f"a:{'a' * 16},b:{'b' * 16}"}
    await run(new, "import", "-", stdin=text_of(lines), env=tokens)
    async with new.bus("ann") as bus:
        assert await described(bus) == expected
        assert await open_joins(bus) == 0  # an import delivers nothing again
        await bus.publish({"key": "after"}, type="A")
        [waiting] = await eventually(lambda: bus.peek("paused"))
        assert waiting.artifact.payload == {"key": "after"}
    assert contents((await run(new, "export")).records)[::2] == contents(lines)


async def test_delays_and_schedules_keep_their_time_and_what_fell_due_meanwhile_comes_once(buses):
    old, new = buses
    async with old.bus("ann") as bus:
        reminders = await bus.subscribe("reminders", "Reminder")
        await bus.publish("released", type="Reminder", delay=0.1)
        await take(reminders, 1)
        await bus.publish("replaced", type="Reminder", id="r", delay=3600)
        await bus.publish("at once", type="Reminder", id="r")
        meanwhile = await bus.publish("meanwhile", type="Reminder", delay=3600)
        await bus.publish("later", type="Reminder", id="later", delay=7200)
        await bus.publish("effect", type="Note", id="effect", caused_by=[meanwhile])
        await bus.subscribe("ticks", "Tick")
        for name in ("missed", "ticked"):
            hourly = await bus.schedule(name, name, type="Tick", every=3600)
        due = (await bus.get("later")).deliver_at
    lines = (await run(old, "export")).records
    # The import comes an hour and a half later, and of that hour's ticks the old bus had made one.
    late = timedelta(minutes=90)
    for line in lines:
        if line.get("artifact", {}).get("payload") == {"text": "meanwhile"}:
            line["artifact"]["deliver_at"] = (due - late - timedelta(hours=1)).isoformat()
        if "event" in line:
            change = json.loads(line["event"]["body"])
            declared = datetime.fromisoformat(change["declared_at"]) - late
            ticked = (declared + timedelta(hours=1)).isoformat() if change["name"] == "ticked" else None
            line["event"]["body"] = json.dumps(
                change | {"declared_at": declared.isoformat(), "last_tick": ticked}
            )
    await run(new, "import", "-", stdin=text_of(lines))
    async with new.bus("ann") as bus:
        for name, text in (("reminders", "meanwhile"), ("ticks", "missed")):
            await bus.publish("marker", type=name[:-1].title(), delay=0.5)
            got = await take(await bus.subscription(name), 2)
            assert [each.artifact.payload["text"] for each in got] == [text, "marker"]
        assert (await bus.get("later")).deliver_at == due
        assert (await bus.trace("later")).status == "delayed"
        assert (await bus.schedules())[1].next_tick == hourly.next_tick - timedelta(minutes=30)
        assert (await bus.get("effect")).caused_by[0].revision == (await bus.get(meanwhile.id)).revision


async def test_threads_addresses_and_options_come_along_and_a_schedule_says_when_it_ticked(buses):
    old, new = buses
    options = {
        "max_attempts": 9,
        "backoff": 2,
        "rate_limit": "5/s",
        "max_in_flight": 3,
        "description": "Bills",
    }
    async with old.bus("ann") as bus:
        await bus.subscribe("bills", "T", group="desk", **options)
        await bus.configure_group("desk", winners=2)
        await bus.publish("hello", type="T", thread="t", to="ann/bills", hold=True)
        await bus.schedule("often", "tick", type="Tick", every=0.2)
        await eventually(lambda: last_ticks(bus._session.connection))
        expected = [each.spec for each in await bus.subscriptions()], await bus.groups()
    lines = (await run(old, "export")).records
    assert json.loads(lines[-2]["event"]["body"])["last_tick"]
    await run(new, "import", "-", stdin=text_of(lines))
    async with new.bus("ann") as bus:
        assert ([each.spec for each in await bus.subscriptions()], await bus.groups()) == expected
        [artifact] = [each async for each in bus.list("T")]
        await bus._session.call(ROUTER_PROGRESS, ProgressRequest(wait=5))
        assert [await bus.count_queue(name) for name in ("unmatched", "dead", "rejected")] == [0, 0, 0]
        assert (artifact.thread, artifact.to, artifact.hold) == ("t", "ann/bills", True)
    assert contents((await run(new, "export")).records)[0] == contents(lines)[0]

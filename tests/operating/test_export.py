import asyncio
import json

import pytest

from sembus import Batch, Bus, Join
from sembus_core.limits import MAX_HEADER_BYTES
from sembus_core.nats import Outgoing
from tests.retrieval.inprocess import InProcess
from tests.support.cli import sembus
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


async def test_joins_pauses_schedules_rules_and_delays_come_along_and_need_no_operator(buses):
    async def described(bus):
        subscriptions = [each.model_dump(exclude={"pending", "open"}) for each in await bus.subscriptions()]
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
    assert contents((await run(new, "export")).records)[:2] == contents(lines)

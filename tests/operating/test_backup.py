import asyncio
import itertools
import shutil

import pytest

from sembus._backup import restoring
from sembus._backup.folder import Consumers, read_manifest
from sembus._backup.restoring import _mend_consumers
from sembus_core.nats import Connection, Outgoing
from sembus_core.nats.pull import Puller
from sembus_core.nats.snapshots import RestoreLock
from sembus_core.nats.versions import is_at_least
from sembus_core.settings import Settings
from tests.support.cli import sembus
from tests.support.messages import take
from tests.support.stack import Stack, eventually

ENV = {"SEMBUS_EMBEDDER": "none"}


async def run(*args, on, status=0):
    return await asyncio.to_thread(sembus, *args, url=on.url, status=status)


async def streams(stack):
    connection = await Connection.connect(Settings(url=stack.url))
    names = await connection.jetstream.stream_names(">")
    await connection.close()
    return names


@pytest.fixture(scope="module")
def taken(tmp_path_factory):
    """A backup under load: its folder, the deliveries that were done before, and those waiting after."""
    folder = tmp_path_factory.mktemp("taken")

    async def take_it(stack):
        async with stack.bus("ann") as bus:
            busy, _idle = [await bus.subscribe(name, "T") for name in ("busy", "idle")]
            await bus.publish_many(["early"] * 50, type="T")
            done = {delivery.id for delivery in await take(busy, 20)}
            published = []

            async def publish():
                for number in itertools.count():
                    published.append((await bus.publish("load " * 200, type="T", id=f"n{number}")).id)

            async def subscribe():
                for number in itertools.count():
                    await bus.subscribe(f"late{number}", "Late")

            load = [asyncio.create_task(each()) for each in (publish, subscribe)]
            await eventually(lambda: len(published) > 100)
            before = list(published)
            await run("backup", folder / "backup", on=stack)
            for task in load:
                task.cancel()
            assert len(published) > len(before)
            assert "not empty" in (await run("restore", folder / "backup", on=stack, status=1)).err
            assert "new one" in (await run("backup", folder / "backup", on=stack, status=1)).err
            return folder / "backup", done, before

    with Stack(folder / "bus", ["router"], ENV) as stack:
        return asyncio.run(take_it(stack))


async def test_a_backup_under_load_restores_under_running_services_with_no_delivery_missing(taken, tmp_path):
    backup, done, published = taken
    with Stack(tmp_path, ["router", "retrieval"], ENV) as stack:
        await run("restore", backup, on=stack)
        async with stack.bus("ann") as bus:
            await bus.publish("after", type="Late")
            await bus.settle(timeout=90)
            stored = sum(
                row.get("artifact", {}).get("type") == "T" for row in (await run("export", on=stack)).records
            )
            assert (await bus.search("early")).hits
            pending = {each.name: each.pending for each in await bus.subscriptions()}
            busy, idle = [
                await take(await bus.subscribe(name, "T"), pending.pop(name)) for name in ("busy", "idle")
            ]
    assert set(published) <= {delivery.artifact.id for delivery in idle}
    assert len({delivery.id for delivery in idle}) == len({each.artifact.id for each in idle}) == stored
    assert len({delivery.id for delivery in busy} - done) == stored - len(done)
    assert set(pending.values()) == {1}


def cut(path):
    path.write_bytes(path.read_bytes()[:-10])


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


async def test_a_cut_or_damaged_backup_or_another_namespace_changes_nothing(taken, nats_stack, tmp_path):
    harms = [
        ("*-log.tar.s2", cut, "cut or damaged"),
        ("*-deliveries.tar.s2", flip, "cut or damaged"),
        ("*-checkpoints.tar.s2", lambda path: path.unlink(), "is missing"),
        ("backup.json", flip, "cut or damaged"),
        ("SHA256SUMS", cut, "cut or damaged"),
        ("SHA256SUMS", lambda path: path.unlink(), "no finished backup"),
    ]
    for number, (pattern, harm, message) in enumerate(harms):
        copy = shutil.copytree(taken[0], tmp_path / str(number))
        harm(next(copy.glob(pattern)))
        assert message in (await run("restore", copy, on=nats_stack, status=1)).err
    assert "'sembus'" in (await run("restore", taken[0], "--namespace", "other", on=nats_stack, status=1)).err
    assert "no bus" in (await run("backup", tmp_path / "none", on=nats_stack, status=1)).err
    assert await streams(nats_stack) == []


async def test_a_server_that_cannot_read_the_snapshots_is_refused_first(taken, nats_stack, monkeypatch):
    source = read_manifest(taken[0]).server_version
    if not is_at_least(source, "2.15"):
        pytest.skip("every supported server reads this server's snapshots")
    monkeypatch.setattr(restoring, "server_version", lambda client: "2.14.5")
    refusal = (await run("restore", taken[0], on=nats_stack, status=1)).err
    assert source in refusal and "2.14.5" in refusal
    assert await streams(nats_stack) == []


async def test_a_restore_that_was_cut_short_can_be_run_again(taken, nats_stack):
    connection = await Connection.connect(Settings(url=nats_stack.url))
    await RestoreLock(connection).acquire()
    await connection.store(Outgoing(connection.streams.consensus, connection.subjects.consensus(), b"{}"))
    await run("restore", taken[0], on=nats_stack)
    assert not await RestoreLock(connection).is_held()
    assert (await connection.jetstream.state(connection.streams.log)).end > 150
    await connection.close()


async def test_a_consumer_that_was_copied_later_than_its_messages_skips_nothing(nats_stack):
    connection = await Connection.connect(Settings(url=nats_stack.url))
    stream, subject = connection.streams.deliveries("ann", 0), connection.subjects.delivery("ann", 0, "s")
    await connection.store(Outgoing(stream, subject, b"copied"))
    config = {
        "durable_name": "s",
        "ack_policy": "explicit",
        "deliver_policy": "by_start_sequence",
        "opt_start_seq": 4,
    }
    request = {"stream_name": stream.name, "config": config}
    ahead = await connection.jetstream.request(f"CONSUMER.DURABLE.CREATE.{stream.name}.s", request)
    await _mend_consumers(connection, Consumers(stream={"name": stream.name}, consumers=[ahead["config"]]))
    await connection.store(Outgoing(stream, subject, b"routed again"))
    assert [each.data for each in await Puller(connection, stream.name, "s").pull(10, 5)] == [b"routed again"]
    await connection.close()


@pytest.mark.slow
async def test_a_backup_of_one_server_fills_three_and_theirs_fills_one(taken, tmp_path):
    async def idle_ids(stack):
        async with stack.bus("ann") as bus:
            await bus.settle(timeout=120)
            return {each.artifact.id for each in await bus.peek("idle", limit=1000)}

    backup, _, published = taken
    with Stack(tmp_path / "three", ["router", "retrieval"], ENV, servers=3) as three:
        await asyncio.to_thread(sembus, "restore", backup, url=three.url, env={"SEMBUS_REPLICAS": "3"})
        assert set(published[:900]) <= (waiting := await idle_ids(three))
        await run("backup", tmp_path / "again", on=three)
    with Stack(tmp_path / "one", (), ENV) as one:
        await run("restore", tmp_path / "again", on=one)
        one.start("router", "retrieval")
        assert await idle_ids(one) == waiting

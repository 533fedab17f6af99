"""The server's reports leave their stream once they are in the history."""

import asyncio
import json

import pytest

from sembus_core.nats import Connection, Outgoing
from sembus_core.protocol.names import shard_of
from sembus_core.settings import Settings
from sembus_router.delivery import acks
from sembus_router.sharing.checkpoint import Checkpoint
from sembus_router.subscriptions.shares import SHARES
from tests.support.stack import eventually

CHUNK = 4
ROUND = CHUNK * SHARES


async def report(connection, namespace, sequences, name="s"):
    subject = f"$JS.EVENT.METRIC.CONSUMER.ACK.{namespace}~deliveries~ann~{shard_of(name)}.{name}"
    bodies = (json.dumps({"stream_seq": each, "deliveries": 1}).encode() for each in sequences)
    await connection.store_many([Outgoing(connection.streams.acks, subject, body) for body in bodies])


@pytest.fixture
async def connection(nats_stack, monkeypatch):
    monkeypatch.setattr(acks, "_CHUNK", CHUNK)
    monkeypatch.setattr(acks, "_INTERVAL", 0.01)
    monkeypatch.setattr(acks, "_PURGE_STEP", 10)
    connection = await Connection.connect(Settings(url=nats_stack.url))
    yield connection
    await connection.close()


async def test_subscriptions_of_one_stream_share_a_record_and_keep_their_own_answers(connection):
    checkpoint = Checkpoint.empty("log")
    answers = acks.Acks(connection, lambda: checkpoint)
    other = next(name for n in range(100) if shard_of(name := f"t{n}") == shard_of("s"))
    await answers.open()
    await report(connection, "sembus", [1, 2])
    await report(connection, "sembus", [2, 3], other)  # a stream that is made anew repeats its sequences
    await report(connection, "sembus", range(1_000, 1_000 + ROUND))
    moving = asyncio.create_task(answers.run(dict(enumerate(checkpoint.shares))))

    async def purged():
        return (await connection.jetstream.state(connection.streams.acks)).first == CHUNK + ROUND + 1

    try:
        await eventually(purged)
    finally:
        moving.cancel()
    subject = f"sembus.history.answers.ann.{shard_of('s')}.0"
    version, stored = json.loads((await connection.jetstream.last(connection.streams.history, subject)).body)
    assert version == 2
    assert {name: [each[:3] for each in own] for name, own in stored.items()} == {
        "s": [[1, "ack", 1], [2, "ack", 1]],
        other: [[2, "ack", 1], [3, "ack", 1]],
    }
    found = await answers.of({("ann", name): [1, 2, 3] for name in ("s", other)})
    assert [[*map(len, own.values())] for own in found.values()] == [[1, 1, 0], [0, 1, 1]]


async def test_a_purge_waits_its_time_and_spares_what_is_not_moved_or_of_another_bus(connection, monkeypatch):
    checkpoint = Checkpoint.empty("log")
    answers = acks.Acks(connection, lambda: checkpoint)

    async def kept():
        return (await connection.jetstream.request("STREAM.INFO.sembus-acks"))["state"]["messages"]

    async def keeps(count):
        return await kept() == count

    await answers.open()
    await report(connection, "other", [1])
    await report(connection, "sembus", range(1, ROUND + 1))
    moving = asyncio.create_task(answers.run(dict(enumerate(checkpoint.shares))))
    try:
        await eventually(lambda: keeps(2))
        for number in (1, 2):  # the second is moved only after the turn that could have purged the first
            await report(connection, "sembus", range(number * ROUND + 1, (number + 1) * ROUND + 1))
            await eventually(lambda number=number: checkpoint.shares[-1].acks[1] > (number + 1) * SHARES)
        assert await kept() == 2 + 2 * ROUND
        monkeypatch.setattr(acks, "_PURGE_SECONDS", 0)
        await eventually(lambda: keeps(2))
        [found] = (await answers.of({("ann", "s"): range(1, 3 * ROUND + 1)})).values()
        assert [[each.kind for each in own] for own in found.values()] == [["ack"]] * 3 * ROUND
    finally:
        moving.cancel()

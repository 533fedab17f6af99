"""The server's reports leave their stream once they are in the history."""

import asyncio
import json

import pytest

from sembus_core.nats import Connection, Outgoing
from sembus_core.protocol.names import shard_of
from sembus_core.settings import Settings
from sembus_router.delivery import reports as module
from sembus_router.sharing.checkpoint import Checkpoint
from tests.support.stack import eventually


async def report(connection, namespace, sequences, name="s"):
    subject = f"$JS.EVENT.METRIC.CONSUMER.ACK.{namespace}~deliveries~ann~{shard_of(name)}.{name}"
    bodies = (json.dumps({"stream_seq": each, "deliveries": 1}).encode() for each in sequences)
    await connection.store_many([Outgoing(connection.streams.reports, subject, body) for body in bodies])


@pytest.fixture
async def connection(nats_stack, monkeypatch):
    monkeypatch.setattr(module, "_MOVED_AT_ONCE", 4)
    monkeypatch.setattr(module, "_PURGE_SECONDS", 0)
    connection = await Connection.connect(Settings(url=nats_stack.url))
    yield connection
    await connection.close()


async def test_moved_reports_keep_their_subscription_and_a_purge_spares_another_bus(connection):
    checkpoint = Checkpoint.empty("log")
    dispatcher, other_router = (module.Reports(connection, lambda: checkpoint) for _ in range(2))
    neighbour = next(name for n in range(100) if shard_of(name := f"t{n}") == shard_of("s"))
    await dispatcher.open()
    await other_router.open()
    await report(connection, "other", [1])
    await report(connection, "sembus", [1, 2])
    await report(connection, "sembus", [2, 3], neighbour)  # a stream that is made anew repeats its sequences
    following = asyncio.create_task(dispatcher.follow())

    async def only_the_other_bus_is_left():
        return (await connection.jetstream.request("STREAM.INFO.sembus-acks"))["state"]["messages"] == 1

    try:
        await eventually(only_the_other_bus_is_left)
        subject = f"sembus.history.answers.ann.{shard_of('s')}.0"
        version, stored = json.loads(
            (await connection.jetstream.last(connection.streams.history, subject)).body
        )
        assert version == 2
        assert {name: [each[:3] for each in own] for name, own in stored.items()} == {
            "s": [[1, "ack", 1], [2, "ack", 1]],
            neighbour: [[2, "ack", 1], [3, "ack", 1]],
        }
        for reader in (dispatcher, other_router):
            found = await reader.of({("ann", name): [1, 2, 3] for name in ("s", neighbour)})
            assert [[*map(len, own.values())] for own in found.values()] == [[1, 1, 0], [0, 1, 1]]
    finally:
        following.cancel()

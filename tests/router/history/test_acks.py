"""The server's reports leave their stream once they are in the history."""

import asyncio
import json

from sembus_core.nats import Connection, Outgoing
from sembus_core.settings import Settings
from sembus_router.checkpoint import Checkpoint
from sembus_router.history import acks
from sembus_router.subscriptions.shares import SHARES
from tests.support.stack import eventually

CHUNK = 4
ROUND = CHUNK * SHARES


async def report(connection, namespace, sequences):
    subject = f"$JS.EVENT.METRIC.CONSUMER.ACK.{namespace}~deliveries~ann~0.s"
    bodies = (json.dumps({"stream_seq": each, "deliveries": 1}).encode() for each in sequences)
    await connection.store_many([Outgoing(connection.streams.acks, subject, body) for body in bodies])


async def test_a_purge_waits_its_time_and_spares_what_is_not_moved_or_of_another_bus(nats_stack, monkeypatch):
    monkeypatch.setattr(acks, "_CHUNK", CHUNK)
    monkeypatch.setattr(acks, "_INTERVAL", 0.01)
    connection, checkpoint = await Connection.connect(Settings(url=nats_stack.url)), Checkpoint.empty("log")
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
        await connection.close()

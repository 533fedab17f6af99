import json

import pytest

from sembus_core.errors import Conflict, InvalidInput, Unavailable
from sembus_core.nats import Connection, Outgoing, Stream, StreamReader
from sembus_core.nats.refusals import error_from
from sembus_core.settings import Settings
from tests.support.stack import Stack


@pytest.mark.parametrize(("ids", "warm"), [("abc", False), ("aaa", True)])
async def test_a_write_that_nobody_heard_is_not_overtaken(connection, ids, warm):
    """Before a stream has answered, by any later write; afterwards, by a later revision."""
    stream, stored, refusals = Stream("stand-in", ()), [], []

    async def take(message):
        if refusals and message.data == b"0":
            return await connection.send(message.reply, b"", headers={"Status": refusals.pop()})
        stored.append(message.data)
        return await connection.send(message.reply, json.dumps({"seq": len(stored)}).encode())

    async def ensure_stream(*_, **__):
        pass

    connection.jetstream.ensure_stream = ensure_stream
    subject = connection.subjects.namespace
    await connection.subscribe(subject, take)
    if warm:
        await connection.store(Outgoing(stream, subject, b"warm"))
    refusals.append("503")
    messages = [Outgoing(stream, subject, b"%d" % n, {"Sembus-Id": id}) for n, id in enumerate(ids)]
    await connection.store_many(messages)
    assert stored[-3:] == [b"0", b"1", b"2"]


async def test_a_stream_that_another_has_just_made_is_no_overlap(connection, monkeypatch):
    stream, request = connection.streams.deliveries("agent", 0), connection.jetstream.request

    async def come_second(operation, *arguments):
        reply = await request(operation, *arguments)
        if operation == f"STREAM.CREATE.{stream.name}":
            raise error_from({"code": 400, "err_code": 10065, "description": "subjects overlap"})
        return reply

    monkeypatch.setattr(connection.jetstream, "request", come_second)
    assert (await connection.jetstream.ensure_stream(stream)).end == 0
    with pytest.raises(InvalidInput, match="overlap"):
        await connection.jetstream.ensure_stream(Stream("another", stream.subjects))


@pytest.mark.parametrize(
    ("code", "description", "kind"),
    [
        (10005, "no suitable peers for placement, peer offline", Unavailable),
        (10164, "wrong last sequence", Conflict),
    ],
)
def test_a_clusters_refusals_are_not_the_callers_mistake(code, description, kind):
    assert type(error_from({"code": 400, "err_code": code, "description": description})) is kind


async def test_streams_fit_the_limits_of_their_account(tmp_path):
    limits = """
        accounts: {A: {
            users: [{user: a}], jetstream: {max_file: 1GB, max_consumers: 50, max_bytes_required: true}
        }}
        no_auth_user: a
    """
    with Stack(tmp_path, services=(), server_config=limits) as server:
        config = tmp_path / "nats.conf"
        server_limits = 'jetstream { limits { duplicate_window: "10s", max_request_batch: 7 },'
        config.write_text(config.read_text().replace("jetstream {", server_limits, 1))
        server.restart("nats")
        connection = await Connection.connect(Settings(url=server.url))
        streams = connection.streams
        for stream in (streams.log, streams.queues, streams.checkpoints, streams.deliveries("ann", 0)):
            await connection.ensure_stream(stream)
        await connection.reserve.keep()
        subject = connection.subjects.publish("ann", "T")
        await connection.store_many([Outgoing(streams.log, subject, b"x") for _ in range(20)])
        async with StreamReader(connection, streams.log) as reader:
            assert sum([len(messages) async for messages in reader.drain()]) == 20
        await connection.close()


async def test_the_answer_of_a_leader_that_was_cut_off_does_not_count(connection, monkeypatch):
    def info(end, *silent_seconds):
        peers = [{"name": "peer", "active": int(seconds * 1e9)} for seconds in silent_seconds]
        return {"state": {"last_seq": end}, "cluster": {"leader": "me", "replicas": peers}}

    answers, send = [info(5, 6, 6), info(6, 0, 0), None, info(9, 6, 0.2)], connection.send

    async def cluster(subject, body, reply):
        if answer := answers.pop(0):
            await send(reply, json.dumps(answer).encode())

    monkeypatch.setattr(Connection, "clustered", True)
    monkeypatch.setattr(connection, "send", cluster)
    assert (await connection.jetstream.request("STREAM.INFO.any", timeout=2))["state"] == {"last_seq": 9}


def numbered(connection, numbers):
    stream, subject = connection.streams.log, connection.subjects.publish("ann", "T")
    return [Outgoing(stream, subject, b"%d" % n, {"Nats-Msg-Id": f"m{n}"}) for n in numbers]


async def stored_in(connection, stream):
    async with StreamReader(connection, stream) as reader:
        return [each async for messages in reader.drain() for each in messages]


async def test_many_messages_of_a_stream_are_one_batch_and_each_gets_its_sequence(connection):
    log, history = connection.streams.log, connection.streams.history
    for stream in (log, history):
        await connection.ensure_stream(stream)
    messages = numbered(connection, range(1_200))
    messages.insert(7, Outgoing(history, connection.subjects.history("x"), b"row"))
    sequences = await connection.store_many(messages)
    assert sequences.pop(7) == 1
    stored = await stored_in(connection, log)
    assert [(each.sequence, int(each.body)) for each in stored] == list(
        zip(sequences, range(1_200), strict=True)
    )
    assert len({each.headers["Nats-Batch-Id"] for each in stored}) == 2


@pytest.mark.parametrize("atomic", [True, False])
async def test_a_batch_that_the_server_refuses_is_stored_in_order_and_without_repeats(connection, atomic):
    log = connection.streams.log
    await connection.ensure_stream(log)
    await connection.jetstream.update(log, allow_atomic=atomic)
    assert await connection.store_many(numbered(connection, range(20))) == list(range(1, 21))
    assert await connection.store_many(numbered(connection, range(10, 40))) == list(range(11, 41))
    assert [int(each.body) for each in await stored_in(connection, log)] == list(range(40))


async def test_a_batch_whose_acknowledgement_is_lost_is_stored_once(connection, monkeypatch):
    await connection.ensure_stream(connection.streams.log)
    send = connection.send

    async def unanswered(subject, body, reply="", headers=None):
        await send(subject, body, "" if "Nats-Batch-Commit" in (headers or {}) else reply, headers)

    monkeypatch.setattr(connection, "send", unanswered)
    monkeypatch.setattr("sembus_core.nats.store._ACK_TIMEOUT_SECONDS", 0.3)
    assert await connection.store_many(numbered(connection, range(20))) == list(range(1, 21))
    assert len(await stored_in(connection, connection.streams.log)) == 20

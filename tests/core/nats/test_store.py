import json

import pytest

from sembus_core.errors import InvalidInput, Unavailable
from sembus_core.nats import Connection, Outgoing, Stream, StreamReader
from sembus_core.nats.jetstream import Conflict, error_from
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

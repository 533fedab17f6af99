import asyncio
import socket

import pytest
import uvloop

from sembus_core.errors import Unavailable
from sembus_core.nats import Connection, Outgoing, StreamReader, StreamReplaced
from sembus_core.nats.pull import metadata_of
from sembus_core.position import Position
from sembus_core.settings import Settings
from tests.support.stack import eventually


async def write(connection, *bodies, kind="T", headers=None):
    log, subject = connection.streams.log, connection.subjects.publish("ann", kind)
    return await connection.store_many([Outgoing(log, subject, body, dict(headers or {})) for body in bodies])


async def bodies(reader):
    return [message.body async for messages in reader.drain() for message in messages]


def numbers(start, end):
    return [b"%d" % number for number in range(start, end)]


async def test_it_reads_each_message_once_and_in_order_from_its_own_position(connection):
    await write(connection, *numbers(0, 600))
    async with StreamReader(connection, connection.streams.log, after=10) as reader:
        assert await bodies(reader) == numbers(10, 600)
        assert await reader.read(wait=0.01) == []


async def test_it_reaches_the_end_over_erased_messages_and_other_subjects(connection):
    await write(connection, b"wanted", b"erased")
    await write(connection, b"other", kind="U")
    await connection.jetstream.erase(connection.streams.log, 2)
    subject = connection.subjects.publish("*", "T")
    async with StreamReader(connection, connection.streams.log, subject=subject) as reader:
        assert (await bodies(reader), reader.position) == ([b"wanted"], 3)
    position = Position("the test", end=3)
    async with StreamReader(connection, connection.streams.log, subject=subject, after=1) as reader:
        assert (await reader.follow(position), reader.position) == ([], 3)


async def test_the_end_is_not_taken_from_the_servers_count_of_what_is_left(connection, monkeypatch):
    """Now and then it counts messages that were erased while the consumer was made."""

    def two_too_many(message):
        return (place := metadata_of(message))._replace(pending=place.pending + 2)

    monkeypatch.setattr("sembus_core.nats.reader.metadata_of", two_too_many)
    await write(connection, *numbers(0, 3))
    position = Position("the test")
    async with StreamReader(connection, connection.streams.log) as reader:
        assert len(await reader.follow(position)) == 3
        assert position.end == 3
        assert position.likely_end == 5
        assert await reader.follow(position) is None
        assert position.likely_end == 3


async def test_it_carries_on_after_a_restart_of_the_server(server, connection):
    await write(connection, *numbers(0, 5))
    async with StreamReader(connection, connection.streams.log) as reader:
        first = [message.body for message in await reader.read(wait=30, batch=2)]
        await asyncio.to_thread(server.restart, "nats")
        await write(connection, *numbers(5, 8))
        assert first + await bodies(reader) == numbers(0, 8)


async def test_it_refuses_a_stream_that_was_made_anew(connection):
    await write(connection, b"old")
    async with StreamReader(connection, connection.streams.log) as reader:
        await bodies(reader)
        await connection.jetstream.request(f"STREAM.DELETE.{connection.streams.log.name}")
        await write(connection, b"new", b"newer")
        with pytest.raises(StreamReplaced):
            await bodies(reader)


async def test_odd_subjects_and_headers_stop_nothing_and_read_alike_by_pull_and_by_get(server, connection):
    await write(connection, b"", headers={"Status": "408"})
    block = b"NATS/1.0\r\nA:1\r\n B :\t\xc3\xa9\xff \r\nC D: 2\r\n\xff: 3\r\nnone\r\nE: a:b\r\n\r\n"
    subject = connection.subjects.publish("ann", "").encode() + b"\xff"
    with socket.create_connection(("127.0.0.1", server.ports["nats"])) as bare:
        bare.sendall(b'CONNECT {"headers":true,"verbose":false}\r\n')
        bare.sendall(b"HPUB %s %d %d\r\n%sx\r\n" % (subject, len(block), len(block) + 1, block))
        got = await eventually(lambda: connection.jetstream.get(connection.streams.log, 2))
    await write(connection, b"after")
    async with StreamReader(connection, connection.streams.log) as reader:
        pulled = [message async for messages in reader.drain() for message in messages]
    assert [message.body for message in pulled] == [b"", b"x", b"after"]
    assert pulled[1].subject == got.subject
    assert pulled[1].headers == got.headers == {"A": "1", "B": "é�", "E": "a:b"}


def test_under_uvloop_a_closed_socket_is_a_lost_connection(nats_stack):
    async def send_until_it_fails():
        connection = await Connection.connect(Settings(url=nats_stack.url))
        nats_stack.kill("nats")
        with pytest.raises(Unavailable):
            for _ in range(1000):
                await connection.send("anything", bytes(1024 * 1024))
                await asyncio.sleep(0)
        await connection.close()

    uvloop.run(send_until_it_fails())


async def test_readers_of_large_messages_share_one_budget_and_the_server_drops_none(connection, server):
    log, subject = connection.streams.log, connection.subjects.publish("ann", "T")
    await connection.store_many([Outgoing(log, subject, b"x" * 1_000_000) for _ in range(16)])

    async def read_all():
        async with StreamReader(connection, log) as reader:
            return sum([len(messages) async for messages in reader.drain()])

    assert await asyncio.gather(*(read_all() for _ in range(12))) == [16] * 12
    assert "Slow Consumer" not in server.logs("nats")

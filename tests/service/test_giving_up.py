"""A request whose caller no longer waits."""

import asyncio
from contextlib import suppress

import pytest

from sembus import Overloaded, Unavailable
from sembus_core.limits import MAX_REQUESTS_IN_FLIGHT
from sembus_core.nats import Connection
from sembus_core.protocol.base import Empty, Endpoint, Message
from sembus_core.settings import Settings
from sembus_service import dispatcher
from tests.support.stack import eventually


class Job(Message):
    name: str


WORK = Endpoint("embedder", "work", Job, Empty, "")


class Worker:
    """A service whose jobs last until `release` is called, except the one named "quick"."""

    def __init__(self, services, **options):
        self.started, self.ended, self.cancelled = [], [], []
        self._released = False

        async def wire(service):
            service.handle(WORK, self._work, **options)

        services.start("embedder", wire=wire)

    def release(self):
        self._released = True

    async def _work(self, job, _caller):
        self.started.append(job.name)
        try:
            await eventually(lambda: self._released or job.name == "quick")
        except asyncio.CancelledError:
            self.cancelled.append(job.name)
            raise
        self.ended.append(job.name)
        return Empty()


@pytest.fixture
async def connection(services):
    connection = await Connection.connect(Settings(url=services.url, namespace=services.namespace))
    yield connection
    await connection.close()


def begin(connection, names, **options):
    return [asyncio.create_task(connection.call(WORK, Job(name=name), **options)) for name in names]


async def give_up(calls):
    for call in calls:
        call.cancel()
    await asyncio.gather(*calls, return_exceptions=True)


async def test_reads_that_were_given_up_stop_and_do_not_hold_up_the_next_call(services, connection):
    worker = Worker(services, concurrency=2, only_reads=True)
    calls = begin(connection, "abcdefghij")
    await eventually(lambda: len(worker.started) == 2)
    await give_up(calls)
    await connection.call(WORK, Job(name="quick"))
    assert worker.ended == ["quick"] and worker.cancelled == worker.started[:-1]


async def test_a_write_that_has_begun_ends_and_one_that_waits_never_begins(services, connection):
    worker = Worker(services, concurrency=1)
    calls = begin(connection, ["begun", "waiting"])
    await eventually(lambda: worker.started)
    await give_up(calls)
    [last] = begin(connection, ["quick"])
    await connection.call(Endpoint("embedder", "status", Empty, Empty, ""), Empty())
    worker.release()
    await last
    assert worker.ended == ["begun", "quick"]


async def test_a_read_stops_when_its_caller_is_gone_without_a_word(services, connection, monkeypatch):
    monkeypatch.setattr(dispatcher, "_SIGN_OF_LIFE_SECONDS", 0.05)
    worker = Worker(services, only_reads=True)
    [call] = begin(connection, ["orphan"])
    await eventually(lambda: worker.started)
    await connection.close()
    with suppress(Unavailable):
        await call
    await eventually(lambda: worker.cancelled, timeout=20)


async def test_calls_that_timed_out_do_not_count_against_their_retries(services, connection):
    worker = Worker(services)
    for _ in range(4):
        calls = begin(connection, ["timed out"] * 100, silence=0.05)
        errors = await asyncio.gather(*calls, return_exceptions=True)
        assert {type(error) for error in errors} == {Unavailable}
    retries = begin(connection, ["retry"] * 100)
    worker.release()
    await asyncio.gather(*retries)


async def test_the_limit_is_on_the_calls_that_are_awaited(services, connection):
    worker = Worker(services)
    calls = begin(connection, ["slow"] * (MAX_REQUESTS_IN_FLIGHT + 1))
    with pytest.raises(Overloaded):
        await calls.pop()
    worker.release()
    await asyncio.gather(*calls)

"""A log of a test's own, written as a bare client would and read by readers in this process."""

import asyncio
import itertools
from contextlib import AsyncExitStack

import pytest

from sembus_core.log import LogReader, Published
from sembus_core.nats import Connection, Outgoing
from sembus_core.protocol import retention
from sembus_core.protocol.artifacts import digest
from sembus_core.settings import Settings
from tests.support.stack import Stack


class OwnLog(AsyncExitStack):
    def __init__(self, connection, folder):
        super().__init__()
        self.connection = connection
        self._folder = folder
        self._numbers = itertools.count()
        self._following = {}

    async def write(self, subject, body=b"", headers=None):
        connection = self.connection
        body = body.encode() if isinstance(body, str) else body
        subject = f"{connection.settings.namespace}.{subject}"
        return await connection.store(Outgoing(connection.streams.log, subject, body, dict(headers or {})))

    async def publish(self, text, id=None, *, type="T", agent="ann", batch=None, key=None, **headers):
        """Further keywords are headers: `Visible_To` is Sembus-Visible-To."""
        headers |= {"Id": id, "Idempotency_Key": key}
        headers = {f"Sembus-{name.replace('_', '-')}": value for name, value in headers.items() if value}
        subject = f"stage.{agent}.{batch}.{type}" if batch else f"publish.{agent}.{type}"
        return await self.write(subject, text, headers)

    async def commit(self, batch, agent="ann"):
        return await self.write(f"commit.{agent}.{batch}")

    async def forget(self, id, agent="ann"):
        return await self.write(f"forget.{agent}", digest(id))

    async def retain(self, type="T", **bounds):
        change = retention.RuleChange(version=1, type=type, **bounds)
        return await self.write(f"event.{retention.TOPIC}.ann", change.encode())

    async def stored(self):
        """How many messages the stream holds."""
        info = await self.connection.jetstream.request(f"STREAM.INFO.{self.connection.streams.log.name}")
        return info["state"]["messages"]

    async def publish_many(self, count, type="T", batch=None, id="{}"):
        subjects, log = self.connection.subjects, self.connection.streams.log
        subject = subjects.stage("ann", batch, type) if batch else subjects.publish("ann", type)
        return await self.connection.store_many(
            [
                Outgoing(
                    log, subject, b'{"text": "%d", "n": %d}' % (n, n), {"Sembus-Id": id.format(f"{type}{n}")}
                )
                for n in range(count)
            ]
        )

    async def reader(self, folder=None):
        """One that has caught up and follows on. Given the `folder` of a stopped one, it resumes that."""
        log = await LogReader.open(self.connection, self._folder / (folder or str(next(self._numbers))))
        self._following[log] = asyncio.create_task(log.follow())
        self.push_async_callback(self.stop, log)
        await self.caught_up(log)
        return log

    async def stop(self, log):
        if task := self._following.pop(log, None):
            task.cancel()
            [result] = await asyncio.gather(task, return_exceptions=True)
            log.close()
            assert isinstance(result, asyncio.CancelledError), repr(result)

    async def caught_up(self, log):
        end = await log.end()
        await log.progress.reach(end)
        return end

    async def entries(self, log, after=0, **options):
        end = await self.caught_up(log)
        return [entry async for page in log.pages(after, end, **options) for entry in page.entries]

    async def texts(self, log, after=0, **options):
        entries = await self.entries(log, after, **options)
        return [entry.artifact.payload["text"] for entry in entries if isinstance(entry, Published)]

    async def resumed(self):
        """A reader with no page in memory, which must read them from the stream again."""
        folder = f"resumed-{next(self._numbers)}"
        await self.stop(await self.reader(folder))
        return await self.reader(folder)


@pytest.fixture(scope="session")
def log_server(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("server"), services=()) as stack:
        yield stack


@pytest.fixture
async def own(log_server, unique, tmp_path):
    connection = await Connection.connect(Settings.load(url=log_server.url, namespace=unique("log")))
    await connection.ensure_stream(connection.streams.log)
    async with OwnLog(connection, tmp_path) as own:
        yield own
    await connection.close()

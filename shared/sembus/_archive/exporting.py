"""Reading a bus into lines. It needs the streams themselves, and no service."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import TypeAdapter

from sembus._archive.lines import Line
from sembus_core.log import Event, LogReader, Published
from sembus_core.nats import Connection, StreamReader
from sembus_core.protocol import changes, consensus, cortex
from sembus_core.protocol.base import FORMAT_VERSION

_RECORD: TypeAdapter[consensus.AnyRecord] = TypeAdapter(consensus.AnyRecord)
_CORTEX: TypeAdapter[cortex.AnyChange] = TypeAdapter(cortex.AnyChange)


async def export_lines(connection: Connection) -> AsyncIterator[Line]:
    # Noted first, so that every decision which these records call published is in the log's part.
    votes_end = (await connection.jetstream.ensure_stream(connection.streams.consensus, adjust=False)).end
    yield Line(sembus_export=FORMAT_VERSION)
    count = 0
    for part in (_log_lines(connection), _consensus_lines(connection, votes_end)):
        async for line in part:
            count += 1
            yield line
    yield Line(end=count)


async def _log_lines(connection: Connection) -> AsyncIterator[Line]:
    with TemporaryDirectory(prefix="sembus-") as folder:
        log = await LogReader.open(connection, Path(folder))
        end = log.progress.end
        following = asyncio.create_task(log.follow())
        reached = asyncio.create_task(log.progress.until(lambda: log.position >= end, None))
        try:
            # The whole log is read once beforehand, because a tombstone comes after what it covers.
            await asyncio.wait([following, reached], return_when=asyncio.FIRST_COMPLETED)
            if following.done():
                following.result()
            async for page in log.pages(0, end):
                for entry in page.entries:
                    if isinstance(entry, Published):
                        yield Line(artifact=entry.artifact)
                    elif isinstance(entry, Event) and entry.topic == cortex.TOPIC:
                        yield _cortex_line(entry)
            # After all artifacts, so that an import delivers none of them again.
            async for event in log.events(changes.TOPIC, until=end):
                yield Line(
                    subscription=changes.SubscriptionChange.decode(event.body),
                    agent=event.agent,
                    about=event.ref,
                )
        finally:
            for task in (following, reached):
                task.cancel()
            await asyncio.gather(following, reached, return_exceptions=True)
            log.close()


def _cortex_line(event: Event) -> Line:
    change = _CORTEX.validate_json(event.body)
    if isinstance(change, cortex.Observed):
        change = change.model_copy(update={"at": change.at or event.time})
    return Line(cortex=change, agent=event.agent)


async def _consensus_lines(connection: Connection, end: int) -> AsyncIterator[Line]:
    async with StreamReader(connection, connection.streams.consensus) as reader:
        async for messages in reader.drain(end):
            for message in messages:
                if message.sequence <= end:
                    record = _RECORD.validate_json(message.body)
                    yield Line(consensus=record.model_copy(update={"at": record.at or message.time}))

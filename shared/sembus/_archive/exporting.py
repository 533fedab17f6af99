"""Reading a bus into lines. It needs the streams themselves, and no service."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import TypeAdapter

from sembus._archive.lines import Line
from sembus_core.log import Event, Journal, Published
from sembus_core.nats import Link, StreamReader
from sembus_core.protocol import changes, consensus, cortex
from sembus_core.protocol.base import FORMAT_VERSION

_RECORD: TypeAdapter[consensus.AnyRecord] = TypeAdapter(consensus.AnyRecord)
_CORTEX: TypeAdapter[cortex.AnyChange] = TypeAdapter(cortex.AnyChange)


async def export_lines(link: Link) -> AsyncIterator[Line]:
    # Noted first, so that every decision which these records call published is in the log's part.
    votes_end = (await link.jetstream.ensure_stream(link.streams.consensus, adjust=False)).end
    yield Line(sembus_export=FORMAT_VERSION)
    count = 0
    for part in (_log_lines(link), _consensus_lines(link, votes_end)):
        async for line in part:
            count += 1
            yield line
    yield Line(end=count)


async def _log_lines(link: Link) -> AsyncIterator[Line]:
    with TemporaryDirectory(prefix="sembus-") as folder:
        journal = await Journal.open(link, Path(folder))
        end = journal.known_end
        following = asyncio.create_task(journal.follow())
        reached = asyncio.create_task(journal.reach(end))
        try:
            # The whole log is read once beforehand, because a tombstone comes after what it covers.
            await asyncio.wait([following, reached], return_when=asyncio.FIRST_COMPLETED)
            if following.done():
                following.result()
            async for page in journal.pages(0, end):
                for entry in page.entries:
                    if isinstance(entry, Published):
                        yield Line(artifact=entry.artifact)
                    elif isinstance(entry, Event) and entry.topic == cortex.TOPIC:
                        yield _cortex_line(entry)
            # After all artifacts, so that an import delivers none of them again.
            async for event in journal.events(changes.TOPIC, until=end):
                yield Line(subscription=changes.Change.decode(event.body), agent=event.agent, about=event.ref)
        finally:
            for task in (following, reached):
                task.cancel()
            await asyncio.gather(following, reached, return_exceptions=True)
            journal.close()


def _cortex_line(event: Event) -> Line:
    change = _CORTEX.validate_json(event.body)
    if isinstance(change, cortex.Observed):
        change = change.model_copy(update={"at": change.at or event.time})
    return Line(cortex=change, agent=event.agent)


async def _consensus_lines(link: Link, end: int) -> AsyncIterator[Line]:
    async with StreamReader(link, link.streams.consensus) as reader:
        async for messages in reader.drain(end):
            for message in messages:
                if message.sequence <= end:
                    record = _RECORD.validate_json(message.body)
                    yield Line(consensus=record.model_copy(update={"at": record.at or message.time}))

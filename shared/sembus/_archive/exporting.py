"""Reading a bus into lines. It needs the streams themselves, and no service."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import TypeAdapter, ValidationError

from sembus._archive.lines import Line, Original, OtherEvent
from sembus._archive.timers import last_ticks, released_revisions, with_its_times
from sembus_core.errors import InvalidInput, TooLarge
from sembus_core.log import Event, LogReader, Published
from sembus_core.log.codec import HEADERS, encode_artifact, payload_limit
from sembus_core.log.delays import due_ns
from sembus_core.nats import Connection, Stored, StreamReader
from sembus_core.protocol import changes, cortex, retention, working
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.base import FORMAT_VERSION
from sembus_core.protocol.consensus_records import AnyRecord

_RECORD: TypeAdapter[AnyRecord] = TypeAdapter(AnyRecord)
_CORTEX: TypeAdapter[cortex.AnyChange] = TypeAdapter(cortex.AnyChange)
# These belong to the old bus's sequences and history, which do not come along.
_LEFT_OUT = (changes.DUE_TOPIC, retention.EXPIRY_TOPIC, working.NOTE_TOPIC)
_ARTIFACTS_PER_READ = 64
_ENVELOPE = {header.lower() for header in HEADERS.values()}


async def export_lines(connection: Connection) -> AsyncIterator[Line]:
    # Noted first, so that every decision which these records call published is in the log's part.
    votes = await connection.jetstream.ensure_stream(connection.streams.consensus, adjust=False)
    yield Line(sembus_export=FORMAT_VERSION)
    count = 0
    for part in (_log_lines(connection), _consensus_lines(connection, votes.end)):
        async for line in part:
            count += 1
            yield line
    yield Line(end=count)


@asynccontextmanager
async def _whole_log(connection: Connection) -> AsyncIterator[tuple[LogReader, int]]:
    """A reader and the log's end. It has read all once, because a tombstone comes after what it covers."""
    with TemporaryDirectory(prefix="sembus-") as folder:
        log = await LogReader.open(connection, Path(folder))
        end = log.progress.end
        following = asyncio.create_task(log.follow())
        reached = asyncio.create_task(log.progress.until(lambda: log.position >= end, None))
        try:
            await asyncio.wait([following, reached], return_when=asyncio.FIRST_COMPLETED)
            if following.done():
                following.result()
            yield log, end
        finally:
            for task in (following, reached):
                task.cancel()
            await asyncio.gather(following, reached, return_exceptions=True)
            log.close()


async def _log_lines(connection: Connection) -> AsyncIterator[Line]:
    """Subscriptions follow the artifacts, so that an import delivers none again. Timers follow both."""
    ticks = await last_ticks(connection)  # first, so that each of them is in the log's part
    async with _whole_log(connection) as (log, end):
        released = await released_revisions(log, end)
        pending: list[int] = []
        async for page in log.pages(0, end):
            for entry in page.entries:
                if isinstance(entry, Published) and _is_pending(log, entry, released):
                    pending.append(entry.brief.revision)
                elif isinstance(entry, Published):
                    yield await _artifact_line(connection, entry.artifact)
                elif isinstance(entry, Event) and entry.topic == cortex.TOPIC:
                    yield _event_line(entry)
        async for event in log.events("*", until=end):
            if event.topic not in (cortex.TOPIC, changes.SCHEDULE_TOPIC, *_LEFT_OUT):
                yield _event_line(event)
        for start in range(0, len(pending), _ARTIFACTS_PER_READ):
            artifacts = await log.artifacts(pending[start : start + _ARTIFACTS_PER_READ])
            for revision in sorted(artifacts):
                yield await _artifact_line(connection, artifacts[revision])
        async for event in log.events(changes.SCHEDULE_TOPIC, until=end):
            yield _event_line(replace(event, body=with_its_times(event, ticks)))


def _is_pending(log: LogReader, entry: Published, released: set[int]) -> bool:
    """A delay that has not run out. A later revision would have ended it."""
    revision = entry.brief.revision
    return due_ns(entry) is not None and revision not in released and log.current(entry.ref) == revision


async def _artifact_line(connection: Connection, artifact: StoredArtifact) -> Line:
    try:
        encode_artifact(artifact, payload_limit(connection.nc.max_payload))
    except TooLarge:
        message = await connection.jetstream.get(connection.streams.log, artifact.revision)
        if message:
            headers = {name: value for name, value in message.headers.items() if name.lower() in _ENVELOPE}
            return Line(artifact=artifact, original=Original(body=message.body.decode(), headers=headers))
    return Line(artifact=artifact)


def _event_line(event: Event) -> Line:
    """What this release cannot read goes along as it is."""
    with suppress(InvalidInput, ValidationError):
        if event.topic == changes.TOPIC:
            change = changes.SubscriptionChange.decode(event.body)
            return Line(subscription=change, agent=event.agent, about=event.ref)
        if event.topic == cortex.TOPIC:
            seen = _CORTEX.validate_json(event.body)
            if isinstance(seen, cortex.Observed):
                seen = seen.model_copy(update={"at": seen.at or event.time})
            return Line(cortex=seen, agent=event.agent)
    other = OtherEvent.checked(topic=event.topic, body=event.body.decode(errors="replace"))
    return Line(event=other, agent=event.agent, about=event.ref)


async def _consensus_lines(connection: Connection, end: int) -> AsyncIterator[Line]:
    async with StreamReader(connection, connection.streams.consensus) as reader:
        async for messages in reader.drain(end):
            for message in messages:
                if message.sequence <= end:
                    yield _consensus_line(message)


def _consensus_line(message: Stored) -> Line:
    try:
        record = _RECORD.validate_json(message.body)
    except ValidationError:
        raise InvalidInput(
            f"record {message.sequence} of the votes cannot be read; upgrade sembus, or use `sembus backup`"
        ) from None
    return Line(consensus=record.model_copy(update={"at": record.at or message.time}))

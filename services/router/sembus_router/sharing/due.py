"""The log as routing sees it: a delayed artifact stands where it became due, and not where it was stored."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, suppress

from cachetools import LRUCache

from sembus_core.errors import InvalidInput, Unavailable
from sembus_core.fairness import PAGE_ARTIFACTS
from sembus_core.log import Entry, Event, LogReader, Page, Published
from sembus_core.log.delays import due_ns
from sembus_core.nats import Connection
from sembus_core.nats.streams import nanoseconds
from sembus_core.protocol.artifacts import ref_of
from sembus_core.protocol.changes import DUE_TOPIC, Due

_RETRY_SECONDS = 0.2
_LEADER_RETRIES = 50
_CACHED_RECORDS = 1_024


class DueLog:
    def __init__(self, connection: Connection, log: LogReader, report: Callable[[str, str], None]) -> None:
        self._connection = connection
        self._log = log
        self._report = report
        self._cache: LRUCache[int, list[int]] = LRUCache(_CACHED_RECORDS)

    async def pages(
        self,
        after: int,
        until: int | None = None,
        types: frozenset[str] | None = None,
        size: int = PAGE_ARTIFACTS,
    ) -> AsyncIterator[tuple[Page, list[Published]]]:
        """Each page, with what is to be routed there. It outlasts an election, so work in hand is kept."""
        while until is None or after < until:
            with suppress(Unavailable):
                async with aclosing(self._log.pages(after, until, types, size)) as pages:
                    async for page in pages:
                        yield page, await self._to_route(page.entries, types)
                        after = page.position
                return
            task = asyncio.current_task()
            if task and task.cancelling():  # the read failed while the task was being stopped
                raise asyncio.CancelledError
            await asyncio.sleep(_RETRY_SECONDS)

    async def revisions(self, event: Event) -> list[int]:
        """The revisions that a record makes due. A record from a replaced router counts for nothing."""
        revisions = self._cache.get(event.sequence)
        if revisions is None:
            try:
                due = Due.decode(event.body)
            except InvalidInput:
                self._report(f"log record {event.sequence}", "delayed artifacts are due; upgrade the router")
                return []
            revisions = [] if await self._is_preceded(event, due.seen) else sorted(due.revisions)
            self._cache[event.sequence] = revisions
        return revisions

    async def _is_preceded(self, event: Event, after: int) -> bool:
        """Whether another such record lies between `after`, which its writer had read, and this one.

        In a cluster this router may have read the record from a server that is ahead of the leader,
        so it asks until the leader has the record too.
        """
        connection = self._connection
        subject = connection.subjects.event(DUE_TOPIC, event.agent)
        for _ in range(_LEADER_RETRIES):
            first = await connection.jetstream.next(connection.streams.log, after, subject)
            if first and first.sequence <= event.sequence:
                return first.sequence < event.sequence
            await asyncio.sleep(_RETRY_SECONDS)
        return False

    async def _to_route(self, entries: list[Entry], types: frozenset[str] | None) -> list[Published]:
        found = []
        for entry in entries:
            if isinstance(entry, Published):
                if due_ns(entry) is None:
                    found.append(entry)
            elif isinstance(entry, Event) and entry.topic == DUE_TOPIC:
                artifacts = await self._log.artifacts(await self.revisions(entry))
                time_ns = nanoseconds(entry.time.timestamp())
                found += [
                    Published(entry.sequence, ref_of(artifact.producer, artifact.id), artifact, time_ns)
                    for _, artifact in sorted(artifacts.items())
                    if types is None or artifact.type in types
                ]
        return found

"""Going through the current artifacts in the order of the log, a window at a time."""

import asyncio
import itertools
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import NamedTuple

from sembus_core.filters import compile_filter
from sembus_core.limits import MAX_PAGE
from sembus_core.log import ranges
from sembus_core.log.database import Row, State
from sembus_core.log.reader import LogReader
from sembus_core.log.revisions import LAST, Place
from sembus_core.log.shortlist import Shortlist
from sembus_core.pacing import paced
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.reading import Selection

_WINDOW_BYTES = 8 * 1024 * 1024
_COUNTED_ROWS = 4096


@dataclass(frozen=True, slots=True)
class Window:
    found: list[tuple[Row, StoredArtifact]]  # each with the row that gives it its place
    end: Place
    is_last: bool


class _Listed(NamedTuple):
    row: Row  # gives the artifact its place
    current: Row
    scattered: bool  # whether its message lies apart from the others of the window
    passes: bool  # whether it is known to pass the filter without being read


class _Step(NamedTuple):
    listed: list[_Listed]
    end: Place
    is_last: bool


class Listing:
    """The artifacts that existed at the position `until`, each in the place that it had then.

    So each comes once while others write. One that was replaced since comes as it is now.
    """

    def __init__(self, log: LogReader, selection: Selection, agent: str | None, until: int) -> None:
        """With no `agent`, restricted artifacts come too."""
        self._log = log
        self._types = selection.type
        self._where = compile_filter(selection.where) if selection.where else None
        self._shortlist = Shortlist(log, selection, until)
        self._agent = agent
        self._until = until

    async def windows(
        self, start: Place | None = None, backwards: bool = False, size: int = MAX_PAGE
    ) -> AsyncGenerator[Window]:
        """From beyond `start`. They begin at `size` rows, and grow."""
        start = start or ((self._until, LAST) if backwards else (0, 0))
        while True:
            step = await self._step(start, backwards, size)
            yield Window(await self._read(step.listed), step.end, step.is_last)
            if step.is_last:
                return
            start = step.end
            size = min(4 * size, MAX_PAGE)
            await asyncio.sleep(0)

    async def count(self) -> int:
        if self._agent is not None and not self._where:
            return await self._count_rows(self._agent)
        count = 0
        start = (0, 0)
        while True:
            step = await self._step(start, backwards=False, size=MAX_PAGE)
            undecided = [each for each in step.listed if not each.passes]
            count += len(step.listed) - len(undecided) + len(await self._read(undecided))
            if step.is_last:
                return count
            start = step.end
            await asyncio.sleep(0)

    async def _count_rows(self, agent: str) -> int:
        index = self._log.revisions
        count = 0
        for type in set(self._types) if self._types else [None]:
            after = 0
            while after < self._until:
                until = ranges.further(index, type, after, self._until, _COUNTED_ROWS)
                count += ranges.count(index, type, agent, after, until, self._until)
                after = until
                await asyncio.sleep(0)
        return count

    async def _step(self, start: Place, backwards: bool, size: int) -> _Step:
        """The artifacts among the next `size` rows, or among as many as hold `_WINDOW_BYTES`."""
        found = await self._shortlist.beyond(start, size + 1, backwards)
        listed: list[_Listed] = []
        end = start
        taken_bytes = 0
        for number, row in enumerate(found.rows):
            if number == size or taken_bytes > _WINDOW_BYTES:
                return _Step(listed, end, is_last=False)
            end = row.position, row.sequence
            current = self._current(row)
            if current is None:
                continue
            replaced = current is not row
            scattered = replaced or end in found.chosen
            listed.append(_Listed(row, current, scattered, end in found.passing and not replaced))
            taken_bytes += current.size
        return _Step(listed, end, is_last=True)

    def _current(self, row: Row) -> Row | None:
        """The current revision, if this is the artifact's place and it is still one of those listed."""
        current: Row | None = row
        if row.state != State.CURRENT:
            current = self._log.revisions.current_row(row.ref) if row.state > self._until else None
        if current is None or (self._types and current.type not in self._types):
            return None
        return current if self._agent is None or current.is_visible_to(self._agent) else None

    async def _read(self, listed: list[_Listed]) -> list[tuple[Row, StoredArtifact]]:
        """Those that pass the filter."""
        log = self._log
        where = self._where
        messages = await log.messages.of([each.current for each in listed if not each.scattered])
        messages |= await log.messages.at(each.current.sequence for each in listed if each.scattered)
        listed = [each for each in listed if each.current.sequence in messages]

        def decode(each: _Listed) -> StoredArtifact | None:
            return log.artifact_of(each.current, messages[each.current.sequence])

        artifacts = await paced(decode, listed)
        found = [(each.row, artifact) for each, artifact in zip(listed, artifacts, strict=True) if artifact]
        if where is None:
            return found

        def passes(each: tuple[Row, StoredArtifact]) -> bool:
            _, artifact = each
            return where.matches(artifact.payload, artifact.envelope())

        if where.costly:
            return await asyncio.to_thread(list, filter(passes, found))
        return list(itertools.compress(found, await paced(passes, found)))

"""Going through the current artifacts in the order of the log, a window at a time."""

import asyncio
import itertools
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from sembus_core.filters import compile_filter
from sembus_core.limits import MAX_PAGE
from sembus_core.log import ranges
from sembus_core.log.database import Row, State
from sembus_core.log.reader import LogReader
from sembus_core.log.revisions import LAST, Place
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


class Listing:
    """The artifacts that existed at the position `until`, each in the place that it had then.

    So each comes once while others write. One that was replaced since comes as it is now.
    """

    def __init__(self, log: LogReader, selection: Selection, agent: str | None, until: int) -> None:
        """With no `agent`, restricted artifacts come too."""
        self._log = log
        self._types = selection.type
        self._where = compile_filter(selection.where) if selection.where else None
        self._agent = agent
        self._until = until

    async def windows(
        self, start: Place | None = None, backwards: bool = False, size: int = MAX_PAGE
    ) -> AsyncGenerator[Window]:
        """From beyond `start`. They begin at `size` rows, and grow."""
        start = start or ((self._until, LAST) if backwards else (0, 0))
        while True:
            rows = ranges.window(self._log.revisions, self._types, start, self._until, size + 1, backwards)
            pairs = [(row, self._now(row)) for row in rows[:size]]
            sizes = itertools.accumulate(now.size if now else 0 for _, now in pairs)
            pairs = pairs[: 1 + sum(total <= _WINDOW_BYTES for total in sizes)]
            start = pairs[-1][0][:2] if pairs else start
            is_last = len(pairs) == len(rows)
            yield Window(await self._read([(row, now) for row, now in pairs if now]), start, is_last)
            if is_last:
                return
            size = min(4 * size, MAX_PAGE)
            await asyncio.sleep(0)

    async def count(self) -> int:
        if self._where or self._agent is None:
            return sum([len(window.found) async for window in self.windows()])
        index, count = self._log.revisions, 0
        for type in set(self._types) if self._types else [None]:
            after = 0
            while after < self._until:
                until = ranges.further(index, type, after, self._until, _COUNTED_ROWS)
                count += ranges.count(index, type, self._agent, after, until, self._until)
                after = until
                await asyncio.sleep(0)
        return count

    def _now(self, row: Row) -> Row | None:
        """The current revision, if this is the artifact's place and it is still one of those listed."""
        now: Row | None = row
        if row.state != State.CURRENT:
            now = self._log.revisions.current_row(row.ref) if row.state > self._until else None
        if now is None or (self._types and now.type not in self._types):
            return None
        return now if self._agent is None or now.is_visible_to(self._agent) else None

    async def _read(self, pairs: list[tuple[Row, Row]]) -> list[tuple[Row, StoredArtifact]]:
        log = self._log
        messages = await log.messages.of([row for row, now in pairs if now is row])
        messages |= await log.messages.at(now.sequence for row, now in pairs if now is not row)
        pairs = [(row, now) for row, now in pairs if now.sequence in messages]
        artifacts = await paced(lambda pair: log.artifact_of(pair[1], messages[pair[1].sequence]), pairs)
        found = [(row, artifact) for (row, _), artifact in zip(pairs, artifacts, strict=True) if artifact]
        if not (where := self._where):
            return found

        def passes(each: tuple[Row, StoredArtifact]) -> bool:
            return where.matches(each[1].payload, each[1].envelope())

        if where.costly:
            return await asyncio.to_thread(list, filter(passes, found))
        return list(itertools.compress(found, await paced(passes, found)))

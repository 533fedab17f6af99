"""The rows of the log that a filter may pass, found without decoding the others.

The retrieval service knows the values of the artifacts that it has indexed. Whatever it does not cover is
on the shortlist too, so the result is the same however far that service lags, and without it.
"""

import json
from collections.abc import Collection
from dataclasses import dataclass

from sembus_core.errors import SembusError
from sembus_core.log import ranges
from sembus_core.log.database import Row, State
from sembus_core.log.reader import LogReader
from sembus_core.log.revisions import LAST, Place, RevisionIndex
from sembus_core.protocol.reading import CANDIDATES, Candidates, CandidatesRequest, Selection

_SILENCE_SECONDS = 3.0


@dataclass(frozen=True, slots=True)
class Rows:
    rows: list[Row]
    # Of these rows, those that the filter chose from all over the log, and those of them that surely pass.
    chosen: frozenset[Place] = frozenset()
    passing: frozenset[Place] = frozenset()


class Shortlist:
    def __init__(self, log: LogReader, selection: Selection, until: int) -> None:
        self._log = log
        self._selection = selection
        self._until = until
        self._asking = bool(selection.where)

    async def beyond(self, start: Place, limit: int, backwards: bool) -> Rows:
        """The next `limit` rows, whatever their state. Fewer are the last."""
        index = self._log.revisions
        types = self._selection.type
        until = self._until
        candidates = await self._candidates(start, limit, backwards)
        if candidates is None:
            return Rows(ranges.window(index, types, start, until, limit, backwards))

        # A revision that the service no longer has must be known here as replaced.
        await self._log.catch_up()
        chosen = frozenset(candidates.passing + candidates.undecided)
        rows = {
            *_rows_at(index, chosen),
            *_replaced_since(index, types, start, until, limit, backwards),
            *ranges.window(index, candidates.unindexed, start, until, limit, backwards),
            *self._not_yet_indexed(candidates.position, start, limit, backwards),
        }
        return Rows(sorted(rows, reverse=backwards)[:limit], chosen, frozenset(candidates.passing))

    async def _candidates(self, start: Place, limit: int, backwards: bool) -> Candidates | None:
        if not self._asking:
            return None
        request = CandidatesRequest(
            type=self._selection.type,
            where=self._selection.where,
            start=start,
            until=self._until,
            backwards=backwards,
            limit=limit,
        )
        try:
            return await self._log.connection.call(CANDIDATES, request, silence=_SILENCE_SECONDS)
        except SembusError:
            self._asking = False
            return None

    def _not_yet_indexed(self, indexed: int, start: Place, limit: int, backwards: bool) -> list[Row]:
        if indexed >= self._until:
            return []
        if not backwards:
            start = max(start, (indexed, LAST))
        rows = ranges.window(self._log.revisions, self._selection.type, start, self._until, limit, backwards)
        return [row for row in rows if row.position > indexed]


def _rows_at(index: RevisionIndex, places: Collection[Place]) -> list[Row]:
    """A row for each place. One that has expired and is no longer known comes as removed."""
    listed = "SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(?)"
    known = {row[:2]: row for row in index.rows(f"(position, sequence) IN ({listed})", json.dumps([*places]))}
    return [known.get(place) or Row(*place, State.REMOVED, b"", "", 0, None, 0) for place in places]


def _replaced_since(
    index: RevisionIndex, types: Collection[str] | None, start: Place, until: int, limit: int, backwards: bool
) -> list[Row]:
    """As `ranges.window`, but only the rows that were current at `until` and no longer are."""
    beyond, order = ("<", "DESC") if backwards else (">", "ASC")
    condition = f"""state > ?1 AND state > 0 AND +position <= ?1 AND (+position, +sequence) {beyond} (?2, ?3)
        AND (?4 IS NULL OR +type IN (SELECT value FROM json_each(?4)))
        ORDER BY +position {order}, +sequence {order} LIMIT ?5"""
    return index.rows(condition, until, *start, None if types is None else json.dumps([*types]), limit)

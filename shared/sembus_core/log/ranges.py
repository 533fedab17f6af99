"""Stretches of the revision index, each short enough to be read on the event loop."""

import json
from collections.abc import Collection
from typing import NamedTuple

from sembus_core.log.database import Row, State
from sembus_core.log.entries import Forgotten
from sembus_core.log.revisions import LAST, Place, RevisionIndex

_SCANNED_ROWS = 8192


class Removal(NamedTuple):
    sequence: int
    state: int
    forgotten: bool  # or void; else it has expired


def further(index: RevisionIndex, type: str | None, after: int, until: int, rows: int) -> int:
    """The position that lies `rows` rows beyond `after`, at most `until`."""
    query = f"""SELECT position FROM records WHERE position > ?2 {"AND type = ?1" if type else ""}
        ORDER BY position LIMIT 1 OFFSET ?3"""
    return min(until, int(index.value(query, type, after, rows) or until))


def span(
    index: RevisionIndex, after: int, until: int, types: Collection[str] | None, limit: int
) -> tuple[list[Row], list[Forgotten], int]:
    """About `limit` of the rows that readers see after a position, the tombstones among them, and the end."""
    # The end comes nearer until the span has few enough rows to scan, tombstones, and rows to return.
    until = further(index, None, after, until, _SCANNED_ROWS if types else limit)
    nth_tombstone = """SELECT sequence FROM tombstones WHERE expired = ? AND sequence > ?
        ORDER BY sequence LIMIT 1 OFFSET ?"""
    for expired in (0, 1):
        until = min(until, index.value(nth_tombstone, expired, after, limit) or until)
    seen = f"""position > ?1 AND position <= ?2 AND +removed IS NULL AND (state <= {State.OTHER}
        OR state >= 0 AND (?3 IS NULL OR +type IN (SELECT value FROM json_each(?3))))"""
    types_json = None if types is None else json.dumps(list(types))
    nth_row = f"SELECT position FROM records WHERE {seen} ORDER BY position LIMIT 1 OFFSET ?4"
    until = index.value(nth_row, after, until, types_json, limit) or until

    query = "SELECT * FROM tombstones WHERE expired IN (0, 1) AND sequence > ? AND sequence <= ?"
    found = index.db.execute(query, (after, until))
    tombstones = [Forgotten(sequence, ref.hex(), bool(expired)) for sequence, ref, expired in found]
    rows = index.rows(f"{seen} ORDER BY position, sequence", after, until, types_json)
    return rows, tombstones, until


def window(
    index: RevisionIndex,
    types: Collection[str] | None,
    start: Place,
    until: int,
    limit: int,
    backwards: bool = False,
) -> list[Row]:
    """The next rows of these types beyond `start`, up to the position `until`, whatever their state."""
    beyond, order = ("<", "DESC") if backwards else (">", "ASC")
    condition = f"""(position, sequence) {beyond} (?, ?) AND {"+" if backwards else ""}position <= ?
        ORDER BY position {order}, sequence {order} LIMIT ?"""
    if types is None:
        return index.rows(condition, *start, until, limit)
    found = (index.rows(f"type = ? AND {condition}", type, *start, until, limit) for type in set(types))
    return sorted((row for rows in found for row in rows), reverse=backwards)[:limit]


def count(index: RevisionIndex, type: str | None, agent: str, after: int, until: int, as_of: int) -> int:
    """Of the rows between two positions, those that were current at `as_of` and that the agent may see."""
    query = f"""SELECT count(*) FROM records WHERE position > ?2 AND position <= ?3
        AND (state = 0 OR state > ?4) AND (readers IS NULL OR instr(readers, ?5))
        {"AND type = ?1" if type else ""}"""
    return int(index.value(query, type, after, until, as_of, f" {agent} "))


def removals(
    index: RevisionIndex, after: int, limit: int
) -> tuple[list[Removal], list[tuple[int, str]], int]:
    """About `limit` of the rows removed after a sequence, the tombstones of `forget` there, and the end."""
    query = "SELECT removed FROM records WHERE removed > ? ORDER BY removed LIMIT 1 OFFSET ?"
    until = min(index.position, index.value(query, after, limit) or LAST)
    tombstones = [(sequence, ref) for sequence, ref in index.tombstones(after, limit) if sequence <= until]
    if len(tombstones) == limit:
        until, _ = tombstones[-1]
    query = """SELECT sequence, state,
        removed = position OR EXISTS (SELECT 1 FROM tombstones WHERE expired = 0 AND sequence = removed)
        FROM records WHERE removed > ? AND removed <= ? ORDER BY removed != position, sequence"""
    # Void writes come first, because a new reader needs what overtook one to see that it is void.
    return list(map(Removal._make, index.db.execute(query, (after, until)))), tombstones, until

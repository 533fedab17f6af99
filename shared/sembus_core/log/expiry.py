"""Retention in the revision index: the rules, what is due to expire, and what an expiry record removes."""

from collections.abc import Iterator

from sembus_core.log.database import Row, State
from sembus_core.log.entries import Forgotten
from sembus_core.log.revisions import Place, RevisionIndex
from sembus_core.protocol.retention import Expiry, RetentionRule, RuleChange

_SLICE_ROWS = 128
_BATCH_MEMORY_NS = 3600 * 10**9  # how long a second commit is known as such
_PAST_DUE = "type = ? AND position <= ? AND coalesce(due_ns, 0) < ?"


def rules(index: RevisionIndex) -> list[RetentionRule]:
    query = """SELECT type, max_age, revisions, searchable FROM rules
        WHERE max_age IS NOT NULL OR revisions IS NOT NULL OR NOT searchable ORDER BY type"""
    return [
        RetentionRule(type=type, max_age=age, revisions=kept, searchable=searchable)
        for type, age, kept, searchable in index.db.execute(query)
    ]


def has_had_rules(index: RevisionIndex) -> bool:
    return bool(index.value("SELECT 1 FROM rules"))


def horizon(index: RevisionIndex) -> int:
    return index.value("SELECT max(sequence) FROM expiries WHERE until > 0") or 0


def change_rule(index: RevisionIndex, change: RuleChange) -> None:
    index.db.execute("INSERT OR IGNORE INTO rules (type) VALUES (?)", (change.type,))
    for bound in change.model_fields_set & {"max_age", "revisions", "searchable"}:
        index.db.execute(
            f"UPDATE rules SET {bound} = ? WHERE type = ?", (getattr(change, bound), change.type)
        )


def aged(index: RevisionIndex, type: str, until: int, before_ns: int, limit: int) -> tuple[int, int]:
    """Of the first `limit` records that are too old: the position of the last, and their number."""
    if not before_ns:
        return 0, 0
    query = f"SELECT position, time_ns FROM records WHERE {_PAST_DUE} ORDER BY position LIMIT ?"
    last = 0
    count = 0
    for position, time_ns in index.db.execute(query, (type, until, before_ns, limit)):
        if time_ns >= before_ns:
            break
        last = position
        count += 1
    return last, count


def surplus(index: RevisionIndex, row: Row, keep: int, until: int) -> Place | None:
    """What a row leaves without use: itself if it is a repeat, or else the newest revision past the bound."""
    if row.state == State.REPEAT:
        return row.position, row.sequence
    if row.state != State.CURRENT and row.state <= until:
        return None  # its successor tells
    found: Place | None = index.db.execute(
        "SELECT position, sequence FROM records WHERE ref = ? AND state > 0 AND state <= ? "
        "ORDER BY state DESC, position DESC, sequence DESC LIMIT 1 OFFSET ?",
        (row.ref, until, keep - 1),
    ).fetchone()
    return found


def expire(
    index: RevisionIndex, sequence: int, expiry: Expiry
) -> Iterator[tuple[list[int], list[Forgotten]]]:
    """Carry out the record at `sequence` in slices: each gives the sequences removed and artifacts ended."""
    for place in expiry.replaced:
        for row in index.rows("position = ? AND sequence = ? AND state != 0", *place):
            yield from _remove(index, sequence, row)
    too_old = f"{_PAST_DUE} AND time_ns < ? AND position >= ? ORDER BY position LIMIT {_SLICE_ROWS}"
    start = 0
    while True:
        rows = index.rows(too_old, expiry.type, expiry.until, expiry.before_ns, expiry.before_ns, start)
        if not rows:
            break
        start = rows[-1].position
        for row in rows:
            yield from _remove(index, sequence, row)
    _supersede(index, sequence, expiry)


def _remove(index: RevisionIndex, sequence: int, row: Row) -> Iterator[tuple[list[int], list[Forgotten]]]:
    """A revision takes the earlier ones along, of any type, so that none of them becomes current again."""
    ended = []
    values: tuple[object, ...]
    if row.state == State.CURRENT:
        index.db.execute("INSERT INTO tombstones VALUES (?, ?, 1)", (sequence, row.ref))
        ended.append(Forgotten(sequence, row.ref.hex(), expired=True))
        condition = f"ref = ? AND state NOT IN ({State.STAGED}, {State.LASTING}, {State.REMOVED})"
        values = (row.ref,)
    elif row.state > 0:  # a replaced revision
        condition = "ref = ? AND state > 0 AND state <= ? AND +sequence <= ?"
        values = (row.ref, row.state, row.sequence)
    else:
        condition = "position = ? AND sequence = ?"
        values = (row.position, row.sequence)
    while True:
        removed = index.remove(sequence, condition, *values, limit=_SLICE_ROWS)
        if len(removed) < _SLICE_ROWS:
            break
        yield removed, []
    yield removed, ended


def _supersede(index: RevisionIndex, sequence: int, expiry: Expiry) -> None:
    """Earlier expiry records whose bounds this one covers are erased in turn."""
    covered = "FROM expiries WHERE type = ? AND until <= ? AND before_ns <= ?"
    bounds = expiry.type, expiry.until, expiry.before_ns
    index.remove(sequence, f"position IN (SELECT sequence {covered})", *bounds)
    index.db.execute(f"DELETE {covered}", bounds)
    index.db.execute("INSERT INTO expiries VALUES (?, ?, ?, ?)", (sequence, *bounds))


def prune(index: RevisionIndex, until: int, time_ns: int) -> Iterator[None]:
    """Drop, in slices, what is known of the records removed up to a sequence."""
    yield from _delete(index, "records", "position, sequence", "removed <= ?", until)
    yield from _delete(index, "tombstones", "expired, sequence, ref", "expired = 1 AND sequence <= ?", until)
    query = "DELETE FROM batches WHERE committed IS NOT NULL AND touched_ns < ?"
    index.db.execute(query, (time_ns - _BATCH_MEMORY_NS,))


def _delete(index: RevisionIndex, table: str, key: str, condition: str, value: int) -> Iterator[None]:
    query = f"SELECT {key} FROM {table} WHERE {condition} LIMIT {_SLICE_ROWS}"
    while True:
        keys = index.db.execute(query, (value,)).fetchall()
        if not keys:
            return
        placeholders = ", ".join("?" * len(keys[0]))
        index.db.executemany(f"DELETE FROM {table} WHERE ({key}) = ({placeholders})", keys)
        yield

"""What is remembered of the log: which revision is current, where each record is, and what is removed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from sembus_core.log.database import ROW, Row, State, delete_database, open_database
from sembus_core.log.entries import Published
from sembus_core.log.links import link_columns, pass_on_corrections
from sembus_core.log.threads import thread_columns
from sembus_core.nats.streams import nanoseconds

Place = tuple[int, int]  # a row's position and sequence
LAST = 2**63 - 1  # SQLite's largest integer, which is beyond every position

_RECENT_TOMBSTONES = 50_000


class Head(NamedTuple):
    """A current revision."""

    position: int
    sequence: int
    ref: bytes
    key: bytes | None


class Batch(NamedTuple):
    first: int = 0  # the sequence of its first staged message; 0 if none was seen
    committed: int | None = None
    documents: int = 0
    size: int = 0

    @property
    def is_open(self) -> bool:
        return bool(self.first) and self.committed is None


class RevisionIndex:
    """`database.py` describes the columns. A `+` before one in a query keeps SQLite from using its index."""

    def __init__(self, path: Path, epoch: str, end: int) -> None:
        self.path = path
        self.db = open_database(path, epoch, end)
        self._load()

    def _load(self) -> None:
        self.position: int
        self.gap: int  # the last sequence that was erased before it could be read
        self.position, self.gap = self.db.execute("SELECT position, gap FROM meta").fetchone()
        # The tombstones after `_floor` are in memory, which serves all readers but those far behind.
        self._forgotten: dict[str, int] = {}
        self._floor: int = self.value("SELECT max(sequence) FROM tombstones WHERE expired = 0") or 0

    def close(self) -> None:
        self.db.close()

    def discard(self) -> None:
        self.close()
        delete_database(self.path)

    def value(self, query: str, *values: object) -> Any:
        found = self.db.execute(query, values).fetchone()
        return found[0] if found else None

    def rows(self, condition: str, *values: object) -> list[Row]:
        return list(map(Row._make, self.db.execute(f"SELECT {ROW} FROM records WHERE {condition}", values)))

    @contextmanager
    def advancing(self, position: int) -> Iterator[None]:
        """Take in the records up to `position`, all or none."""
        try:
            with self.db:
                yield
                self.db.execute("UPDATE meta SET position = ?, gap = ?", (position, self.gap))
        except BaseException:
            self._load()
            raise
        self.position = position

    # Writing, for the fold alone.

    def add(
        self,
        entry: Published,
        ref: bytes,
        state: int,
        size: int,
        key: bytes | None = None,
        alias: bytes | None = None,
    ) -> None:
        artifact = entry.brief
        readers = None
        if artifact.visible_to is not None:
            names = " ".join([artifact.producer, *artifact.visible_to])
            readers = f" {names} "
        due_ns = None
        if artifact.deliver_at:
            due_ns = nanoseconds(artifact.deliver_at.timestamp())
            due_ns = min(max(due_ns, 0), LAST)
        self.db.execute(
            "INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?, ?, ?, ?, ?)",
            (
                entry.sequence,
                artifact.revision,
                state,
                ref,
                artifact.type,
                size,
                readers,
                entry.time_ns,
                due_ns,
                key,
                alias,
                *thread_columns(self.db, artifact),
                *link_columns(artifact),
            ),
        )

    def add_new(self, entries: list[tuple[Published, int]]) -> bool:
        """Add public artifacts, each with its size, unless the index knows one of them already."""
        refs = [bytearray.fromhex(entry.ref) for entry, _ in entries]  # sqlite3 binds these faster than bytes
        known = f"SELECT 1 FROM records WHERE state = 0 AND ref IN ({','.join('?' * len(refs))})"
        has_repeats = len({entry.ref for entry, _ in entries}) < len(refs)
        if has_repeats or self.value(known, *refs):
            return False
        self.db.executemany(
            "INSERT INTO records (position, sequence, state, ref, type, size, time_ns) "
            "VALUES (?1, ?1, 0, ?2, ?3, ?4, ?5)",
            [
                (entry.sequence, ref, entry.brief.type, size, entry.time_ns)
                for ref, (entry, size) in zip(refs, entries, strict=True)
            ],
        )
        return True

    def mention(
        self,
        place: Place,
        state: State,
        ref: str | None,
        size: int,
        time_ns: int = 0,
        type: str | None = None,
    ) -> None:
        """Note a record that is no revision. With a `ref`, it is erased with that artifact."""
        self.db.execute(
            "INSERT INTO records (position, sequence, state, ref, type, size, time_ns) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)",
            (*place, int(state), ref and bytes.fromhex(ref), type, size, time_ns),
        )

    def replace(self, head: Head, position: int) -> None:
        query = "UPDATE records SET state = ?, alias = NULL WHERE position = ? AND sequence = ?"
        self.db.execute(query, (position, head.position, head.sequence))

    def remove(self, sequence: int, condition: str, *values: object, limit: int = -1) -> list[int]:
        """Mark rows as to be erased, and return their sequences."""
        query = (
            f"SELECT position, sequence FROM records WHERE +removed IS NULL AND {condition} LIMIT {limit:d}"
        )
        found = self.db.execute(query, values).fetchall()
        self.db.executemany(
            "UPDATE records SET removed = ?3, type = NULL, alias = NULL, thread = NULL, "
            f"state = CASE WHEN state < 0 THEN state ELSE {State.REMOVED} END "
            "WHERE position = ?1 AND sequence = ?2",
            [(*place, sequence) for place in found],
        )
        return [removed for _position, removed in found]

    def forget(self, ref: str, sequence: int) -> None:
        pass_on_corrections(self.db, bytes.fromhex(ref))
        self.db.execute("INSERT INTO tombstones VALUES (?, ?, 0)", (sequence, bytes.fromhex(ref)))
        self.remove(sequence, "ref = ?", bytes.fromhex(ref))
        if len(self._forgotten) >= _RECENT_TOMBSTONES:
            self._floor = max(self._forgotten.values())
            self._forgotten = {}
        self._forgotten[ref] = sequence

    def note_change(self, topic: str, sequence: int) -> None:
        self.db.execute("INSERT OR REPLACE INTO topics VALUES (?, ?)", (topic, sequence))

    def stage(self, batch: str, sequence: int, time_ns: int, size: int) -> None:
        self.db.execute(
            "INSERT INTO batches VALUES (?1, ?2, ?3, NULL, 1, ?4) "
            "ON CONFLICT (batch) DO UPDATE SET touched_ns = ?3, count = count + 1, size = size + ?4",
            (batch, sequence, time_ns, size),
        )

    def unstage(self, sequence: int) -> bool:
        """Make way for a staged message's row at its commit. False if it was forgotten meanwhile."""
        query = "DELETE FROM records WHERE position = ?1 AND sequence = ?1 AND removed IS NULL"
        return self.db.execute(query, (sequence,)).rowcount > 0

    def commit(self, batch: str, sequence: int) -> None:
        self.db.execute("UPDATE batches SET committed = ? WHERE batch = ?", (sequence, batch))

    def drop_batch(self, batch: str) -> None:
        """The change is committed with the next step of the fold."""
        self.db.execute("DELETE FROM batches WHERE batch = ?", (batch,))

    # Reading.

    def head(self, ref: bytes) -> Head | None:
        query = "SELECT position, sequence, ref, key FROM records WHERE ref = ? AND state = 0"
        found = self.db.execute(query, (ref,)).fetchone()
        return Head._make(found) if found else None

    def head_by_alias(self, alias: bytes) -> Head | None:
        query = "SELECT position, sequence, ref, key FROM records WHERE alias = ?"
        found = self.db.execute(query, (alias,)).fetchone()
        return Head._make(found) if found else None

    def current(self, ref: str) -> int | None:
        head = self.head(bytes.fromhex(ref))
        return head.sequence if head else None

    def current_row(self, ref: bytes) -> Row | None:
        return next(iter(self.rows("ref = ? AND state = 0", ref)), None)

    def state(self, ref: str, revision: int) -> int | None:
        """The `state` column of one of the artifact's messages. None if there is none, or it is removed."""
        query = "SELECT state FROM records WHERE ref = ?1 AND sequence = ?2 AND removed IS NULL"
        # Most messages are not staged, and the primary key finds those at once.
        found: int | None = self.value(f"{query} AND position = ?2", bytes.fromhex(ref), revision)
        return self.value(query, bytes.fromhex(ref), revision) if found is None else found

    def holds(self, revision: int) -> bool:
        """Whether it was published by itself, and is not removed."""
        query = "SELECT 1 FROM records WHERE position = ?1 AND sequence = ?1 AND state >= 0"
        return 0 < revision <= self.position and bool(self.value(query, revision))

    def last_change(self, topic: str | None) -> int:
        return self.value("SELECT position FROM topics WHERE topic = ?", topic) or 0

    def is_void(self, sequence: int) -> bool:
        query = f"SELECT 1 FROM records WHERE position = ?1 AND sequence = ?1 AND state = {State.REPEAT}"
        return bool(self.value(query, sequence))

    def counted(self, ref: str, revision: int) -> bool:
        """Whether it is a revision, current or not, and no repeat."""
        state = self.state(ref, revision)
        return state is not None and state >= State.CURRENT

    def history(self, ref: bytes, agent: str, before: int, limit: int) -> list[tuple[int, str, int]]:
        """The revisions that an agent may see, newest first, each with its type and time."""
        query = (
            "SELECT sequence, type, time_ns FROM records WHERE ref = ? AND state {} AND removed IS NULL "
            "AND sequence < ? AND (readers IS NULL OR instr(readers, ?)) ORDER BY state DESC LIMIT ?"
        )
        values = ref, before, f" {agent} ", limit
        found = [row for state in ("= 0", "> 0") for row in self.db.execute(query.format(state), values)]
        return sorted(found, reverse=True)[:limit]

    def records(self, ref: str, before: int) -> list[int]:
        query = "SELECT sequence FROM records WHERE ref = ? AND sequence < ?"
        return [sequence for (sequence,) in self.db.execute(query, (bytes.fromhex(ref), before))]

    def is_forgotten(self, ref: str | None, sequence: int) -> bool:
        if ref is None:
            return False
        if ref in self._forgotten or sequence >= self._floor:
            return self._forgotten.get(ref, 0) > sequence
        query = "SELECT 1 FROM tombstones INDEXED BY forgotten WHERE ref = ? AND sequence > ? AND expired = 0"
        return bool(self.value(query, bytes.fromhex(ref), sequence))

    def tombstones(self, after: int, limit: int) -> list[tuple[int, str]]:
        """The sequences and refs of the tombstones that `forget` wrote. Those of expiry are left out."""
        query = """SELECT sequence, ref FROM tombstones WHERE expired = 0 AND sequence > ?
            ORDER BY sequence LIMIT ?"""
        return [(sequence, ref.hex()) for sequence, ref in self.db.execute(query, (after, limit))]

    def batch(self, batch: str) -> Batch:
        query = "SELECT first, committed, count, size FROM batches WHERE batch = ?"
        found = self.db.execute(query, (batch,)).fetchone()
        return Batch._make(found) if found else Batch()

    def abandoned(self, before_ns: int) -> list[str]:
        query = "SELECT batch FROM batches WHERE committed IS NULL AND touched_ns < ?"
        return [batch for (batch,) in self.db.execute(query, (before_ns,))]

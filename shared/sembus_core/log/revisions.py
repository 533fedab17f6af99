"""What must be remembered of the log to read the next record: revisions, keys, batches and tombstones.

It is a cache, and holds hashes and numbers but none of the users' text.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sembus_core.protocol.artifacts import digest

_LAYOUT = 1
_SCHEMA = """
CREATE TABLE meta (epoch TEXT, layout INTEGER, position INTEGER);
CREATE TABLE records (
    ref BLOB, sequence INTEGER, counts INTEGER, key BLOB, PRIMARY KEY (ref, sequence)
) WITHOUT ROWID;
CREATE TABLE tombstones (sequence INTEGER PRIMARY KEY, ref TEXT);
CREATE TABLE batches (batch TEXT PRIMARY KEY, first INTEGER, touched_ns INTEGER, committed INTEGER);
"""


class RevisionIndex:
    def __init__(self, path: Path, epoch: str, end: int) -> None:
        """Open the file, or start it afresh if it is damaged, of another log, or ahead of this one."""
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._connect()
            meta = self._db.execute("SELECT epoch, layout, position FROM meta").fetchone()
            if meta and meta[:2] == (epoch, _LAYOUT) and meta[2] <= end:
                self._load()
                return
        except sqlite3.DatabaseError:
            pass
        self.discard()
        self._connect()
        self._db.executescript(_SCHEMA)
        with self._db:
            self._db.execute("INSERT INTO meta VALUES (?, ?, 0)", (epoch, _LAYOUT))
        self._load()

    def _connect(self) -> None:
        self._db = sqlite3.connect(self._path)
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "PRAGMA cache_size = -65536; PRAGMA wal_autocheckpoint = 16384;"
        )

    def _load(self) -> None:
        self.position: int = self._db.execute("SELECT position FROM meta").fetchone()[0]
        query = "SELECT ref, sequence FROM tombstones ORDER BY sequence"
        self._forgotten: dict[str, int] = dict(self._db.execute(query))

    def close(self) -> None:
        if hasattr(self, "_db"):
            self._db.close()

    def discard(self) -> None:
        self.close()
        for suffix in ("", "-wal", "-shm"):
            self._path.with_name(self._path.name + suffix).unlink(missing_ok=True)

    @contextmanager
    def advancing(self, position: int) -> Iterator[None]:
        """Take in the records up to `position`, all or none."""
        try:
            with self._db:
                yield
                self._db.execute("UPDATE meta SET position = ?", (position,))
        except BaseException:
            self._load()
            raise
        self.position = position

    def admit(self, ref: str, revision: int, key: str | None) -> bool:
        """Note a revision, and say whether it counts: one that repeats the current key does not."""
        hashed = None if key is None else bytes.fromhex(digest(key))
        counts = hashed is None or (head := self._head(ref)) is None or head[1] != hashed
        row = bytes.fromhex(ref), revision, counts, hashed
        self._db.execute("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?)", row)
        return counts

    def counted(self, ref: str, revision: int) -> bool:
        """What `admit` said."""
        query = "SELECT 1 FROM records WHERE ref = ? AND sequence = ? AND counts"
        return self._db.execute(query, (bytes.fromhex(ref), revision)).fetchone() is not None

    def mention(self, ref: str, sequence: int) -> None:
        """Note a record that is no revision, but must be erased with the artifact."""
        query = "INSERT OR IGNORE INTO records VALUES (?, ?, 0, NULL)"
        self._db.execute(query, (bytes.fromhex(ref), sequence))

    def current(self, ref: str) -> int | None:
        return head[0] if (head := self._head(ref)) else None

    def _head(self, ref: str) -> tuple[int, bytes | None] | None:
        head: tuple[int, bytes | None] | None = self._db.execute(
            "SELECT sequence, key FROM records WHERE ref = ? AND sequence > ? AND counts "
            "ORDER BY sequence DESC LIMIT 1",
            (bytes.fromhex(ref), self._forgotten.get(ref, 0)),
        ).fetchone()
        return head

    def forget(self, ref: str, sequence: int) -> None:
        self._db.execute("INSERT OR IGNORE INTO tombstones VALUES (?, ?)", (sequence, ref))
        self._forgotten[ref] = sequence

    def is_forgotten(self, ref: str | None, sequence: int) -> bool:
        return ref is not None and self._forgotten.get(ref, 0) > sequence

    def tombstones(self, after: int, limit: int) -> list[tuple[int, str]]:
        query = "SELECT sequence, ref FROM tombstones WHERE sequence > ? ORDER BY sequence LIMIT ?"
        return self._db.execute(query, (after, limit)).fetchall()

    def records(self, ref: str, before: int) -> list[int]:
        query = "SELECT sequence FROM records WHERE ref = ? AND sequence < ?"
        return [sequence for (sequence,) in self._db.execute(query, (bytes.fromhex(ref), before))]

    def stage(self, batch: str, sequence: int, time_ns: int) -> None:
        self._db.execute(
            "INSERT INTO batches VALUES (?1, ?2, ?3, NULL) ON CONFLICT (batch) DO UPDATE SET touched_ns = ?3",
            (batch, sequence, time_ns),
        )

    def commit(self, batch: str, sequence: int) -> None:
        query = "UPDATE batches SET committed = ? WHERE batch = ? AND committed IS NULL"
        self._db.execute(query, (sequence, batch))

    def batch(self, batch: str) -> tuple[int, int | None]:
        """The sequences of its first staged message (0 if none was seen) and of its commit."""
        query = "SELECT first, committed FROM batches WHERE batch = ?"
        found: tuple[int, int | None] | None = self._db.execute(query, (batch,)).fetchone()
        return found or (0, None)

    def abandoned(self, before_ns: int) -> list[str]:
        query = "SELECT batch FROM batches WHERE committed IS NULL AND touched_ns < ?"
        return [batch for (batch,) in self._db.execute(query, (before_ns,))]

    def drop_batch(self, batch: str) -> None:
        with self._db:
            self._db.execute("DELETE FROM batches WHERE batch = ?", (batch,))

"""The SQLite file under the revision index: a cache of names, hashes and numbers, with no users' text."""

import sqlite3
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

_LAYOUT = 6  # raise it with each change to the schema, so that the file is built again
_SCHEMA = """
CREATE TABLE meta (epoch TEXT, layout INTEGER, position INTEGER, gap INTEGER);
CREATE TABLE records (
    position INTEGER,  -- where it takes effect: for a staged message, at its commit
    sequence INTEGER,  -- of its message
    state INTEGER,     -- a State, or the position at which this revision stopped being the current one
    ref BLOB,
    type TEXT,
    size INTEGER,
    readers TEXT,      -- each between spaces; null if everyone may see it
    time_ns INTEGER,
    due_ns INTEGER,
    key BLOB,
    alias BLOB,        -- what stands for the id of a message that has only a key
    removed INTEGER,   -- the sequence of the tombstone or the expiry, after which it is to be erased
    thread BLOB,       -- the digest of its thread's name; an answer that names none has its question's
    thread_owner TEXT, -- as its producer claims
    follows INTEGER,   -- of an answer or a handler's output in a thread: the revision that led to it, or 0
    causes BLOB,       -- the refs of what led to it, one after another
    corrects BLOB,     -- and of what it supersedes
    PRIMARY KEY (position, sequence)
) WITHOUT ROWID;
CREATE INDEX by_ref ON records (ref, state) WHERE ref IS NOT NULL;
CREATE INDEX by_type ON records (type) WHERE type IS NOT NULL;
CREATE INDEX by_thread ON records (thread, thread_owner) WHERE thread IS NOT NULL;
CREATE INDEX by_alias ON records (alias) WHERE alias IS NOT NULL;
CREATE INDEX by_replacement ON records (state) WHERE state > 0;
CREATE INDEX correcting ON records (state) WHERE corrects IS NOT NULL;
CREATE INDEX by_removal ON records (removed) WHERE removed IS NOT NULL;
CREATE TABLE tombstones (sequence INTEGER, ref BLOB, expired INTEGER, PRIMARY KEY (expired, sequence, ref))
    WITHOUT ROWID;
CREATE INDEX forgotten ON tombstones (ref, sequence) WHERE expired = 0;
CREATE TABLE batches (
    batch TEXT PRIMARY KEY, first INTEGER, touched_ns INTEGER, committed INTEGER, count INTEGER, size INTEGER
);
CREATE INDEX open_batches ON batches (touched_ns) WHERE committed IS NULL;
CREATE TABLE inherited (
    correction BLOB, via BLOB, target BLOB, recorded INTEGER, PRIMARY KEY (correction, via, target)
) WITHOUT ROWID;
CREATE TABLE topics (topic TEXT PRIMARY KEY, position INTEGER);  -- of its last event that is never erased
CREATE TABLE rules (type TEXT PRIMARY KEY, max_age REAL, revisions INTEGER, searchable INTEGER DEFAULT 1);
CREATE TABLE expiries (sequence INTEGER PRIMARY KEY, type TEXT, until INTEGER, before_ns INTEGER);
"""


class State(IntEnum):
    CURRENT = 0
    REPEAT = -1  # of the current key, or a void conditional write: it counts for nothing
    STAGED = -2
    OTHER = -3  # an event, or a message that cannot be read
    LASTING = -4  # an event that outlives its artifact's expiry
    REMOVED = -5  # a revision that is forgotten or has expired


class Row(NamedTuple):
    """A message of the log."""

    position: int
    sequence: int
    state: int
    ref: bytes
    type: str
    size: int
    readers: str | None
    time_ns: int

    @property
    def place(self) -> tuple[int, int]:
        return self.position, self.sequence

    def is_visible_to(self, agent: str) -> bool:
        return self.readers is None or f" {agent} " in self.readers


ROW = ", ".join(Row._fields)


def open_database(path: Path, epoch: str, end: int) -> sqlite3.Connection:
    """Open the file, or start it afresh if it is damaged, of another log, or ahead of this one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    db = sqlite3.connect(path)
    try:
        meta = _tuned(db).execute("SELECT epoch, layout, position FROM meta").fetchone()
        if meta:
            its_epoch, layout, position = meta
            if its_epoch == epoch and layout == _LAYOUT and position <= end:
                return db
    except sqlite3.DatabaseError:
        pass
    db.close()
    delete_database(path)
    db = _tuned(sqlite3.connect(path))
    db.executescript(_SCHEMA)
    with db:
        db.execute("INSERT INTO meta VALUES (?, ?, 0, 0)", (epoch, _LAYOUT))
    return db


def _tuned(db: sqlite3.Connection) -> sqlite3.Connection:
    # Each artifact dirties a random page of `by_ref`, so small pages mean less to write.
    db.executescript(
        "PRAGMA page_size = 2048; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
        "PRAGMA cache_size = -16384; PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = 8388608;"
    )
    return db


def checkpoint(path: Path) -> None:
    """Move the write-ahead log into the file. It waits for the disk, so it has a connection of its own."""
    db = sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True)
    try:
        db.execute("PRAGMA wal_checkpoint(PASSIVE)")
    finally:
        db.close()


def delete_database(path: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)

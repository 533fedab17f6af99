"""Where each thread's artifacts are in the log. The index takes a producer's word for whose thread it is."""

import sqlite3
from typing import NamedTuple

from sembus_core.log.entries import Brief
from sembus_core.protocol.artifacts import StoredArtifact, digest


class ThreadId(NamedTuple):
    name_digest: bytes
    owner: str

    @classmethod
    def of(cls, name: str, owner: str) -> "ThreadId":
        return cls(bytes.fromhex(digest(name)), owner)


class ThreadRow(NamedTuple):
    position: int
    revision: int
    state: int
    type: str
    time_ns: int
    follows: int | None  # None for a message that the thread's owner wrote by itself
    readers: str | None

    def is_visible_to(self, agent: str) -> bool:
        return self.readers is None or f" {agent} " in self.readers


_ROW = "position, sequence, state, type, time_ns, follows, readers"


def thread_columns(
    db: sqlite3.Connection, artifact: Brief | StoredArtifact
) -> tuple[bytes | None, str | None, int | None]:
    """An artifact's `thread`, `thread_owner` and `follows` in the index."""
    if isinstance(artifact, Brief):
        return None, None, None
    question = artifact.reply_to
    if artifact.thread is None:
        asked_in = question and thread_at(db, question.revision)
        return (*asked_in, question.revision) if question and asked_in else (None, None, None)
    thread = ThreadId.of(artifact.thread, artifact.thread_owner or artifact.producer)
    if question:
        return *thread, question.revision
    if artifact.thread_owner:
        return *thread, max((cause.revision for cause in artifact.caused_by), default=0)
    return *thread, None


def thread_at(db: sqlite3.Connection, revision: int) -> ThreadId | None:
    """The thread of an artifact that was published by itself."""
    query = (
        "SELECT thread, thread_owner FROM records WHERE position = ?1 AND sequence = ?1 AND thread NOT NULL"
    )
    found = db.execute(query, (revision,)).fetchone()
    return ThreadId(*found) if found else None


def thread_row(db: sqlite3.Connection, thread: ThreadId, revision: int) -> ThreadRow | None:
    """None if that revision is not in the thread."""
    query = f"""SELECT {_ROW} FROM records
        WHERE position = ?1 AND sequence = ?1 AND thread = ?2 AND thread_owner = ?3"""
    found = db.execute(query, (revision, *thread)).fetchone()
    return ThreadRow(*found) if found else None


def thread_rows(
    db: sqlite3.Connection, thread: ThreadId, before: tuple[int, int], limit: int
) -> list[ThreadRow]:
    """A thread's revisions before a position and sequence, the latest first."""
    query = f"""SELECT {_ROW} FROM records INDEXED BY by_thread
        WHERE thread = ? AND thread_owner = ? AND (position, sequence) < (?, ?) AND state >= 0
        ORDER BY position DESC, sequence DESC LIMIT ?"""
    return list(map(ThreadRow._make, db.execute(query, (*thread, *before, limit))))

"""What artifacts say of each other, by their refs: what led to one, and what it corrects."""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from sembus_core.log.entries import Brief
from sembus_core.log.threads import ThreadId
from sembus_core.protocol.artifacts import ArtifactName, StoredArtifact

_REF_BYTES = 16


class Inherited(NamedTuple):
    """`correction` supersedes `target` too, because it names `via`, which did and was forgotten."""

    correction: bytes
    via: bytes
    target: bytes


def link_columns(artifact: Brief | StoredArtifact) -> tuple[bytes | None, bytes | None]:
    """An artifact's `causes` and `corrects` in the index."""
    if isinstance(artifact, Brief):
        return None, None
    question = [artifact.reply_to] if artifact.reply_to else []
    return _packed([*artifact.caused_by, *question]), _packed(artifact.supersedes)


def _packed(names: Iterable[ArtifactName]) -> bytes | None:
    return bytes.fromhex("".join({name.ref: None for name in names})) or None


def _unpacked(refs: bytes) -> list[bytes]:
    return [refs[start : start + _REF_BYTES] for start in range(0, len(refs), _REF_BYTES)]


def thread_refs(db: sqlite3.Connection, thread: ThreadId) -> list[bytes]:
    query = "SELECT ref FROM records WHERE thread = ? AND thread_owner = ? ORDER BY position"
    return [ref for (ref,) in db.execute(query, thread)]


def add_effects(db: sqlite3.Connection, refs: dict[bytes, None], after: int, until: int) -> None:
    """Add to `refs` what they led to between two positions, at any remove."""
    query = "SELECT ref, causes FROM records WHERE position > ? AND position <= ? AND causes NOT NULL"
    for ref, causes in db.execute(f"{query} ORDER BY position, sequence", (after, until)):
        if any(cause in refs for cause in _unpacked(causes)):
            refs[ref] = None


def pass_on_corrections(db: sqlite3.Connection, ref: bytes) -> None:
    """Before an artifact is forgotten: whatever corrects it takes over what it corrects."""
    found = db.execute("SELECT corrects FROM records WHERE ref = ? AND state = 0", (ref,)).fetchone()
    if not (found and found[0]):
        return
    inherited = inherited_corrections(db)
    targets = _unpacked(found[0]) + [each.target for each in inherited if each.correction == ref]
    query = """SELECT ref FROM records INDEXED BY correcting
        WHERE corrects NOT NULL AND state = 0 AND instr(corrects, ?)"""
    heirs = [(correction, ref) for (correction,) in db.execute(query, (ref,))]
    heirs += [(each.correction, each.via) for each in inherited if each.target == ref]
    db.executemany(
        "INSERT OR IGNORE INTO inherited VALUES (?, ?, ?, 0)",
        [(correction, via, target) for correction, via in heirs for target in targets],
    )


def inherited_corrections(db: sqlite3.Connection) -> list[Inherited]:
    """Those whose correction is current, and still names what was forgotten."""
    query = """SELECT correction, via, target FROM inherited CROSS JOIN records ON ref = correction
        WHERE state = 0 AND instr(corrects, via)"""
    return list(map(Inherited._make, db.execute(query)))


def unrecorded_corrections(db: sqlite3.Connection, limit: int) -> list[Inherited]:
    """Those that a new reader could not work out, once the forgotten artifact is erased."""
    query = "SELECT correction, via, target FROM inherited WHERE NOT recorded LIMIT ?"
    return list(map(Inherited._make, db.execute(query, (limit,))))


def note_recorded(db: sqlite3.Connection, inherited: Iterable[Inherited]) -> None:
    db.executemany("INSERT OR REPLACE INTO inherited VALUES (?, ?, ?, 1)", inherited)

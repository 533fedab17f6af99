"""The current artifacts, in SQLite. The other files of the index are derived from this one."""

import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from sembus_retrieval.filtering.encode import CELL_BYTES, Cells
from sembus_retrieval.storage.errors import Damaged
from sembus_retrieval.storage.text.passages import Passages

# Text must be erasable. When SQLite deletes a row it moves the neighbours between pages, and may leave
# copies of them behind. So `contents` is only appended to and overwritten in place, until a VACUUM.
_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
PRAGMA cache_size = -16384;
PRAGMA wal_autocheckpoint = 4000;
CREATE TABLE IF NOT EXISTS entries (
    key INTEGER PRIMARY KEY, ref NOT NULL UNIQUE, revision INTEGER, facts BLOB, labels INTEGER
);
CREATE TABLE IF NOT EXISTS contents (key INTEGER PRIMARY KEY, checksum INTEGER, text BLOB, body BLOB);
CREATE TABLE IF NOT EXISTS removed (key INTEGER PRIMARY KEY);
CREATE TABLE IF NOT EXISTS replaced (ref, block INTEGER, PRIMARY KEY (ref, block)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS unerased (mark INTEGER PRIMARY KEY AUTOINCREMENT, block INTEGER UNIQUE);
CREATE TABLE IF NOT EXISTS state (name TEXT PRIMARY KEY, value TEXT);
"""
# A word index may hold the words of a removed artifact. `replaced` says in which blocks of keys those
# of an artifact's earlier revisions are, and `unerased` where there are some that have to go.
_BLOCK = 1_024
_BEFORE_PASSAGES = b"\xff"  # which UTF-8 never holds
_BY_KEYS = "json_each(?) CROSS JOIN contents ON contents.key = value"
_LEAST_WASTE = 64 * 2**20


class IndexedArtifact(NamedTuple):
    ref: bytes
    revision: int
    cells: Cells
    passages: Passages
    terms: str  # what the word index is given
    body: bytes


class ArtifactStore:
    """Changes take effect together, at `commit`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._db = sqlite3.connect(path)
        try:
            self._db.executescript(_SCHEMA)
            if self._db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise Damaged("the database fails its check")
            self.last_key: int = self._db.execute("SELECT max(key) FROM contents").fetchone()[0] or 0
            self.last_key = max(self.last_key, self.get("last_key", 0))
            self.unerased = self.blocks_to_erase()[0] > 0
            self._wasted: int = self.get("wasted", 0)  # bytes that were overwritten
        except BaseException:
            self._db.close()
            raise

    def close(self) -> None:
        self._db.close()

    def commit(self) -> None:
        self._db.commit()

    def get(self, name: str, default: Any = None) -> Any:
        row = self._db.execute("SELECT value FROM state WHERE name = ?", (name,)).fetchone()
        return default if row is None else json.loads(row[0])

    def set(self, name: str, value: object) -> None:
        self._db.execute("INSERT OR REPLACE INTO state VALUES (?, ?)", (name, json.dumps(value)))

    def refs_after(self, key: int) -> list[tuple[int, str]]:
        query = "SELECT key, lower(hex(ref)) FROM entries WHERE key > ? ORDER BY key LIMIT 1000"
        return self._db.execute(query, (key,)).fetchall()

    def keys_of(self, refs: Sequence[bytes]) -> dict[bytes, int]:
        found: dict[bytes, int] = {}
        for start in range(0, len(refs), 500):
            some = refs[start : start + 500]
            marks = ",".join("?" * len(some))
            found.update(self._db.execute(f"SELECT ref, key FROM entries WHERE ref IN ({marks})", some))
        return found

    def keys_by_ref(self, keys: Sequence[int]) -> dict[bytes, int]:
        query = "SELECT ref, entries.key FROM json_each(?) CROSS JOIN entries ON entries.key = value"
        return dict(self._db.execute(query, (json.dumps(keys),)))

    def add(self, records: Sequence[IndexedArtifact]) -> range:
        keys = range(self.last_key + 1, self.last_key + 1 + len(records))
        entries = []
        contents = []
        for key, record in zip(keys, records, strict=True):
            text = record.passages.text.encode() + _BEFORE_PASSAGES + (record.passages.packed or b"")
            entries.append((key, record.ref, record.revision, *record.cells))
            contents.append((key, zlib.crc32(record.body), text, record.body))
        self._db.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", entries)
        self._db.executemany("INSERT INTO contents VALUES (?, ?, ?, ?)", contents)
        self.last_key += len(records)
        return keys

    def replace(self, keys: Sequence[int]) -> None:
        """Remove revisions that have successors."""
        query = f"INSERT OR IGNORE INTO replaced SELECT ref, key / {_BLOCK} FROM entries WHERE key = ?"
        self._db.executemany(query, [(key,) for key in keys])
        self._remove(keys)

    def forget(self, keys: dict[bytes, int]) -> None:
        blocks = {key // _BLOCK for key in keys.values()}
        for ref in keys:
            blocks.update(
                row[0] for row in self._db.execute("SELECT block FROM replaced WHERE ref = ?", (ref,))
            )
        self._db.executemany("DELETE FROM replaced WHERE ref = ?", [(ref,) for ref in keys])
        self._remove(list(keys.values()))
        self._erase_later(blocks)

    def _erase_later(self, blocks: Iterable[int]) -> None:
        self._db.executemany("REPLACE INTO unerased (block) VALUES (?)", [(block,) for block in blocks])
        self.unerased = True

    def blocks_to_erase(self) -> tuple[int, list[range]]:
        """What to hand to `note_erased` afterwards, and the ranges of keys."""
        rows = self._db.execute("SELECT mark, block FROM unerased ORDER BY mark").fetchall()
        return rows[-1][0] if rows else 0, [range(n * _BLOCK, (n + 1) * _BLOCK) for _, n in rows]

    def note_erased(self, mark: int) -> None:
        self._db.execute("DELETE FROM unerased WHERE mark <= ?", (mark,))
        self._db.commit()
        self.unerased = self.blocks_to_erase()[0] > 0

    def _remove(self, keys: Sequence[int]) -> None:
        if not keys:
            return
        sizes = f"SELECT total(length(text) + length(body)) FROM {_BY_KEYS}"
        self._wasted += int(self._db.execute(sizes, (json.dumps(keys),)).fetchone()[0])
        self.set("wasted", self._wasted)
        rows = [(key,) for key in keys]
        self._db.executemany("DELETE FROM entries WHERE key = ?", rows)
        self._db.executemany("INSERT INTO removed VALUES (?)", rows)
        self._db.executemany(
            "UPDATE contents SET text = zeroblob(length(text)), body = zeroblob(length(body)) WHERE key = ?",
            rows,
        )

    def removed(self) -> list[int]:
        """Keys that a word index may still hold after a crash."""
        return [key for (key,) in self._db.execute("SELECT key FROM removed")]

    def clear_removed(self) -> None:
        self._db.execute("DELETE FROM removed")

    def entries(self) -> Iterator[tuple[Sequence[int], Sequence[int], Sequence[bytes]]]:
        """The keys, revisions and cells of all artifacts, some thousands at a time."""
        cursor = self._db.execute("SELECT key, revision, facts FROM entries ORDER BY key")
        while rows := cursor.fetchmany(20_000):
            keys, revisions, cells = zip(*rows, strict=True)
            yield keys, revisions, cells

    def texts_after(
        self, key: int, end: int | None, limit: int, characters: int
    ) -> list[tuple[int, str, bytes]]:
        """The key, text and labels of the next artifacts before `end`, as far as both limits allow."""
        found = []
        query = f"""SELECT key, text, substr(facts, 1, labels * {CELL_BYTES}) FROM entries
                    JOIN contents USING (key) WHERE key > ? AND key < ? ORDER BY key LIMIT ?"""
        cursor = self._db.execute(query, (key, end or self.last_key + 1, limit))
        for next_key, text, labels in cursor:
            found.append((next_key, _decoded(text).text, labels))
            characters -= len(text)
            if characters <= 0:
                break
        cursor.close()
        return found

    def passages(self, keys: Sequence[int], size: int | None = None) -> list[Passages]:
        return [_decoded(text) for text, _ in self._contents("text", keys, size)]

    def lengths(self, keys: Sequence[int]) -> list[int]:
        return [
            row[0] for row in self._db.execute(f"SELECT length(text) FROM {_BY_KEYS}", (json.dumps(keys),))
        ]

    def bodies(self, keys: Sequence[int], size: int | None = None) -> list[bytes]:
        found = self._contents("body", keys, size)
        if any(zlib.crc32(body) != checksum for body, checksum in found):
            raise Damaged("a stored artifact fails its checksum")
        return [body for body, _ in found]

    def _contents(self, column: str, keys: Sequence[int], size: int | None) -> list[tuple[bytes, int]]:
        """In the order of the keys, stopping once they hold `size` bytes."""
        query = f"SELECT {column}, checksum FROM {_BY_KEYS}"
        found = []
        total = 0
        with closing(self._db.execute(query, (json.dumps(keys),))) as cursor:
            for row in cursor:
                found.append(row)
                total += len(row[0])
                if size is not None and total >= size:
                    return found
        if len(found) != len(keys):
            raise Damaged("a stored artifact is missing")
        return found

    def scrub(self) -> None:
        """Empty the write-ahead log, which holds earlier versions of pages."""
        self._db.commit()
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def freeze(self, frozen: bool) -> None:
        """While it is frozen the database's own file can be copied: changes stay in the write-ahead log."""
        if frozen:
            self.scrub()
        self._db.execute(f"PRAGMA wal_autocheckpoint = {0 if frozen else 4000}").fetchall()

    @property
    def wasteful(self) -> bool:
        return self._wasted > _LEAST_WASTE and self._wasted > self.path.stat().st_size // 2

    def compact(self) -> None:
        self._wasted = 0
        self.set("wasted", 0)
        self.set("last_key", self.last_key)
        self._db.execute("DELETE FROM contents WHERE key NOT IN (SELECT key FROM entries)")
        self._db.commit()
        self._db.execute("VACUUM")
        self.scrub()

    def dead(self, live: int) -> int:
        """How many overwritten rows `compact` would free."""
        return int(self._db.execute("SELECT count(*) FROM contents").fetchone()[0]) - live


def _decoded(stored: bytes) -> Passages:
    text, _, packed = stored.partition(_BEFORE_PASSAGES)
    try:
        return Passages(text.decode(), packed or None)
    except UnicodeDecodeError as error:
        raise Damaged("a stored text cannot be read") from error

"""Routings and reviewers' answers, in a temporary file that SQLite makes once its cache is full.

It holds numbers and names, and no payload text. One thread at a time may use it.
"""

import json
import sqlite3
import weakref
from collections.abc import Callable, Collection, Sequence
from dataclasses import fields
from hashlib import blake2b
from operator import attrgetter
from typing import NamedTuple

from sembus_core.protocol.reviews import ReviewChange, StoredAnswer
from sembus_router.history.rows import Timed
from sembus_router.quality.routings import Routing, Scope, apply

DAY_MS = 86_400_000
_CACHE_KIBIBYTES = 16_384
_DRAW_BYTES = 7
_POOR_FIT = 0.5  # of the way from a member's threshold to a score of 1

_NAMES = [each.name for each in fields(Routing)]
_COLUMNS = ", ".join(f'r."{name}"' for name in _NAMES)
_values_of = attrgetter(*_NAMES)
_SCHEMA = f"""
PRAGMA cache_size = -{_CACHE_KIBIBYTES};
PRAGMA journal_mode = OFF;
CREATE TABLE routings (
    revision INTEGER,
    scope TEXT,
    draw INTEGER,  -- its place in the random sample
    doubt REAL,
    {", ".join(f'"{name}"' for name in _NAMES)},
    PRIMARY KEY (revision, scope)
) WITHOUT ROWID;
CREATE INDEX by_doubt ON routings (scope, doubt) WHERE doubt IS NOT NULL;
CREATE TABLE answers (
    revision INTEGER, scope TEXT, sequence INTEGER, time_ms INTEGER, reviewer TEXT, ref TEXT,
    answer TEXT,  -- null once it is taken back
    PRIMARY KEY (revision, scope)
) WITHOUT ROWID;
CREATE TABLE gone (revision INTEGER PRIMARY KEY);  -- forgotten or expired, as far as anyone has noticed
CREATE TABLE replaced (revision INTEGER PRIMARY KEY);
"""
_JOINED = "routings r LEFT JOIN answers a USING (revision, scope)"
_IN_SCOPES = "r.scope IN (SELECT value FROM json_each(?))"
# Nobody has answered for it, nor assigned it, or else that was taken back.
_OPEN = """r.doubt IS NOT NULL AND a.answer IS NULL AND r.assigned_ms <= coalesce(a.time_ms, 0)
    AND r.revision NOT IN gone AND r.revision NOT IN replaced"""


class Answer(NamedTuple):
    revision: int
    scope: Scope
    sequence: int
    time_ms: int
    reviewer: str
    ref: str
    said: StoredAnswer


class DayCounts(NamedTuple):
    day: int  # since 1970
    traffic: int
    refused: int
    declined: int
    judged: int


class Misfit(NamedTuple):
    revision: int
    nearest: int  # the member that took it, or came closest
    is_refused: bool
    score: float


class Touched(NamedTuple):
    """A routing that somebody declined, assigned or reviewed."""

    revision: int
    draw: int
    routing: Routing
    answer: Answer | None
    is_assigned: bool


class Tables:
    def __init__(self, salt: str) -> None:
        self._salt = salt
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(_SCHEMA)
        weakref.finalize(self, self._db.close)

    def add_rows(self, rows: Sequence[Timed], scope_of: Callable[[int], str | None]) -> None:
        known: dict[int, dict[str, Routing]] = {row.revision: {} for _, row in rows}
        query = f"""SELECT revision, scope, {_COLUMNS} FROM routings r
            WHERE revision IN (SELECT value FROM json_each(?))"""
        for revision, scope, *values in self._db.execute(query, (json.dumps(list(known)),)):
            known[revision][scope] = Routing(*values)
        for time_ns, row in rows:
            apply(known[row.revision], row, time_ns // 10**6, scope_of)
        records = (
            (revision, scope, self._draw(revision, scope), routing.doubt, *_values_of(routing))
            for revision, routings in known.items()
            for scope, routing in routings.items()
        )
        with self._db:
            marks = ", ".join("?" * (len(_NAMES) + 4))
            self._db.executemany(f"INSERT OR REPLACE INTO routings VALUES ({marks})", records)

    def add_answer(self, change: ReviewChange, sequence: int, reviewer: str, ref: str) -> None:
        scope = Scope(change.group, change.owner).key
        answer = change.answer.model_dump_json() if change.answer else None
        record = change.revision, scope, sequence, change.time_ms, reviewer, ref, answer
        with self._db:
            self._db.execute("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?, ?, ?, ?)", record)

    def drop_before(self, time_ms: int) -> None:
        with self._db:
            self._db.execute("DELETE FROM routings WHERE max(decided_ms, assigned_ms) < ?", (time_ms,))
            for table in ("gone", "replaced"):
                self._db.execute(f"DELETE FROM {table} WHERE revision NOT IN (SELECT revision FROM routings)")

    def set_aside(self, gone: Collection[int], replaced: Collection[int]) -> None:
        with self._db:
            self._db.executemany("INSERT OR IGNORE INTO gone VALUES (?)", zip(gone))
            self._db.executemany("INSERT OR IGNORE INTO replaced VALUES (?)", zip(replaced))

    def routing(self, scope: Scope, revision: int) -> Routing | None:
        query = f"SELECT {_COLUMNS} FROM routings r WHERE revision = ? AND scope = ?"
        found = self._db.execute(query, (revision, scope.key)).fetchone()
        return Routing(*found) if found else None

    def open_cases(self, scopes: Collection[Scope], limit: int) -> list[tuple[int, Scope]]:
        """The most doubtful first."""
        query = f"""SELECT revision, scope FROM {_JOINED} WHERE {_IN_SCOPES} AND {_OPEN}
            ORDER BY r.doubt DESC, revision DESC LIMIT ?"""
        return self._cases(query, _keys(scopes), limit)

    def count_open(self, scopes: Collection[Scope]) -> int:
        query = f"SELECT count(*) FROM {_JOINED} WHERE {_IN_SCOPES} AND {_OPEN}"
        return int(self._db.execute(query, (_keys(scopes),)).fetchone()[0])

    def misfits(self, scope: Scope, since_ms: int, among: int, limit: int) -> list[Misfit]:
        """Of the newest `among`: first those that no member has, and then those that fit theirs worst.

        What a reviewer gave to nobody is one. What anyone gave to a member is not.
        """
        query = f"""SELECT * FROM (
                SELECT revision, coalesce(nullif(r.chosen, 0), r.nearest) AS nearest,
                    r.holder = 0 OR a.answer IS NOT NULL AS is_refused,
                    -- A score says nothing where the member or a reviewer has turned the text down.
                    iif(r.chosen = r.holder AND a.answer IS NULL, coalesce(r.score, 0), 0) AS score,
                    (r.score - r.threshold) / (1 - r.threshold) AS fit
                FROM {_JOINED} WHERE r.scope = ? AND r.decided_ms >= ? AND NOT r.addressed
                    AND (r.holder = 0 OR r.holder = r.chosen AND NOT r.follows_thread AND NOT r.judged)
                    AND r.assigned_ms <= coalesce(a.time_ms, 0)
                    AND json_extract(a.answer, '$.belongs_to') IS NULL
                    AND r.revision NOT IN gone AND r.revision NOT IN replaced
                ORDER BY revision DESC LIMIT ?
            ) WHERE is_refused OR fit < {_POOR_FIT} ORDER BY iif(is_refused, -revision, fit) LIMIT ?"""
        found = self._db.execute(query, (scope.key, max(since_ms, 1), among, limit))
        return [Misfit(*each[:-1]) for each in found]

    def sample(self, scope: Scope, limit: int) -> tuple[list[tuple[int, Scope]], int]:
        """The next of the random sample, and how many are left. What was assigned stays in it."""
        left = f"""FROM {_JOINED} WHERE r.scope = ? AND r.decided_ms AND NOT r.addressed
            AND a.answer IS NULL AND r.revision NOT IN gone"""
        cases = self._cases(f"SELECT revision, scope {left} ORDER BY r.draw LIMIT ?", scope.key, limit)
        return cases, self._db.execute(f"SELECT count(*) {left}", (scope.key,)).fetchone()[0]

    def seen(self, scope: Scope, revisions: Collection[int]) -> set[int]:
        """Those that the scope has routed, or that somebody has assigned to it or answered for."""
        among = "scope = ?1 AND revision IN (SELECT value FROM json_each(?2))"
        query = f"""SELECT revision FROM {_JOINED} WHERE {among}
            AND (r.decided_ms OR r.assigned_ms > coalesce(a.time_ms, 0))
            UNION SELECT revision FROM answers WHERE {among} AND answer IS NOT NULL"""
        return {revision for (revision,) in self._db.execute(query, (scope.key, json.dumps([*revisions])))}

    def days(self, scope: Scope, since_ms: int) -> list[DayCounts]:
        query = f"""SELECT decided_ms / {DAY_MS} AS day, count(*), sum(chosen = 0), sum(declined), sum(judged)
            FROM routings WHERE scope = ? AND decided_ms >= ? GROUP BY day ORDER BY day"""
        return [DayCounts(*each) for each in self._db.execute(query, (scope.key, max(since_ms, 1)))]

    def touched(self, scope: Scope, since_ms: int) -> list[Touched]:
        """Newest first."""
        answers = {each.revision: each for each in self.answers([scope])}
        query = f"""SELECT revision, r.draw, r.assigned_ms > coalesce(a.time_ms, 0), {_COLUMNS} FROM {_JOINED}
            WHERE r.scope = ? AND r.decided_ms >= ? AND (r.declined OR r.assigned_ms OR a.answer IS NOT NULL)
            ORDER BY revision DESC"""
        return [
            Touched(revision, draw, Routing(*values), answers.get(revision), bool(is_assigned))
            for revision, draw, is_assigned, *values in self._db.execute(query, (scope.key, max(since_ms, 1)))
        ]

    def answers(
        self, scopes: Collection[Scope], ref: str | None = None, before: int | None = None, limit: int = -1
    ) -> list[Answer]:
        """Newest first, without those that were taken back."""
        query = f"""SELECT * FROM answers r WHERE {_IN_SCOPES} AND answer IS NOT NULL
            AND ref = coalesce(?, ref) AND sequence < coalesce(?, sequence + 1)
            ORDER BY sequence DESC LIMIT ?"""
        return [
            Answer(
                revision, Scope.parse(scope), sequence, time_ms, reviewer, about, StoredAnswer.decode(said)
            )
            for revision, scope, sequence, time_ms, reviewer, about, said in self._db.execute(
                query, (_keys(scopes), ref, before, limit)
            )
        ]

    def _cases(self, query: str, *values: object) -> list[tuple[int, Scope]]:
        return [(revision, Scope.parse(scope)) for revision, scope in self._db.execute(query, values)]

    def _draw(self, revision: int, scope: str) -> int:
        """The same on every router, and unrelated to what the artifact says or when it came."""
        return int.from_bytes(
            blake2b(f"{self._salt} {scope} {revision}".encode(), digest_size=_DRAW_BYTES).digest()
        )


def _keys(scopes: Collection[Scope]) -> str:
    return json.dumps([scope.key for scope in scopes])

"""The word index and the vectors of the text at one path. The path None stands for all text."""

import time
from collections.abc import Container

import numpy as np

from sembus_retrieval.arrays import GrowingArray, Ints, Mask
from sembus_retrieval.filtering import encode, planner
from sembus_retrieval.filtering.columns import Columns
from sembus_retrieval.storage.backlog import Backlog
from sembus_retrieval.storage.text.bm25 import WordIndex
from sembus_retrieval.storage.vectors.index import VectorIndex
from sembus_retrieval.storage.vectors.models import Models

# What a row needs of the embedder. The order counts: `settle` waits for those from EMBEDDING on.
DONE = 0
FAILED = 1
RENEWING = 2  # it has vectors, and a job is making new ones
RENEW = 3  # it waits for such a job
EMBEDDING = 4  # it has none, and a job is making them
PENDING = 5  # it waits for such a job
_WINDOW = 8_192


def may_have(path: str | None, columns: Columns) -> Mask:
    """Live rows, leaving out only some of those that have no text there."""
    if path is None:
        mask: Mask = columns.values(encode.CHUNKS) > 0
    else:
        # A key may hold dots itself.
        parts = path.split(".")
        opaque = columns.opaque()
        mask = np.zeros(len(columns), np.bool_) if opaque is None else opaque
        for end in range(1, len(parts) + 1):
            mask |= planner.present((".".join(parts[:end]),), columns)
    return mask & columns.live


class FieldIndex:
    def __init__(self, path: str | None, words: WordIndex, columns: Columns, backlog: int) -> None:
        self.path = path
        self.words = words
        # Keys up to here were indexed before their vectors were asked for, so many may still lack them.
        self.backlog = backlog
        self.vectors: VectorIndex | None = None
        self.failures: dict[int, str] = {}  # by row
        self.used_at = self.made_at = time.monotonic()
        self._columns = columns
        self._needs = GrowingArray(np.int8)
        self._waiting = {
            PENDING: Backlog(lambda rows: self.needs[rows] == PENDING),
            RENEW: Backlog(lambda rows: self.needs[rows] == RENEW),
        }
        self._embedded_until = 0  # no earlier row is PENDING or EMBEDDING
        self.grow(may_have(path, columns))

    def use_model(self, models: Models) -> None:
        """Leave the present vectors, and take up whatever is on disk of the current model's."""
        if self.vectors:
            self.vectors.close()
        self.vectors = models.open(self.path, self._columns)
        self.failures.clear()
        self.mark(np.flatnonzero(may_have(self.path, self._columns)), PENDING)
        rows, generations = self.vectors.embedded()
        self.mark(rows, DONE)
        self.mark(rows[generations != models.generation], RENEW)

    @property
    def needs(self) -> Ints:
        return self._needs.all

    def grow(self, has_text: Mask) -> None:
        first = len(self._needs)
        self._needs.pad(first + len(has_text), DONE)
        self.mark(np.flatnonzero(has_text) + first, PENDING)
        if self.vectors:
            self.vectors.grow()

    def retire(self, row: int, successor: int | None) -> None:
        self.needs[row] = DONE
        self.failures.pop(row, None)
        if self.vectors:
            self.vectors.drop(row, successor if successor is not None and self.needs[successor] else None)

    def mark(self, rows: Ints, need: int) -> None:
        self.needs[rows] = need
        if need in self._waiting:
            self._waiting[need].add(rows, self._columns.values(encode.PRODUCER)[rows])
        if len(rows) and need == PENDING:
            self._embedded_until = min(self._embedded_until, int(rows.min()))

    def renew(self, rows: Ints) -> None:
        """Ask for vectors again. A row that has some keeps them until then."""
        embedded = (
            np.isin(rows, self.vectors.embedded()[0]) if self.vectors else np.zeros(len(rows), np.bool_)
        )
        self.mark(rows[embedded], RENEW)
        self.mark(rows[~embedded], PENDING)
        self.failures = {row: why for row, why in self.failures.items() if self.needs[row] == FAILED}

    def done(self, rows: Ints) -> None:
        self.mark(rows, DONE)
        for row in rows.tolist() if self.failures else ():
            self.failures.pop(row, None)

    def fail(self, rows: Ints, reason: str) -> None:
        self.mark(rows, FAILED)
        self.failures.update(dict.fromkeys(rows.tolist(), reason))

    def note_backlog(self, key: int) -> None:
        self.backlog = key

    def note_use(self) -> None:
        self.used_at = time.monotonic()

    def waiting(self, need: int, limit: int, busy: Container[int]) -> Ints:
        """The first rows with that need, of the producer whose turn it is."""
        return self._waiting[need].next(limit, busy)

    def first_unembedded(self, after_key: int = 0) -> int | None:
        self._embedded_until = row = self._first(self._embedded_until)
        if after_key:
            row = self._first(max(row, int(self._columns.rows_of([after_key + 1])[0])))
        return row if row < len(self.needs) else None

    @property
    def catching_up(self) -> bool:
        row = self.first_unembedded()
        return row is not None and bool(self._columns.keys[row] <= self.backlog)

    def _first(self, start: int) -> int:
        while start < len(self.needs):
            found = self.needs[start : start + _WINDOW] >= EMBEDDING
            if found.any():
                return start + int(found.argmax())
            start += _WINDOW
        return len(self.needs)

"""One way of reading the artifacts, with its word index and vectors: all their text, or one field."""

import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sembus_core.protocol.artifacts import StoredArtifact, digest
from sembus_core.text import Text, text_of
from sembus_retrieval.arrays import GrowingArray, Ints, Mask
from sembus_retrieval.filtering import encode, planner
from sembus_retrieval.filtering.columns import Columns
from sembus_retrieval.storage.text.bm25 import WordIndex
from sembus_retrieval.storage.vectors.index import VectorIndex

# What a row needs of the embedder. `settle` waits for the last two.
DONE, FAILED, RENEWING, RENEW, EMBEDDING, PENDING = range(6)
_WINDOW = 8_192


class Model(NamedTuple):
    name: str
    dimension: int


def text_in(artifact: StoredArtifact, field: str | None) -> Text:
    return text_of(artifact.payload, artifact.text_fields if field is None else [field])


def may_have(field: str | None, columns: Columns) -> Mask:
    """Live rows, leaving out only some of those that have no text there."""
    if field is None:
        mask: Mask = columns.values(encode.CHUNKS) > 0
    else:
        # A key may hold dots itself.
        parts = field.split(".")
        opaque = columns.opaque()
        mask = np.zeros(len(columns), np.bool_) if opaque is None else opaque
        for end in range(1, len(parts) + 1):
            mask |= planner.present((".".join(parts[:end]),), columns)
    return mask & columns.live


class FieldIndex:
    def __init__(self, field: str | None, words: WordIndex, columns: Columns, backlog: int) -> None:
        self.field = field
        self.words = words
        # Keys up to here were indexed before their vectors were asked for, so many may still lack them.
        self.backlog = backlog
        self.space: VectorIndex | None = None
        self.failures: dict[int, str] = {}  # by row
        self.used_at = self.made_at = time.monotonic()
        self._columns = columns
        self._needs = GrowingArray(np.int8)
        self._needs.extend(np.where(may_have(field, columns), PENDING, DONE))
        self._from = {RENEW: 0, EMBEDDING: 0, PENDING: 0}  # no earlier row has that need, or a greater

    def stem(self, folder: Path, model: Model) -> Path:
        return folder / f"{digest(repr(tuple(model)))[:16]}-{digest(repr(self.field))[:16]}"

    def use_model(self, folder: Path, model: Model, generation: int) -> None:
        """Leave the present vectors, and take up whatever is on disk of this model's."""
        if self.space:
            self.space.close()
        self.space = VectorIndex(self.stem(folder, model), model.dimension, self._columns)
        self.failures.clear()
        self.mark(np.flatnonzero(may_have(self.field, self._columns)), PENDING)
        rows, generations = self.space.embedded()
        self.mark(rows, DONE)
        self.mark(rows[generations != generation], RENEW)

    @property
    def needs(self) -> Ints:
        return self._needs.all

    def grow(self, has_text: list[bool]) -> None:
        self._needs.extend(np.where(has_text, PENDING, DONE))
        if self.space:
            self.space.grow()

    def retire(self, row: int, successor: int | None) -> None:
        self.needs[row] = DONE
        self.failures.pop(row, None)
        if self.space:
            self.space.drop(row, successor if successor is not None and self.needs[successor] else None)

    def mark(self, rows: Ints, need: int) -> None:
        self.needs[rows] = need
        if len(rows) and need >= RENEW:
            first = int(rows.min())
            self._from = {
                least: min(row, first) if need >= least else row for least, row in self._from.items()
            }

    def renew(self, rows: Ints) -> None:
        """Ask for vectors again. A row that has some keeps them until then."""
        embedded = np.isin(rows, self.space.embedded()[0]) if self.space else np.zeros(len(rows), np.bool_)
        self.mark(rows[embedded], RENEW)
        self.mark(rows[~embedded], PENDING)

    def waiting(self, need: int, limit: int) -> Ints:
        """The first rows with that need."""
        start = self._first(need, self._from[need])
        self._from[need] = start
        while start < len(self.needs):
            if len(found := np.flatnonzero(self.needs[start : start + _WINDOW] == need)):
                return found[:limit] + start
            start += _WINDOW
        return np.empty(0, np.int64)

    def first_unembedded(self, after_key: int = 0) -> int | None:
        self._from[EMBEDDING] = row = self._first(EMBEDDING, self._from[EMBEDDING])
        if after_key:
            row = self._first(EMBEDDING, max(row, int(self._columns.rows_of([after_key + 1])[0])))
        return row if row < len(self.needs) else None

    @property
    def catching_up(self) -> bool:
        row = self.first_unembedded()
        return row is not None and bool(self._columns.keys[row] <= self.backlog)

    def _first(self, least: int, start: int) -> int:
        while start < len(self.needs):
            if (found := self.needs[start : start + _WINDOW] >= least).any():
                return start + int(found.argmax())
            start += _WINDOW
        return len(self.needs)

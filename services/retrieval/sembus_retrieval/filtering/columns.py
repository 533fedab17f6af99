"""What is known about every artifact without reading it, as columns in memory.

A row is a position in these columns. A replaced or forgotten artifact leaves a dead row until the
index is next opened. Keys are the store's names for rows, and rise with them.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sembus_core.filters import ENVELOPE_FIELDS
from sembus_retrieval.arrays import Floats, GrowingArray, Ints, Mask
from sembus_retrieval.filtering import encode

# Payloads that use data as field names would otherwise open columns without end.
MAX_COLUMNS = 20_000


class _Column:
    """Most columns have one value for each row, and many the same in all. Neither is stored row by row."""

    __slots__ = ("_only_value", "_rows", "_size", "_values")

    def __init__(self) -> None:
        self._size = 0
        self._only_value = 0  # of all cells, while `_values` is None
        self._rows: GrowingArray | None = None
        self._values: GrowingArray | None = None

    @property
    def rows(self) -> Ints:
        return np.arange(self._size, dtype=np.int32) if self._rows is None else self._rows.all

    @property
    def values(self) -> NDArray[np.int64]:
        if self._values is None:
            return np.broadcast_to(np.int64(self._only_value), self._size)
        return self._values.all

    def has_one_for_each(self, rows: int) -> bool:
        return self._rows is None and self._size == rows

    def extend(self, rows: Ints, values: Ints) -> None:
        if not self._size:
            self._only_value = int(values[0])
        if self._rows is None and not np.array_equal(rows, np.arange(self._size, self._size + len(rows))):
            self._rows = GrowingArray.of(self.rows)
        if self._values is None and (values != self._only_value).any():
            self._values = GrowingArray.of(self.values)
        if self._rows is not None:
            self._rows.extend(rows)
        if self._values is not None:
            self._values.extend(values)
        self._size += len(rows)


class Columns:
    def __init__(self) -> None:
        self._keys = GrowingArray(np.int64)
        self._revisions = GrowingArray(np.int64)
        self._live = GrowingArray(np.bool_)
        self._columns: dict[int, _Column] = {}
        self._unlisted = GrowingArray(np.int32)  # rows with a cell for which there was no room
        self.count = 0  # of live rows
        self.cell_count = 0  # of all rows
        # These must never be the ones left out.
        for name in encode.INTERNAL:
            self._columns[as_int(name)] = _Column()
        for field in ENVELOPE_FIELDS:
            for kind in ("symbol", "number", "container"):
                self._columns[as_int(encode.column(kind, (field,)))] = _Column()

    def __len__(self) -> int:
        return len(self._keys)

    @property
    def keys(self) -> Ints:
        return self._keys.all

    @property
    def revisions(self) -> Ints:
        return self._revisions.all

    @property
    def live(self) -> Mask:
        return self._live.all

    @property
    def confidence(self) -> Floats:
        return self.values(encode.CONFIDENCE).view(np.float64)

    @property
    def created_at(self) -> Floats:
        """In microseconds since 1970."""
        return self.values(encode.CREATED_AT).view(np.float64)

    def extend(self, keys: Sequence[int], revisions: Sequence[int], packed: Sequence[bytes]) -> None:
        if not keys:
            return
        first = len(self)
        self._keys.extend(np.array(keys))
        self._revisions.extend(np.array(revisions))
        self._live.pad(len(self), True)
        self.count += len(keys)

        pairs = np.frombuffer(b"".join(packed), "<i8").reshape(-1, 2)
        self.cell_count += len(pairs)
        counts = np.fromiter(map(len, packed), np.int64) // encode.CELL_BYTES
        order = np.argsort(pairs[:, 0], kind="stable")
        names = pairs[order, 0]
        values = pairs[order, 1]
        rows = np.repeat(np.arange(first, len(self), dtype=np.int32), counts)[order]
        starts = [0, *(np.flatnonzero(names[1:] != names[:-1]) + 1).tolist()]
        for name, start, end in zip(names[starts].tolist(), starts, [*starts[1:], len(names)], strict=True):
            if name not in self._columns and len(self._columns) >= MAX_COLUMNS:
                self._unlisted.extend(rows[start:end])
                continue
            column = self._columns.get(name) or self._columns.setdefault(name, _Column())
            column.extend(rows[start:end], values[start:end])

    def retire(self, rows: Ints) -> None:
        self.live[rows] = False
        self.count -= len(rows)

    def rows_of(self, keys: Sequence[int] | Ints) -> Ints:
        return np.searchsorted(self.keys, keys)

    def live_rows(self, keys: Ints) -> Ints:
        """The rows of those keys that are current."""
        rows = self.rows_of(keys)
        known = rows < len(self)
        rows = rows[known][self.keys[rows[known]] == keys[known]]
        live: Ints = rows[self.live[rows]]
        return live

    def cells(self, name: bytes) -> tuple[Ints, Ints]:
        """The rows and values of a column that always exists."""
        column = self._columns[as_int(name)]
        return column.rows, column.values

    def values(self, name: bytes) -> NDArray[np.int64]:
        column = self._columns.get(as_int(name))
        return np.empty(0, np.int64) if column is None else column.values

    def having(self, name: bytes, test: Callable[[NDArray[Any]], Mask] | None = None) -> Mask:
        """The rows with a value in the column that passes the test, or with any value there."""
        column = self._columns.get(as_int(name))
        if column is not None and column.has_one_for_each(len(self)):
            return np.ones(len(self), np.bool_) if test is None else test(column.values)
        mask = np.zeros(len(self), np.bool_)
        if column is not None:
            mask[column.rows if test is None else column.rows[test(column.values)]] = True
        return mask

    def opaque(self) -> Mask | None:
        """The rows whose payload the columns do not wholly describe, or None if there are none."""
        if not len(self._unlisted) and not len(self.values(encode.OPAQUE)):
            return None
        mask = self.having(encode.OPAQUE)
        mask[self._unlisted.all] = True
        return mask

    def visible(self, agent: str | None) -> Mask | None:
        """The rows that the agent may see (with no agent, that all may), or None if that is every row."""
        if not len(self.values(encode.RESTRICTED)):
            return None
        mask = ~self.having(encode.RESTRICTED)
        if agent is not None:
            reader = as_int(encode.symbol(agent))
            mask |= self.having(encode.READER, lambda values: values == reader)
        return mask


def as_int(hashed: bytes) -> int:
    return int.from_bytes(hashed, "little", signed=True)

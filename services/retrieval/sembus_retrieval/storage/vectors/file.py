"""One model's vectors for one field, in an append-only file. A slot is a record's position in it."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sembus_retrieval.arrays import Floats, Ints

_BLOCK = 32_768


class Origin(NamedTuple):
    engine: int  # a position in the store's list of engines
    generation: int  # rises with each reindex of everything


class VectorFile:
    """Half precision moves a cosine by less than 0.0005, and halves the disk and the page cache."""

    def __init__(self, path: Path, dimension: int) -> None:
        self.path = path
        self.dimension = dimension
        # An artifact's passages are adjacent. A record of zeros is an erased one.
        self._record = np.dtype(
            [
                ("checksum", "<u4"),
                ("engine", "<u2"),
                ("generation", "<u2"),
                ("revision", "<i8"),
                ("chunk", "<i4"),
                ("chunks", "<i4"),
                ("vector", "<f2", dimension + dimension % 2),
            ]
        )
        self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        self._size = os.fstat(self._file).st_size // self._record.itemsize
        self._mapped: NDArray[Any] = np.empty(0, self._record)

    def __len__(self) -> int:
        return self._size

    def close(self) -> None:
        os.close(self._file)

    @property
    def records(self) -> NDArray[Any]:
        """Every record so far. The array stays valid on any thread while more are appended."""
        if len(self._mapped) != self._size:
            self._mapped = np.asarray(np.memmap(self.path, self._record, "r", shape=self._size))
        return self._mapped

    def halves(self, slots: Ints | slice) -> NDArray[np.float16]:
        return np.ascontiguousarray(self.records["vector"][slots, : self.dimension])

    def append(self, revisions: Ints, chunk: Ints, chunks: Ints, vectors: Floats, origin: Origin) -> None:
        records = np.zeros(len(vectors), self._record)
        records["revision"] = revisions
        records["chunk"] = chunk
        records["chunks"] = chunks
        records["engine"], records["generation"] = origin
        records["vector"][:, : self.dimension] = vectors
        records["checksum"] = _checksums(records)
        self._write(records.tobytes(), self._size)
        self._size += len(records)

    def erase(self, first: int, count: int) -> None:
        self._write(bytes(count * self._record.itemsize), first)

    def intact(self) -> NDArray[np.bool_]:
        blocks = (self.records[start : start + _BLOCK] for start in range(0, self._size, _BLOCK))
        return np.concatenate([np.empty(0, np.bool_), *(_checksums(b) == b["checksum"] for b in blocks)])

    def keep(self, slots: Ints) -> "VectorFile":
        """Replace this file with one that holds only those slots."""
        replacement = self.path.with_suffix(".new")
        with replacement.open("wb") as file:
            for start in range(0, len(slots), _BLOCK):
                file.write(self.records[slots[start : start + _BLOCK]].tobytes())
        replacement.replace(self.path)
        self.close()
        return VectorFile(self.path, self.dimension)

    def _write(self, data: bytes, slot: int) -> None:
        offset = slot * self._record.itemsize
        rest = memoryview(data)
        while rest:
            written = os.pwrite(self._file, rest, offset)
            offset = offset + written
            rest = rest[written:]


def _checksums(records: NDArray[Any]) -> NDArray[np.uint32]:
    sums: NDArray[np.uint32] = records.view("<u4").reshape(len(records), -1)[:, 1:].sum(1, np.uint32)
    return sums

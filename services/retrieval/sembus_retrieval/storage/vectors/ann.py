"""Finds the slots nearest a vector, with FAISS: exactly while there are few, else from 4-bit codes."""

import math
import zlib
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from sembus_retrieval.arrays import Floats, Ints, Mask

# An exact scan of this many takes about 3 ms.
COMPRESS_FROM = 30_000
# Codes are learnt again once the index has grown this much, which costs each vector a constant.
REGROWTH = 3
# Up to here a scan of all codes is quick enough, and misses nothing through a wrong cell.
_CELLS_FROM = 250_000
_MOST_CELLS = 1_024  # building takes longer with each
_PROBED_CELLS = 96
_NEWEST = 2_048  # vectors that wait in the exact index to be encoded together
_MOST_EXACT = 2 * COMPRESS_FROM  # vectors in memory
_BLOCK = 16_384

Halves = NDArray[np.float16]


class Compressed:
    """Codes of the slots below `end`. Its scores only shortlist; the caller rescores from the file."""

    def __init__(self, index: Any, end: int, trained_at: int) -> None:
        self.index = index
        self.end = end
        self.trained_at = trained_at

    @classmethod
    def build(cls, vectors: Halves, alive: Mask, stopped: Callable[[], bool]) -> "Compressed | None":
        """Takes about 20 s for a million, on any thread. None if it was stopped."""
        _use_one_core()
        slots = np.flatnonzero(alive)
        dimension = vectors.shape[1]
        cells = min(math.isqrt(len(slots)), _MOST_CELLS) if len(slots) >= _CELLS_FROM else 1
        pieces = dimension // 2 if dimension % 2 == 0 else dimension
        index = faiss.index_factory(dimension, f"IVF{cells},PQ{pieces}x4fs", faiss.METRIC_INNER_PRODUCT)
        index.cp.niter = 8
        index.cp.min_points_per_centroid = 1
        index.pq.cp.niter = 10
        index.pq.cp.max_points_per_centroid = 128
        sample = np.random.default_rng(0).choice(slots, min(len(slots), max(4_096, cells * 40)), False)
        index.train(widen(vectors[np.sort(sample)]))
        for start in range(0, len(slots), _BLOCK):
            if stopped():
                return None
            some = slots[start : start + _BLOCK]
            index.add_with_ids(widen(vectors[some]), some)
        return cls(index, len(alive), len(slots))

    def save(self, path: Path) -> None:
        head = np.array([self.end, self.trained_at], "<i8").data
        body = faiss.serialize_index(self.index).data
        with path.open("wb") as file:
            file.writelines([zlib.crc32(body, zlib.crc32(head)).to_bytes(4, "little"), head, body])

    @classmethod
    def load(cls, path: Path) -> "Compressed | None":
        """None if the file is absent or damaged."""
        data = memoryview(path.read_bytes() if path.exists() else b"")
        if len(data) < 20 or zlib.crc32(data[4:]) != int.from_bytes(data[:4], "little"):
            return None
        end, trained_at = np.frombuffer(data[4:20], "<i8").tolist()
        try:
            return cls(faiss.deserialize_index(np.frombuffer(data[20:], np.uint8)), end, trained_at)
        except RuntimeError:  # written by another version of FAISS
            return None


class AnnIndex:
    """Older slots are in the compressed index, if there is one, and the newest in the exact one.

    While a large index has no codes, the slots between the two are read from the file for each search.
    """

    def __init__(self, dimension: int, read: Callable[[slice], Halves]) -> None:
        self.compressed: Compressed | None = None
        self._read = read
        self._exact = _exact_index(dimension)
        self._first_exact = 0

    def use(self, compressed: Compressed | None, end: int) -> None:
        self.compressed = compressed
        self._start_exact_at(compressed.end if compressed else 0)
        self.extend(end)

    def extend(self, end: int) -> None:
        """Take in the file's slots up to `end`."""
        codes = self.compressed
        if codes and end - codes.end >= _NEWEST:
            for block in _blocks(codes.end, end):
                codes.index.add_with_ids(widen(self._read(block)), np.arange(block.start, block.stop))
            codes.end = end
            self._start_exact_at(end)
        if end - self._first_exact > _MOST_EXACT:
            self._start_exact_at(end)
        for block in _blocks(self._first_exact + self._exact.ntotal, end):
            self._exact.add_sa_codes(self._read(block).view(np.uint8))

    def _start_exact_at(self, slot: int) -> None:
        self._exact = _exact_index(self._exact.d)
        self._first_exact = slot

    def _exact_parts(self) -> Iterator[tuple[int, Any]]:
        """Indexes of all slots that have no codes, each with its first slot."""
        for block in _blocks(self.compressed.end if self.compressed else 0, self._first_exact):
            part = _exact_index(self._exact.d)
            part.add_sa_codes(self._read(block).view(np.uint8))
            yield block.start, part
        if self._exact.ntotal:
            yield self._first_exact, self._exact

    def shortlist(self, query: Floats, count: int, allowed: Mask | None, share: float) -> tuple[Ints, bool]:
        """Slots that likely include the `count` nearest, and whether they are all that is allowed.

        `share` is the part of all slots that is allowed. The fewer they are, the wider the search.
        """
        _use_one_core()
        queries = query[np.newaxis]
        found = [np.empty(0, np.int64)]
        complete = True
        for first, part in self._exact_parts():
            parameters = faiss.SearchParameters()
            bitmap = _restrict(parameters, None if allowed is None else allowed[first : first + part.ntotal])
            slots = part.search(queries, count, params=parameters)[1][0]
            found.append(slots[slots >= 0] + first)
            complete &= slots[-1] < 0
            del bitmap
        if self.compressed:
            index = self.compressed.index
            probes = min(index.nlist, math.ceil(_PROBED_CELLS / share))
            for nprobe in sorted({probes, index.nlist}):
                parameters = faiss.SearchParametersIVF(nprobe=nprobe)
                bitmap = _restrict(parameters, allowed)
                slots = index.search(queries, 2 * count, params=parameters)[1][0]
                if slots[-1] >= 0:
                    break
            found.append(slots[slots >= 0])
            complete &= slots[-1] < 0
            del bitmap
        return np.concatenate(found), bool(complete)


def _exact_index(dimension: int) -> Any:
    return faiss.IndexScalarQuantizer(dimension, faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT)


def _blocks(start: int, end: int) -> list[slice]:
    return [slice(first, min(first + _BLOCK, end)) for first in range(start, end, _BLOCK)]


def _use_one_core() -> None:
    """OpenMP's threads spin while they wait. The setting holds only for the thread that makes it."""
    faiss.omp_set_num_threads(1)


def widen(halves: Halves) -> NDArray[np.float32]:
    """As `astype`, but three times as fast."""
    floats: NDArray[np.float32] = _codec(halves.shape[1]).decode(np.ascontiguousarray(halves).view(np.uint8))
    return floats


@cache
def _codec(dimension: int) -> Any:
    return faiss.ScalarQuantizer(dimension, faiss.ScalarQuantizer.QT_fp16)


def _restrict(parameters: Any, allowed: Mask | None) -> object:
    """Returns what must be kept alive during the search, since FAISS only borrows it."""
    if allowed is None:
        return None
    bitmap = np.packbits(allowed, bitorder="little")
    parameters.sel = selector = faiss.IDSelectorBitmap(bitmap)
    return bitmap, selector

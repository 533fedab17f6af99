"""The passages of one field as one model sees them: which rows own which vectors, and the nearest rows."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sembus_retrieval.arrays import Floats, GrowingArray, Ints, Mask
from sembus_retrieval.filtering.columns import Columns
from sembus_retrieval.storage.vectors.ann import (
    COMPRESS_FROM,
    REGROWTH,
    AnnIndex,
    Compressed,
    Halves,
    widen,
)
from sembus_retrieval.storage.vectors.file import Origin, VectorFile

# Reading this many vectors from the file costs about as much as one pass over the codes of a million.
_READ_DIRECTLY = 3_000
# Ties at the end of a list are followed this far, to order them by revision.
_LONGEST_TIE = 8_192
_MOST_OUTDATED = 2_000
_DEAD = -1


class Nearest(NamedTuple):
    """Rows by falling cosine, each with the slot of its best passage."""

    rows: Ints
    cosines: Floats
    slots: Ints
    # No row left out is closer than this. None when all that reach the floor are here.
    rest: float | None = None


class Outdated(NamedTuple):
    revision: int
    first: int
    chunks: int


class VectorIndex:
    def __init__(self, stem: Path, dimension: int, columns: Columns) -> None:
        self.codes_path = stem.with_suffix(".codes")
        self.file = VectorFile(stem.with_suffix(".vectors"), dimension)
        self.closed = False
        self._columns = columns
        self._owner = GrowingArray(np.int32)  # by slot
        self._first = GrowingArray(np.int32)  # by row
        self._count = GrowingArray(np.int32)  # by row; 0 if it has no vectors
        # By the row of the replacement, until that has vectors of its own.
        self._outdated: dict[int, Outdated] = {}
        self.grow()
        self._claim()
        if self.wasteful:
            self._compact()
        self._ann = AnnIndex(dimension, lambda slots: self.file.halves(slots))
        codes = Compressed.load(self.codes_path)
        if codes and codes.end > len(self.file):  # The file lost its end, so slots will be used again.
            self.codes_path.unlink()
            codes = None
        self.saved_end = codes.end if codes else 0
        self.discards = self._discards_at_build = 0
        self._ann.use(codes, len(self.file))

    def close(self) -> None:
        self.closed = True
        for row in list(self._outdated):
            self.drop(row)
        self.file.close()

    @property
    def wasteful(self) -> bool:
        return len(self.file) - self.size > max(self.size // 2, 10_000)

    @property
    def compressed(self) -> Compressed | None:
        return self._ann.compressed

    @property
    def needs_codes(self) -> bool:
        if self.compressed is None:
            return self.size >= COMPRESS_FROM
        return self._tainted or self.size >= REGROWTH * self.compressed.trained_at

    @property
    def needs_saving(self) -> bool:
        """Whether a restart would have much to encode again."""
        codes = self.compressed
        return bool(codes and not self._tainted and codes.end - self.saved_end > min(codes.end // 4, 100_000))

    @property
    def _tainted(self) -> bool:
        return self._discards_at_build != self.discards

    def discard_codes(self) -> None:
        """FAISS cannot take a forgotten artifact's codes out, so they never go to disk again."""
        self.codes_path.unlink(missing_ok=True)
        self.discards += 1

    def snapshot(self) -> tuple[Halves, Mask, int] | None:
        """What codes are built from on another thread, and the count to hand to `use_codes`."""
        if self.closed:
            return None
        return self.file.records["vector"][:, : self.file.dimension], self.alive(), self.discards

    def use_codes(self, codes: Compressed, discards: int) -> None:
        if not self.closed:
            self._ann.use(codes, len(self.file))
            self.saved_end = 0
            self._discards_at_build = discards

    def save_codes(self) -> None:
        if self.compressed and not self._tainted and not self.closed:
            replacement = self.codes_path.with_suffix(".new")
            self.compressed.save(replacement)
            replacement.replace(self.codes_path)
            self.saved_end = self.compressed.end

    def alive(self) -> Mask:
        alive: Mask = self._owner.all != _DEAD
        return alive

    def grow(self) -> None:
        self._first.pad(len(self._columns), 0)
        self._count.pad(len(self._columns), 0)

    def embedded(self) -> tuple[Ints, Ints]:
        """The rows that have vectors, and the generation of each."""
        rows = np.flatnonzero(self._count.all)
        return rows, self.file.records["generation"][self._first.all[rows]]

    def engines(self) -> list[int]:
        used = np.flatnonzero(np.bincount(self.file.records["engine"][self.alive()]))
        return [int(engine) for engine in used]

    def vectors_of(self, row: int) -> tuple[Floats, Origin] | None:
        first = self._first.all[row]
        count = self._count.all[row]
        if not count:
            return None
        record = self.file.records[first]
        origin = Origin(int(record["engine"]), int(record["generation"]))
        return self.file.halves(slice(first, first + count)), origin

    def put(self, rows: Ints, counts: Ints, vectors: Floats, origin: Origin) -> None:
        first = len(self.file)
        starts = np.cumsum(counts) - counts
        owners = np.repeat(rows, counts)
        chunk = np.arange(len(owners)) - np.repeat(starts, counts)
        self.file.append(self._columns.revisions[owners], chunk, np.repeat(counts, counts), vectors, origin)
        for row in rows.tolist() if self._outdated else rows[self._count.all[rows] > 0].tolist():
            self.drop(row)
        self._owner.extend(owners)
        self._first.all[rows] = first + starts
        self._count.all[rows] = counts
        self.size += len(owners)
        self._ann.extend(len(self.file))

    def drop(self, row: int, successor: int | None = None) -> None:
        """Take a row's vectors out of use. Without a successor they are erased at once."""
        old = self._outdated.pop(row, None)
        count = int(self._count.all[row])
        if count:
            old = Outdated(int(self._columns.revisions[row]), int(self._first.all[row]), count)
            self._owner.all[old.first : old.first + count] = _DEAD
            self._count.all[row] = 0
            self.size -= count
        if old and successor is not None and len(self._outdated) < _MOST_OUTDATED:
            self._outdated[successor] = old
        elif old:
            self.file.erase(old.first, old.chunks)

    def outdated_matches(self, query: Floats, floor: float) -> dict[int, int]:
        """For each row whose earlier vectors reach the floor, the revision that they were made of."""
        if not self._outdated:
            return {}
        revisions, firsts, counts = np.array(list(self._outdated.values())).T
        cosines = self._cosines(_ranges(firsts, counts), query)
        reached = np.maximum.reduceat(cosines, np.cumsum(counts) - counts).clip(0) >= floor
        rows = np.array(list(self._outdated))
        return dict(zip(rows[reached].tolist(), revisions[reached].tolist(), strict=True))

    def score(self, rows: Ints, query: Floats) -> Nearest:
        """Exact cosines of those of the rows that have vectors."""
        slots = _ranges(self._first.all[rows], self._count.all[rows])
        return self._by_row(slots, self._cosines(slots, query))

    def passages(self, slots: Ints) -> Floats:
        return widen(self.file.halves(slots))

    def passage_cosines(self, rows: Ints, query: Floats) -> list[Floats]:
        """Those of each row's passages."""
        counts = self._count.all[rows]
        cosines = self._cosines(_ranges(self._first.all[rows], counts), query)
        return np.split(cosines, np.cumsum(counts))[:-1]

    def nearest(
        self, query: Floats, mask: Mask | None, admits: Callable[[Ints], Mask], want: int, floor: float
    ) -> Nearest:
        """At least `want` rows of the mask that are admitted and reach the floor, or all there are."""
        floor = floor if floor > 0 else -np.inf  # Cosines count as clamped, so 0 admits everything.
        if mask is not None and np.count_nonzero(mask) <= _READ_DIRECTLY:
            rows = np.flatnonzero(mask)
            if self._count.all[rows].sum() <= 2 * _READ_DIRECTLY:
                return _keep(self.score(rows, query), floor, admits, None)
        allowed: Mask | None
        if mask is not None:
            allowed = np.append(mask, False).take(self._owner.all, mode="wrap")
        else:
            allowed = self.alive() if self.size < len(self.file) else None
        total = self.size if allowed is None else np.count_nonzero(allowed)
        if not total:
            return self.score(np.empty(0, np.int64), query)
        count = want + want // 4 + 8
        while True:
            slots, complete = self._ann.shortlist(query, count, allowed, total / len(self.file))
            cosines = self._cosines(slots, query)
            edge = None if complete else float(np.partition(cosines, -count)[-count])
            if edge is None or edge < floor:
                return _keep(self._by_row(slots, cosines), floor, admits, None)
            found = _keep(self._by_row(slots, cosines), edge, admits, edge)
            if len(found.rows) >= want and (found.cosines[want - 1] > edge or count > _LONGEST_TIE):
                return found
            count *= 4

    def _cosines(self, slots: Ints, query: Floats) -> Floats:
        cosines = np.empty(len(slots), np.float64)
        for start in range(0, len(slots), 1_024):
            # Unlike a BLAS product, einsum gives equal vectors equal scores wherever they stand.
            cosines[start : start + 1_024] = np.einsum(
                "ij,j", self.passages(slots[start : start + 1_024]), query
            )
        return cosines

    def _by_row(self, slots: Ints, cosines: Floats) -> Nearest:
        rows = self._owner.all[slots]
        order = np.lexsort((slots, -self._columns.revisions[rows], -cosines))
        if self._count.all[rows].max(initial=1) > 1:  # Keep only the best passage of each row.
            order = order[np.sort(np.unique(rows[order], return_index=True)[1])]
        return Nearest(rows[order], cosines[order], slots[order])

    def _claim(self) -> None:
        """Give each row its last whole run of records, and erase the others, which a crash left."""
        records = self.file.records
        columns = self._columns
        revisions = np.array(records["revision"])
        intact = self.file.intact()
        chunk = np.array(records["chunk"])
        chunks = np.array(records["chunks"])
        live = np.flatnonzero(columns.live)
        live = live[np.argsort(columns.revisions[live], kind="stable")]
        known = np.append(columns.revisions[live], -1)
        place = np.searchsorted(known[:-1], revisions)
        good = intact & (known[place] == revisions)

        starts = np.flatnonzero(good & (chunk == 0))
        starts = starts[starts + chunks[starts] <= len(records)]
        ends = starts + chunks[starts]
        good_before = np.append(0, np.cumsum(good))
        whole = (good_before[ends] - good_before[starts] == ends - starts) & (
            chunk[ends - 1] == ends - starts - 1
        )
        starts = starts[whole & (revisions[ends - 1] == revisions[starts])][::-1]
        places, last = np.unique(place[starts], return_index=True)
        rows = live[places]
        starts = starts[last]
        self._first.all[rows] = starts
        self._count.all[rows] = chunks[starts]
        self._owner.pad(len(records), _DEAD)
        self._owner.all[_ranges(starts, chunks[starts])] = np.repeat(rows, chunks[starts])
        self.size = int(chunks[starts].sum())  # vectors in use
        for slot in np.flatnonzero(~self.alive() & ((revisions != 0) | ~intact)).tolist():
            self.file.erase(slot, 1)

    def _compact(self) -> None:
        self.codes_path.unlink(missing_ok=True)
        self.file = self.file.keep(np.flatnonzero(self.alive()))
        self._owner = GrowingArray(np.int32)
        self._claim()


def _keep(found: Nearest, floor: float, admits: Callable[[Ints], Mask], rest: float | None) -> Nearest:
    kept = np.flatnonzero(found.cosines >= floor)
    kept = kept[admits(found.rows[kept])]
    return Nearest(found.rows[kept], found.cosines[kept], found.slots[kept], rest)


def _ranges(starts: Ints, counts: Ints) -> Ints:
    """The concatenation of range(start, start + count) for each pair."""
    slots: Ints = np.arange(counts.sum()) + np.repeat(starts - (np.cumsum(counts) - counts), counts)
    return slots

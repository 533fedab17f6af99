"""Which rows one search may return: live, visible to the caller, and passing its filter."""

from collections.abc import Callable, Sequence

import numpy as np

from sembus_core.filters import Filter
from sembus_retrieval.arrays import GrowingArray, Ints, Mask
from sembus_retrieval.filtering import planner
from sembus_retrieval.filtering.columns import Columns

UNKNOWN, PASSES, FAILS = 0, 1, 2
# How many payloads one turn may read, so that a hard filter does not hold up other searches.
READS_PER_TURN = 1_500


class Undecided(Exception):
    """The turn is over. What was read is kept in the verdicts, so the next try gets further."""


class Selection:
    """`verdicts` remembers, by row, what the filter said of payloads that had to be read."""

    def __init__(
        self,
        columns: Columns,
        agent: str | None,
        where: Filter | None,
        verdicts: GrowingArray,
        read: Callable[[Filter, Sequence[int]], Sequence[bool]],
    ) -> None:
        self._live = columns.live
        self._where = where
        self._read = read
        self._verdicts = verdicts
        self._reads_left = READS_PER_TURN
        self._open: Mask | None = None  # rows of the mask whose payload must be read
        self.labels = planner.required_labels(where.tree) if where else []
        # Every row that may pass. None stands for all live rows.
        self.mask = columns.visible(agent)
        if where is not None:
            sure, maybe = planner.bounds(where.tree, columns)
            if sure is not maybe:
                verdicts.pad(len(columns), UNKNOWN)
                maybe = maybe & (verdicts.all != FAILS)
                self._open = ~sure & (verdicts.all == UNKNOWN)
            self.mask = maybe if self.mask is None else self.mask & maybe
        if self.mask is not None and columns.count < len(columns):
            self.mask = self.mask & self._live

    def admits(self, rows: Ints) -> Mask:
        admitted: Mask = (self._live if self.mask is None else self.mask)[rows]
        if self._open is not None:
            self.decide(rows[admitted & self._open[rows]])
            admitted &= self._verdicts.all[rows] != FAILS
        return admitted

    def open_rows(self) -> Ints:
        if self._open is None or self.mask is None:
            return np.empty(0, np.int64)
        return np.flatnonzero(self._open & self.mask)

    def decide(self, rows: Ints) -> None:
        if self._where is None or self._open is None or not len(rows):
            return
        now = rows[: self._reads_left]
        self._reads_left -= len(now)
        self._verdicts.all[now] = np.where(self._read(self._where, now.tolist()), PASSES, FAILS)
        self._open[now] = False
        if len(now) < len(rows):
            raise Undecided

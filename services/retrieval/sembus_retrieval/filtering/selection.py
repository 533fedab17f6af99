"""Which rows one search may return: live, visible to the caller, and passing its filter."""

import numpy as np

from sembus_core.filters import Filter
from sembus_retrieval.arrays import GrowingArray, Ints, Mask
from sembus_retrieval.filtering import planner
from sembus_retrieval.filtering.columns import Columns

# What a filter said of a row's payload.
UNKNOWN = 0
PASSES = 1
FAILS = 2


class Undecided(Exception):
    """The search cannot go on until the filter has seen the payloads with these keys."""

    def __init__(self, keys: Ints) -> None:
        self.keys = keys


class Selection:
    """`verdicts` remembers, by row, what the filter said of payloads that had to be read."""

    def __init__(
        self, columns: Columns, agent: str | None, where: Filter | None, verdicts: GrowingArray
    ) -> None:
        self._columns = columns
        self._open: Mask | None = None  # rows whose payload must be read
        self.labels = planner.required_labels(where.tree) if where else []
        # Every row that may pass. None stands for all live rows.
        self.mask = self._visible = columns.visible(agent)
        if where is not None:
            sure, maybe = planner.bounds(where.tree, columns)
            if sure is not maybe:
                verdicts.pad(len(columns), UNKNOWN)
                maybe = maybe & (verdicts.all != FAILS)
                self._open = ~sure & (verdicts.all == UNKNOWN)
            self.mask = maybe if self.mask is None else self.mask & maybe
        if self.mask is not None and columns.count < len(columns):
            self.mask = self.mask & columns.live

    def admits(self, rows: Ints) -> Mask:
        admitted: Mask = (self._columns.live if self.mask is None else self.mask)[rows]
        if self._open is None:
            return admitted
        unread = rows[admitted & self._open[rows]]
        if len(unread):
            raise Undecided(self._columns.keys[unread])
        return admitted

    def shows(self, rows: Ints) -> Mask:
        """Whether the caller may see each, whatever the filter says."""
        live: Mask = self._columns.live[rows]
        return live if self._visible is None else live & self._visible[rows]

    def open_rows(self) -> Ints:
        if self._open is None or self.mask is None:
            return np.empty(0, np.int64)
        return np.flatnonzero(self._open & self.mask)

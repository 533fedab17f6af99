"""A text's score against a member: its cosine with a blend of the member's rows.

The nearest rows weigh most. A row itself scores 1, and a text that lies between rows gets credit from each.
Without rows the score is 0.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from sembus_router.learning.training_set import SAME_TEXT, Mask, Matrix

# Members with no more rows than this are scored together, as a loop would cost more than the sums.
_SMALL = 32


class Closeness:
    """Scores against several members."""

    def __init__(self, members: Sequence[Matrix]) -> None:
        self._count = len(members)
        self._large = {column: rows for column, rows in enumerate(members) if len(rows) > _SMALL}
        self._small = [column for column, rows in enumerate(members) if 0 < len(rows) <= _SMALL]
        if self._small:
            sizes = np.array([len(members[column]) for column in self._small])
            self._present = np.arange(sizes.max()) < sizes[:, None]
            self._rows = np.zeros((*self._present.shape, members[self._small[0]].shape[1]), np.float32)
            self._rows[self._present] = np.vstack([members[column] for column in self._small])
            self._products = self._rows @ self._rows.transpose(0, 2, 1)
            self._powers = _power(sizes)[:, None, None]

    def scores(self, vectors: Matrix, *, leave_out_same: bool = False) -> Matrix:
        """Of shape (vectors, members). `leave_out_same` ignores each vector's own row."""
        scores = np.zeros((len(vectors), self._count), np.float32)
        for column, rows in self._large.items():
            weights = _weights(rows @ vectors.T, _power(len(rows)), True, leave_out_same)
            blends = weights.T @ rows
            scores[:, column] = _cosines((blends * vectors).sum(axis=1), (blends * blends).sum(axis=1))
        if self._small:
            cosines = self._rows.reshape(-1, self._rows.shape[2]) @ vectors.T
            cosines = cosines.reshape(*self._present.shape, len(vectors))
            weights = _weights(cosines, self._powers, self._present[:, :, None], leave_out_same)
            squares = (weights * (self._products @ weights)).sum(axis=1)
            scores[:, self._small] = _cosines((weights * cosines).sum(axis=1), squares).T
        return scores


def closeness(vectors: Matrix, rows: Matrix, *, leave_out_same: bool = False) -> Matrix:
    """Scores against one member."""
    return Closeness([rows]).scores(vectors, leave_out_same=leave_out_same)[:, 0]


def _power(sizes: ArrayLike) -> Matrix:
    # Weights fall faster among many rows, or the distant majority would outvote the neighbours.
    return np.asarray(1.5 * np.maximum(1, np.log10(sizes)), np.float32)


def _weights(cosines: Matrix, power: Matrix, counts: Mask | bool, leave_out_same: bool) -> Matrix:
    """`cosines` has the rows on its last axis but one, and the vectors on its last."""
    counts = counts & (cosines < SAME_TEXT) if leave_out_same else counts
    distances = np.where(counts, np.maximum(1 - cosines, 1e-6), np.float32(np.inf))
    nearest = np.minimum(distances.min(axis=-2, keepdims=True), 1)
    weights: Matrix = (nearest / distances) ** power
    return weights


def _cosines(products: Matrix, squared_lengths: Matrix) -> Matrix:
    cosines: Matrix = np.clip(products / np.sqrt(np.maximum(squared_lengths, 1e-12)), 0, 1)
    return cosines

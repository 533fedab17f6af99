"""Tell a group's members apart, by kernel ridge regression on the vectors and the words of their rows.

The solution is closed-form, so there is no seed and no convergence to differ between replicas.
"""

import math
from collections.abc import Sequence

import numpy as np

from sembus_router.learning.training_set import Matrix, Positions, Rows, spread
from sembus_router.learning.words import WordIndex, Words

# Time grows with the cube of the rows and memory with the square: here about 2 s and 200 MB.
MAX_ROWS = 5000

_KERNEL_SCALE = 1.5
_RIDGE = 0.07
_SOLVED_AT_ONCE = 32


class Classifier:
    def __init__(self, rows: Rows, targets: Matrix, ridge: float = _RIDGE) -> None:
        from scipy.linalg import cho_solve  # a router without groups should not pay for the import

        self._vectors = rows.vectors
        self._words = WordIndex(rows.words)
        kernel = self._kernel(rows.vectors)
        self._words.add_own_overlap(kernel)
        kernel[np.diag_indices_from(kernel)] += ridge
        # NumPy's factorisation lets other threads run meanwhile. LAPACK reads by columns.
        factor = np.linalg.cholesky(kernel).T
        # SciPy's solver does not, so it gets a few members at a time.
        parts = np.array_split(targets, math.ceil(targets.shape[1] / _SOLVED_AT_ONCE), axis=1)
        self._weights: Matrix = np.hstack(
            [cho_solve((factor, False), each, check_finite=False) for each in parts]
        )

    def votes(self, rows: Rows) -> Matrix:
        """Near 1 for the member that a row belongs to, and near 0 for the others."""
        votes = np.empty((len(rows), self._weights.shape[1]), np.float32)
        for block, part in rows.blocks():
            votes[block] = (self._kernel(part.vectors) + self._words.overlap(part.words)) @ self._weights
        return votes

    def contributions(self, words: Words, column: int) -> Matrix:
        """What each of a text's features adds to one member's vote."""
        return self._words.contributions(words, self._weights[:, column])

    def _kernel(self, vectors: Matrix) -> Matrix:
        # Zero for unrelated texts, so that a member gains nothing from merely having more rows.
        kernel: Matrix = (_KERNEL_SCALE * vectors) @ self._vectors.T
        np.expm1(kernel, out=kernel)
        kernel /= math.expm1(_KERNEL_SCALE)
        return kernel


def one_hot(labels: Positions, count: int) -> Matrix:
    return np.eye(count, dtype=np.float32)[labels]


def thinned(members: Sequence[Rows]) -> Sequence[Rows]:
    """Thin out the largest members, keeping the rows that lie nearest a rival and a sample of the rest."""
    sizes = np.array([len(rows) for rows in members])
    if sizes.sum() <= MAX_ROWS:
        return members
    totals = np.minimum(sizes, np.arange(1, MAX_ROWS + 1)[:, None]).sum(axis=1)
    quota = max(1, int((totals <= MAX_ROWS).sum()))
    centres = np.stack([rows.vectors.mean(axis=0) for rows in members])
    centres /= np.maximum(np.linalg.norm(centres, axis=1, keepdims=True), 1e-6)
    kept = []
    for member, rows in enumerate(members):
        cosines = rows.vectors @ centres.T
        margins = cosines[:, member] - np.delete(cosines, member, axis=1).max(axis=1)
        hard, easy = np.split(np.argsort(margins, kind="stable"), [quota // 2])
        kept.append(rows.take(np.concatenate([hard, easy[spread(len(easy), quota - len(hard))]])))
    return kept

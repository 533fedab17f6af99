"""Tell a group's members apart, by kernel ridge regression on their rows.

The solution is closed-form, so there is no seed and no convergence to differ between replicas.
"""

import math
from collections.abc import Sequence

import numpy as np

from sembus_router.learning.training_set import Matrix, TrainingSet, spread

# Time grows with the cube of the rows and memory with the square: here about 2 s and 200 MB.
MAX_ROWS = 5000

_KERNEL_SCALE = 1.5
_RIDGE = 0.07


class Classifier:
    def __init__(self, training_sets: Sequence[TrainingSet]) -> None:
        from scipy.linalg import solve  # a router without groups should not pay for the import

        kept = _thinned([training_set.wanted for training_set in training_sets])
        self._rows = np.vstack(kept)
        targets = np.repeat(np.eye(len(kept), dtype=np.float32), [len(rows) for rows in kept], axis=0)
        kernel = self._kernel(self._rows)
        kernel[np.diag_indices_from(kernel)] += _RIDGE
        self._weights: Matrix = solve(kernel, targets, assume_a="pos", overwrite_a=True)

    def votes(self, vectors: Matrix) -> Matrix:
        """Near 1 for the member that a vector belongs to, and near 0 for the others."""
        return self._kernel(vectors) @ self._weights

    def _kernel(self, vectors: Matrix) -> Matrix:
        # Zero for unrelated texts, so that a member gains nothing from merely having more rows.
        kernel: Matrix = (_KERNEL_SCALE * vectors) @ self._rows.T
        np.expm1(kernel, out=kernel)
        kernel /= math.expm1(_KERNEL_SCALE)
        return kernel


def _thinned(members: list[Matrix]) -> list[Matrix]:
    """Thin out the largest members, keeping the rows that lie nearest a rival and a sample of the rest."""
    sizes = np.array([len(rows) for rows in members])
    if sizes.sum() <= MAX_ROWS:
        return members
    totals = np.minimum(sizes, np.arange(1, MAX_ROWS + 1)[:, None]).sum(axis=1)
    quota = max(1, int((totals <= MAX_ROWS).sum()))
    centres = np.stack([rows.mean(axis=0) for rows in members])
    centres /= np.maximum(np.linalg.norm(centres, axis=1, keepdims=True), 1e-6)
    kept = []
    for member, rows in enumerate(members):
        cosines = rows @ centres.T
        margins = cosines[:, member] - np.delete(cosines, member, axis=1).max(axis=1)
        hard, easy = np.split(np.argsort(margins, kind="stable"), [quota // 2])
        kept.append(rows[np.concatenate([hard, easy[spread(len(easy), quota - len(hard))]])])
    return kept

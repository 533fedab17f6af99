"""The vectors of one subscription's examples, and a text's score against them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
Mask = NDArray[np.bool_]

# Two vectors this close are one text: engines differ by less than this from batch to batch.
SAME_TEXT = 0.9995


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Unit-length rows, one per text. `queries` and `examples` are never both empty."""

    queries: Matrix
    examples: Matrix
    counter_examples: Matrix

    @cached_property
    def wanted(self) -> Matrix:
        """The distinct examples, then the distinct queries that are not among them."""
        return _distinct(self.examples, self.queries)

    @cached_property
    def unwanted(self) -> Matrix:
        return _distinct(self.counter_examples)

    @cached_property
    def example_count(self) -> int:
        """How many of the first rows of `wanted` are examples."""
        return len(_distinct(self.examples))


def closeness(vectors: Matrix, rows: Matrix, *, leave_out_same: bool = False) -> Matrix:
    """The cosine of each vector with a blend of the rows, in which the nearest weigh most.

    A row itself scores 1, and a text that lies between rows gets credit from each. `leave_out_same`
    ignores the vector's own row, which gives a leave-one-out score. Without rows the result is 0.
    """
    if not len(rows):
        return np.zeros(len(vectors), dtype=np.float32)
    cosines = vectors @ rows.T
    if leave_out_same:
        cosines[cosines >= SAME_TEXT] = -np.inf
    nearest = np.maximum(cosines.max(axis=1), 0)
    # Weights fall faster among many rows, or the distant majority would outvote the neighbours.
    power = 1.5 * max(1.0, math.log10(len(rows)))
    weights = (np.maximum(1 - nearest[:, None], 1e-6) / np.maximum(1 - cosines, 1e-6)) ** power
    blends = weights @ rows
    lengths = np.sqrt(np.einsum("ij,ij->i", blends, blends))
    blended = np.einsum("ij,ij->i", blends, vectors) / np.maximum(lengths, 1e-6)
    scores: Matrix = np.clip(blended, 0, 1)
    return scores


def spread(count: int, limit: int) -> NDArray[np.intp]:
    """At most `limit` positions, evenly spaced over `count`: a sample that needs no random numbers."""
    taken = min(count, limit)
    return np.arange(taken) * count // max(taken, 1)


def _distinct(*matrices: Matrix) -> Matrix:
    # Sorted, so that a fit does not depend on the order in which it was taught.
    rows = {row.tobytes(): row for matrix in matrices for row in sorted(matrix, key=np.ndarray.tobytes)}
    return np.array(list(rows.values()), dtype=np.float32)

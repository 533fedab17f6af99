"""Texts as one model sees them."""

from collections.abc import Sequence, Set
from typing import NamedTuple

import numpy as np

from sembus_router.learning.training_set import Matrix


class Model(NamedTuple):
    name: str
    dimension: int
    threshold: float  # of a query that has none


class Embedded(NamedTuple):
    model: Model
    rows: dict[str, Matrix]  # none for a text that the model refuses
    foreign: Set[str] = frozenset()  # the texts in a language that the model does not read

    def matrix(self, texts: Sequence[str]) -> Matrix:
        """A text without a vector gets zeros, and is then like no other text."""
        none = np.zeros(self.model.dimension, np.float32)
        rows = [self.rows.get(text, none) for text in texts]
        return np.array(rows, np.float32).reshape(len(texts), self.model.dimension)

"""The vectors of one subscription's examples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sembus_router.learning.words import NO_WORDS, Words

Matrix = NDArray[np.float32]
Mask = NDArray[np.bool_]
Positions = NDArray[np.intp]

# Two vectors this close are one text: engines differ by less than this from batch to batch.
SAME_TEXT = 0.9995
# Rows in one product, which bounds its memory.
_BLOCK = 512


class Rows:
    """Texts as a fit sees them: a unit vector and the words of each."""

    def __init__(self, vectors: Matrix, words: Sequence[Words] = ()) -> None:
        self.vectors = vectors
        self.words = words or [NO_WORDS] * len(vectors)

    def __len__(self) -> int:
        return len(self.vectors)

    def take(self, positions: Sequence[int] | Positions) -> "Rows":
        return Rows(self.vectors[np.asarray(positions, np.intp)], [self.words[row] for row in positions])

    def blocks(self) -> "Iterator[tuple[slice, Rows]]":
        for start in range(0, len(self), _BLOCK):
            block = slice(start, start + _BLOCK)
            yield block, Rows(self.vectors[block], self.words[block])

    def keys(self) -> list[bytes]:
        """Equal for equal texts."""
        return [
            row.tobytes() + words.ids.tobytes() for row, words in zip(self.vectors, self.words, strict=True)
        ]

    @staticmethod
    def joined(parts: "Sequence[Rows]") -> "Rows":
        return Rows(np.vstack([part.vectors for part in parts]), [w for part in parts for w in part.words])


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Unit-length rows, one per text. `queries` and `examples` are never both empty."""

    queries: Matrix
    examples: Matrix
    counter_examples: Matrix
    words: Sequence[Words] = ()  # of the examples, then of the queries
    topic_count: int = 0  # how many of the last queries come from a description
    negated: frozenset[int] = frozenset()  # the counter-examples that hold a negation

    @cached_property
    def rows(self) -> Rows:
        """The distinct examples, then the distinct queries that are not among them."""
        given = Rows(np.vstack([self.examples, self.queries]), self.words)
        keys = given.keys()
        # Sorted, so that a fit does not depend on the order in which it was taught.
        order = sorted(range(len(keys)), key=lambda row: (row >= len(self.examples), keys[row]))
        return given.take(list({keys[row]: row for row in order}.values()))

    @property
    def wanted(self) -> Matrix:
        return self.rows.vectors

    @cached_property
    def unwanted(self) -> Matrix:
        rows = {row.tobytes(): row for row in self.counter_examples}
        return np.array([rows[key] for key in sorted(rows)], dtype=np.float32)

    @cached_property
    def unwanted_affirmed(self) -> Matrix:
        rows = {row.tobytes(): row for n, row in enumerate(self.counter_examples) if n not in self.negated}
        return np.array([rows[key] for key in sorted(rows)], dtype=np.float32)

    @cached_property
    def example_count(self) -> int:
        """How many of the first rows of `wanted` are examples."""
        return len(set(Rows(self.examples, self.words[: len(self.examples)]).keys()))


def spread(count: int, limit: int) -> Positions:
    """At most `limit` positions, evenly spaced over `count`: a sample that needs no random numbers."""
    taken = min(count, limit)
    return np.arange(taken) * count // max(taken, 1)

"""Turn lessons into a judge of vectors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sembus_router.learning.lessons import Lesson, Matrix


@dataclass(frozen=True, eq=False)
class Judgement:
    """Arrays of shape (vectors, lessons); `threshold` broadcasts to it."""

    score: Matrix
    probability: Matrix | None
    threshold: Matrix
    fits: NDArray[np.bool_]
    countered: NDArray[np.bool_]


class Fit:
    def __init__(self, lessons: Sequence[Lesson]) -> None:
        self._lessons = lessons
        self._rows = [np.vstack([m for m in (one.queries, one.examples) if len(m)]) for one in lessons]
        centres = np.stack([rows.mean(axis=0) for rows in self._rows])
        self._centres = centres / np.linalg.norm(centres, axis=1, keepdims=True)

    def judge(self, vectors: Matrix) -> Judgement:
        nearest = np.stack([(vectors @ rows.T).max(axis=1) for rows in self._rows], axis=1)
        score = np.clip(np.maximum(nearest, vectors @ self._centres.T), 0, 1)
        countered = np.zeros(score.shape, dtype=bool)
        for member, lesson in enumerate(self._lessons):
            if len(lesson.counter_examples):
                countered[:, member] = (vectors @ lesson.counter_examples.T).max(axis=1) >= nearest[:, member]
        odds = np.exp(30 * (score - 1))
        probability = odds / odds.sum(axis=1, keepdims=True) if len(self._rows) > 1 else None
        threshold = np.full((1, len(self._rows)), 0.4, dtype=np.float32)
        return Judgement(score, probability, threshold, score >= threshold, countered)


def fit(lessons: Sequence[Lesson]) -> Fit:
    """Fit a lone subscription (one lesson) or a group (its members in tie-break order)."""
    return Fit(lessons)

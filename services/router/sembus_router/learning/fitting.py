"""Turn lessons into a judge of vectors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sembus_router.learning.classifier import Classifier
from sembus_router.learning.thresholds import group_thresholds, lone_threshold
from sembus_router.learning.training_set import SAME_TEXT, Lesson, Mask, Matrix, closeness

# Log-odds per unit of score and of the classifier's vote, set so that probabilities are calibrated.
_SCORE_WEIGHT = 12.0
_VOTE_WEIGHT = 8.0
# What was taught outweighs anything inferred.
_TAUGHT_WEIGHT = 30.0
# Vectors are judged in blocks, which bounds the memory that one call takes.
_BLOCK = 512


@dataclass(frozen=True, eq=False)
class Judgement:
    """Arrays of shape (vectors, lessons); `threshold` broadcasts to it."""

    score: Matrix
    probability: Matrix | None
    threshold: Matrix
    fits: Mask
    countered: Mask


class Fit:
    """A fitted subscription or group. Immutable, so any thread may judge with it."""

    def __init__(self, lessons: Sequence[Lesson]) -> None:
        # Members taught alike share one column. They then tie exactly, with no rounding to pick a winner.
        keys = [(lesson.wanted.tobytes(), lesson.unwanted.tobytes()) for lesson in lessons]
        distinct = dict(zip(keys, lessons, strict=True))
        position = {key: column for column, key in enumerate(distinct)}
        self._columns = [position[key] for key in keys]
        self._lessons = list(distinct.values())
        self._classifier = Classifier(self._lessons) if len(self._lessons) > 1 else None
        if len(lessons) > 1:
            self.thresholds = group_thresholds(self._lessons)[self._columns]
        else:
            self.thresholds = np.array([lone_threshold(lessons[0])], dtype=np.float32)

    def judge(self, vectors: Matrix) -> Judgement:
        """Each vector's verdict depends on that vector alone, and `fits` on no other member's score."""
        shape = (len(vectors), len(self._lessons))
        score, against, votes = (np.zeros(shape, dtype=np.float32) for _ in range(3))
        for start in range(0, len(vectors), _BLOCK):
            block = slice(start, start + _BLOCK)
            for column, lesson in enumerate(self._lessons):
                score[block, column] = closeness(vectors[block], lesson.wanted)
                against[block, column] = closeness(vectors[block], lesson.unwanted)
            if self._classifier:
                votes[block] = self._classifier.votes(vectors[block])
        score, against, votes = (values[:, self._columns] for values in (score, against, votes))
        countered = (against > score) | (against >= SAME_TEXT)
        probability = _probability(score, votes, countered) if len(self._columns) > 1 else None
        return Judgement(score, probability, self.thresholds[None], score >= self.thresholds, countered)


def fit(lessons: Sequence[Lesson]) -> Fit:
    """Fit a lone subscription (one lesson) or a group (its members in tie-break order)."""
    return Fit(lessons)


def _probability(score: Matrix, votes: Matrix, countered: Mask) -> Matrix:
    # A countered member steps back, so that the runner-up can have the text.
    taught = np.where(countered, np.float32(-1), score >= SAME_TEXT)
    logits = _SCORE_WEIGHT * score + _VOTE_WEIGHT * votes + _TAUGHT_WEIGHT * taught
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    probability: Matrix = odds / odds.sum(axis=1, keepdims=True)
    return probability

"""Fit training sets, and predict with the fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sembus_router.learning.classifier import Classifier
from sembus_router.learning.thresholds import group_thresholds, lone_threshold
from sembus_router.learning.training_set import SAME_TEXT, Mask, Matrix, TrainingSet, closeness

# Log-odds per unit of score and of the classifier's vote, set so that probabilities are calibrated.
_SCORE_WEIGHT = 12.0
_VOTE_WEIGHT = 8.0
# What was taught outweighs anything inferred.
_TAUGHT_WEIGHT = 30.0
# Vectors are predicted in blocks, which bounds the memory that one call takes.
_BLOCK = 512


@dataclass(frozen=True, eq=False)
class Prediction:
    """Arrays of shape (vectors, training sets); `threshold` broadcasts to it."""

    score: Matrix
    probability: Matrix | None
    threshold: Matrix
    fits: Mask
    countered: Mask


class Fit:
    """A fitted subscription or group. Immutable, so any thread may predict with it."""

    def __init__(self, training_sets: Sequence[TrainingSet]) -> None:
        # Members taught alike share one column. They then tie exactly, with no rounding to pick a winner.
        keys = [(each.wanted.tobytes(), each.unwanted.tobytes()) for each in training_sets]
        distinct = dict(zip(keys, training_sets, strict=True))
        position = {key: column for column, key in enumerate(distinct)}
        self._columns = [position[key] for key in keys]
        self._training_sets = list(distinct.values())
        self._classifier = Classifier(self._training_sets) if len(self._training_sets) > 1 else None
        if len(training_sets) > 1:
            self.thresholds = group_thresholds(self._training_sets)[self._columns]
        else:
            self.thresholds = np.array([lone_threshold(training_sets[0])], dtype=np.float32)

    def predict(self, vectors: Matrix) -> Prediction:
        """Each vector's verdict depends on that vector alone, and `fits` on no other member's score."""
        shape = (len(vectors), len(self._training_sets))
        score, against, votes = (np.zeros(shape, dtype=np.float32) for _ in range(3))
        for start in range(0, len(vectors), _BLOCK):
            block = slice(start, start + _BLOCK)
            for column, training_set in enumerate(self._training_sets):
                score[block, column] = closeness(vectors[block], training_set.wanted)
                against[block, column] = closeness(vectors[block], training_set.unwanted)
            if self._classifier:
                votes[block] = self._classifier.votes(vectors[block])
        score, against, votes = (values[:, self._columns] for values in (score, against, votes))
        countered = (against > score) | (against >= SAME_TEXT)
        probability = _probability(score, votes, countered) if len(self._columns) > 1 else None
        return Prediction(score, probability, self.thresholds[None], score >= self.thresholds, countered)


def fit(training_sets: Sequence[TrainingSet]) -> Fit:
    """Fit a lone subscription (one training set) or a group (its members in tie-break order)."""
    return Fit(training_sets)


def _probability(score: Matrix, votes: Matrix, countered: Mask) -> Matrix:
    # A countered member steps back, so that the runner-up can have the text.
    taught = np.where(countered, np.float32(-1), score >= SAME_TEXT)
    logits = _SCORE_WEIGHT * score + _VOTE_WEIGHT * votes + _TAUGHT_WEIGHT * taught
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    probability: Matrix = odds / odds.sum(axis=1, keepdims=True)
    return probability

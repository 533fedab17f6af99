"""Learn from unlabelled traffic: label it with the fit to the examples, and keep the surer labels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sembus_router.learning.classifier import Classifier, one_hot
from sembus_router.learning.fitting import Fit
from sembus_router.learning.training_set import Mask, Matrix, Positions, Rows, TrainingSet, spread

MAX_LEARNED_ROWS = 4000
FOLDS = 4

_KEPT_SHARE = 0.9  # of each member's rows
_NEIGHBOURS = 10
_NEIGHBOURS_SHARE = 0.7  # of a row's odds
_RIDGE = 0.5  # higher than for examples, because some labels are wrong


class Labels(NamedTuple):
    rows: Positions
    members: Positions


@dataclass(frozen=True, eq=False)
class Embedding:
    """A group's examples and its traffic, as one model sees them."""

    training_sets: Sequence[TrainingSet]
    traffic: Rows
    related: float

    @cached_property
    def neighbours(self) -> Positions:
        """The nearest rows of each row; fewer where traffic is scarce, or they would be rivals' rows."""
        count = min(_NEIGHBOURS, 1 + len(self.traffic) // (8 * len(self.training_sets)))
        vectors = self.traffic.vectors
        # Copied, because a slice would keep the whole of each block's order in memory.
        nearest = (
            np.argpartition(part.vectors @ vectors.T, -count, axis=1)[:, -count:].copy()
            for _, part in self.traffic.blocks()
        )
        return np.vstack(list(nearest))


def prior_from(rows: Rows, members: Positions, count: int) -> Classifier:
    return Classifier(rows, one_hot(members, count), _RIDGE)


def label(embeddings: Sequence[Embedding], fold: int | None = None) -> Labels:
    """Label the traffic by the mean odds under the routing model, which comes first, and a teacher's.

    With `fold`, that fold of the examples is left out.
    """
    odds = []
    predictions = []
    for each in embeddings:
        fit = Fit([_without_fold(one, fold) for one in each.training_sets], each.related)
        predictions.append(fit.predict(each.traffic.vectors, each.traffic.words))
        assert predictions[-1].probability is not None
        own = np.log(np.maximum(predictions[-1].probability, 1e-30))
        around = sum(own[column] for column in each.neighbours.T) / each.neighbours.shape[1]
        odds.append((1 - _NEIGHBOURS_SHARE) * own + _NEIGHBOURS_SHARE * around)
    mean: Matrix = np.mean(odds, axis=0)
    winners = mean.argmax(axis=1)
    return _surest(mean, winners, np.all([each.accepts(winners) for each in predictions], axis=0))


def left_out_results(embeddings: Sequence[Embedding]) -> Iterator[tuple[Mask, Mask]]:
    """For each fold of the examples, which go to their member without the traffic, and which with it."""
    routing = embeddings[0]
    for fold in range(FOLDS):
        parts = [
            Rows(one.examples, one.words[: len(one.examples)]).take(np.flatnonzero(_in_fold(one, fold)))
            for one in routing.training_sets
        ]
        left_out = Rows.joined(parts)
        truth = np.repeat(np.arange(len(parts)), [len(each) for each in parts])
        if not len(truth):
            return
        labels = label(embeddings, fold)
        learned = routing.traffic.take(labels.rows)
        rest = [_without_fold(one, fold) for one in routing.training_sets]
        results = []
        for prior in (None, prior_from(learned, labels.members, len(rest)) if len(learned) else None):
            prediction = Fit(rest, routing.related, prior).predict(left_out.vectors, left_out.words)
            results.append((prediction.winners() == truth) & prediction.accepts(truth))
        yield results[0], results[1]


def _surest(odds: Matrix, winners: Positions, accepted: Mask) -> Labels:
    """Each member's share, so that a member whose texts are all close calls is not left without any."""
    ordered = np.sort(odds, axis=1)
    rows = np.argsort(ordered[:, -2] - ordered[:, -1], kind="stable")
    rows = rows[accepted[rows]]
    own = [rows[winners[rows] == member] for member in range(odds.shape[1])]
    sure = np.concatenate([each[: math.ceil(_KEPT_SHARE * len(each))] for each in own])
    kept = np.sort(sure[spread(len(sure), MAX_LEARNED_ROWS)])
    return Labels(kept, winners[kept])


def _in_fold(training_set: TrainingSet, fold: int | None) -> Mask:
    """A member's only row is in no fold, since nothing else would stand for the member."""
    count = len(training_set.examples)
    mask: Mask = (np.arange(count) % FOLDS == fold) & (count + len(training_set.queries) > 1)
    return mask


def _without_fold(training_set: TrainingSet, fold: int | None) -> TrainingSet:
    kept = ~_in_fold(training_set, fold)
    words = [each for row, each in enumerate(training_set.words) if row >= len(kept) or kept[row]]
    return replace(training_set, examples=training_set.examples[kept], words=words)

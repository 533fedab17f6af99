"""Cross-validation of labelled rows: each row is routed by a fit that has not seen it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sembus_router.learning.fitting import Prediction, fit
from sembus_router.learning.training_set import Mask, Matrix, TrainingSet, closeness

Positions = NDArray[np.intp]

NOBODY = -1
# Only the rows nearest a label tell it anything, and each one makes its subscription larger.
_MAX_COUNTER_EXAMPLES = 200


@dataclass(frozen=True, eq=False)
class Labelled:
    """Row i is `examples[i]` as an example, and `passages[starts[i]:starts[i + 1]]` as an artifact."""

    examples: Matrix
    passages: Matrix
    starts: Positions
    labels: Positions  # a position in `queries`, or NOBODY
    queries: Sequence[Matrix]
    competing: bool


@dataclass(frozen=True, eq=False)
class Routed:
    """Arrays of shape (rows, labels)."""

    delivered: Mask
    score: Matrix
    probability: Matrix


def cross_validate(data: Labelled, folds: int) -> Routed:
    shape = (len(data.labels), len(data.queries))
    routed = Routed(np.zeros(shape, dtype=bool), np.zeros(shape, np.float32), np.zeros(shape, np.float32))
    # Dealing rows out in the order of their labels gives each fold its share of every label.
    fold_of = np.argsort(np.argsort(data.labels, kind="stable")) % folds
    for fold in np.unique(fold_of):
        training, held_out = np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)
        training_sets = _training_sets(data, training, counter_examples(data, training))
        for members in _groups(data, training_sets):
            _route(data, held_out, {label: training_sets[label] for label in members}, routed)
    return routed


def thresholds(data: Labelled, counters: Sequence[Positions]) -> list[float]:
    """Each label's threshold when it is fitted on all rows."""
    training_sets = _training_sets(data, np.arange(len(data.labels)), counters)
    fits = (fit([training_sets[label] for label in members]) for members in _groups(data, training_sets))
    return [float(threshold) for one in fits for threshold in one.thresholds]


def counter_examples(data: Labelled, rows: Positions) -> list[Positions]:
    """For each label, those of `rows` that serve as its counter-examples.

    Members of a group compete already, so there only a row of nobody's serves, for its nearest member.
    """
    labels = data.labels[rows]
    others = rows[labels == NOBODY] if data.competing else rows
    vectors = data.examples[others]
    scores = np.stack(
        [closeness(vectors, data.examples[rows[labels == label]]) for label in range(len(data.queries))]
    )
    nearest_label = scores.argmax(axis=0)
    chosen = []
    for label, own_scores in enumerate(scores):
        eligible = nearest_label == label if data.competing else data.labels[others] != label
        nearest = np.argsort(-own_scores[eligible], kind="stable")[:_MAX_COUNTER_EXAMPLES]
        chosen.append(np.sort(others[eligible][nearest]))
    return chosen


def _training_sets(data: Labelled, rows: Positions, counters: Sequence[Positions]) -> dict[int, TrainingSet]:
    """A label whose only row is held out, and that has no query, is left out of that fold."""
    training_sets = {}
    for label, queries in enumerate(data.queries):
        examples = data.examples[rows[data.labels[rows] == label]]
        if len(examples) or len(queries):
            training_sets[label] = TrainingSet(queries, examples, data.examples[counters[label]])
    return training_sets


def _groups(data: Labelled, training_sets: dict[int, TrainingSet]) -> list[list[int]]:
    return [list(training_sets)] if data.competing and training_sets else [[label] for label in training_sets]


def _route(data: Labelled, rows: Positions, training_sets: dict[int, TrainingSet], routed: Routed) -> None:
    members = np.array(list(training_sets))
    counts = data.starts[rows + 1] - data.starts[rows]
    ends = np.cumsum(counts)
    passages = np.arange(ends[-1]) + np.repeat(data.starts[rows] - (ends - counts), counts)
    prediction = fit(list(training_sets.values())).predict(data.passages[passages])
    for row, start, end in zip(rows, ends - counts, ends, strict=True):
        score, probability, accepted = _by_best_passage(prediction, slice(start, end))
        winner = probability.argmax()
        routed.score[row, members] = score
        routed.probability[row, members] = probability
        routed.delivered[row, members[winner]] = accepted[winner]


def _by_best_passage(prediction: Prediction, passages: slice) -> tuple[Matrix, Matrix, Mask]:
    best = passages.start + prediction.score[passages].max(axis=1).argmax()
    probability = np.ones(1, np.float32) if prediction.probability is None else prediction.probability[best]
    return prediction.score[best], probability, prediction.fits[best] & ~prediction.countered[best]

"""Cross-validation of labelled rows: each row is routed by a fit that has not seen it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sembus_core.protocol.subscriptions import DEFAULT_THRESHOLD
from sembus_router.learning.closeness import closeness
from sembus_router.learning.fitting import Fit
from sembus_router.learning.training_set import Mask, Matrix, Positions, Rows, TrainingSet

NOBODY = -1
# Only the rows nearest a label tell it anything, and each one makes its subscription larger.
_MAX_COUNTER_EXAMPLES = 200


@dataclass(frozen=True, eq=False)
class Labelled:
    rows: Rows
    labels: Positions  # a position in `queries`, or NOBODY
    queries: Sequence[Rows]
    competing: bool
    related: float = DEFAULT_THRESHOLD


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
    fits = (
        Fit([training_sets[label] for label in members], data.related)
        for members in _groups(data, training_sets)
    )
    return [float(threshold) for one in fits for threshold in one.thresholds]


def counter_examples(data: Labelled, rows: Positions) -> list[Positions]:
    """For each label, those of `rows` that serve as its counter-examples.

    Members of a group compete already, so there only a row of nobody's serves, for its nearest member.
    """
    labels = data.labels[rows]
    others = rows[labels == NOBODY] if data.competing else rows
    vectors = data.rows.vectors[others]
    scores = np.stack(
        [closeness(vectors, data.rows.vectors[rows[labels == label]]) for label in range(len(data.queries))]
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
        examples = data.rows.take(rows[data.labels[rows] == label])
        if len(examples) or len(queries):
            unwanted, words = data.rows.vectors[counters[label]], [*examples.words, *queries.words]
            training_sets[label] = TrainingSet(queries.vectors, examples.vectors, unwanted, words)
    return training_sets


def _groups(data: Labelled, training_sets: dict[int, TrainingSet]) -> list[list[int]]:
    return [list(training_sets)] if data.competing and training_sets else [[label] for label in training_sets]


def _route(data: Labelled, rows: Positions, training_sets: dict[int, TrainingSet], routed: Routed) -> None:
    members = np.array(list(training_sets))
    held_out = data.rows.take(rows)
    prediction = Fit(list(training_sets.values()), data.related).predict(held_out.vectors, held_out.words)
    winners = prediction.winners()
    routed.score[np.ix_(rows, members)] = prediction.score
    routed.probability[np.ix_(rows, members)] = (
        1 if prediction.probability is None else prediction.probability
    )
    routed.delivered[rows, members[winners]] = prediction.accepts(winners)

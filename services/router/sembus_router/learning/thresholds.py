"""Choose the threshold on the score by leave-one-out cross-validation over the examples.

A handful of examples says little, so each threshold starts from a prior and moves to what the
examples show as they grow in number. The constants were chosen on training and validation rows of
BANKING77, CLINC150 and NLBSE'24 with the default model. `related` is a query's default threshold.
"""

from collections.abc import Sequence

import numpy as np

from sembus_core.protocol.subscriptions import DEFAULT_THRESHOLD
from sembus_router.learning.closeness import Closeness, closeness
from sembus_router.learning.training_set import Matrix, TrainingSet, spread

# More held-out examples than this do not move a quantile, and each costs a pass over all rows.
_MAX_HELD_OUT = 1500

_LONE_TYPICAL = 0.62
_GROUP_PRIOR = 0.25
_GROUP_REFUSED_SHARE = 0.025
_LONG_DISCOUNT = 0.5
_ON_TOPIC = 0.45


def lone_threshold(training_set: TrainingSet, related: float) -> float:
    """For a subscription with no rivals, which alone must keep neighbouring topics out."""
    if len(training_set.wanted) < 2 or not training_set.example_count:
        return related
    examples = training_set.wanted[spread(training_set.example_count, _MAX_HELD_OUT)]
    held_out = closeness(examples, training_set.wanted, leave_out_same=True)
    median = float(np.median(held_out))
    threshold = max(related, min(median, _between(median, _rescaled(_LONE_TYPICAL, related), 0.4)))
    threshold = _between(related, threshold, min(1.0, len(examples) / 10) ** 0.5)
    if not len(training_set.unwanted):
        return threshold
    evidence = min(len(examples), len(training_set.unwanted))
    best = _best_f1_threshold(training_set, examples, held_out, threshold, related)
    return _between(threshold, best, evidence / (evidence + 10))


def group_thresholds(training_sets: Sequence[TrainingSet], related: float, length: float) -> Matrix:
    """One for each member. The classifier picks the winner, so it only refuses what belongs to nobody."""
    # A member with few rows scores lower on its own texts, and gets a lower threshold.
    sizes = np.array([len(training_set.wanted) for training_set in training_sets])
    prior, scale = _rescaled(_GROUP_PRIOR, related), (1 - related) / (1 - DEFAULT_THRESHOLD)
    allowance = (0.15 * scale * np.log10(np.minimum(sizes, 10))).astype(np.float32)
    usable = [one.wanted[: one.example_count] for one in training_sets if len(one.wanted) > 1]
    if not sum(map(len, usable)):
        priors: Matrix = allowance + np.float32(prior)
        return priors
    examples = np.vstack(usable)
    examples = examples[spread(len(examples), _MAX_HELD_OUT)]
    scores = Closeness([one.wanted for one in training_sets]).scores(examples, leave_out_same=True)
    shown = float(np.quantile((scores - allowance).max(axis=1), _GROUP_REFUSED_SHARE))
    threshold = _between(prior, shown, len(examples) / (len(examples) + 20))
    thresholds: Matrix = np.clip(allowance + np.float32(threshold), 0, _highest_threshold(training_sets))
    # Among long texts words pick the winner, which is then often not the member that scores highest.
    return thresholds - np.float32(_LONG_DISCOUNT * length) * (thresholds - np.float32(_rescaled(0, related)))


def _highest_threshold(training_sets: Sequence[TrainingSet]) -> float:
    """Nearly halfway from the least related rows to identity, whatever range the model's cosines use.

    A text that close to a member is on topic, however tightly the examples themselves cluster.
    """
    sample = np.vstack([one.wanted[spread(len(one.wanted), 5)] for one in training_sets])
    return _between(max(0.0, float(np.quantile(sample @ sample.T, 0.01))), 1.0, _ON_TOPIC)


def _best_f1_threshold(
    training_set: TrainingSet, examples: Matrix, held_out: Matrix, default: float, related: float
) -> float:
    """The threshold with the best F1 on the rows that counter-examples do not veto anyway."""
    counters = training_set.unwanted[spread(len(training_set.unwanted), _MAX_HELD_OUT)]
    right = held_out[held_out > closeness(examples, training_set.unwanted)]
    wrong = closeness(counters, training_set.wanted)
    wrong = wrong[wrong > closeness(counters, training_set.unwanted, leave_out_same=True)]
    # Counter-examples are near misses and say nothing about unrelated text, hence the floor.
    thresholds = np.append(np.arange(related, 1, 0.01), default)
    hits = (right >= thresholds[:, None]).sum(axis=1) * training_set.example_count / len(examples)
    false_hits = (wrong >= thresholds[:, None]).sum(axis=1) * len(training_set.unwanted) / len(counters)
    f1 = 2 * hits / (hits + false_hits + training_set.example_count)
    best = thresholds[f1 == f1.max()]
    return float(best[np.abs(best - default).argmin()])


def _rescaled(cosine: float, related: float) -> float:
    """A cosine of the default model, in the range of a model whose related texts begin at `related`."""
    return 1 - (1 - cosine) * (1 - related) / (1 - DEFAULT_THRESHOLD)


def _between(start: float, end: float, share: float) -> float:
    return start + share * (end - start)

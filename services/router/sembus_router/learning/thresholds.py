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
_LONE_DESCRIBED = 0.3
_GROUP_DESCRIBED = 0.17
_GROUP_PRIOR = 0.25
_GROUP_REFUSED_SHARE = 0.025
_LONG_DISCOUNT = 0.5
_ON_TOPIC = 0.45
_EXAMPLES_LIKE_A_DESCRIPTION = 10
_TIGHTNESS_WEIGHT = 0.4
_TIGHTNESS_DOUBT = 3  # so many examples show half of how tight a member is
_VOTE_RELIEF = 0.15
_SPELLING_RELIEF = 0.2
# What texts near a threshold usually have.
_DOUBTFUL_VOTE = 0.3
_DOUBTFUL_SPELLING = 0.25


def lone_threshold(training_set: TrainingSet, related: float) -> float:
    """For a subscription with no rivals, which alone must keep neighbouring topics out."""
    described = rescaled(_LONE_DESCRIBED, related)
    if len(training_set.wanted) < 2 or not training_set.example_count:
        return described if training_set.topic_count else related
    examples = training_set.wanted[spread(training_set.example_count, _MAX_HELD_OUT)]
    held_out = closeness(examples, training_set.wanted, leave_out_same=True)
    median = float(np.median(held_out))
    threshold = max(related, min(median, _between(median, rescaled(_LONE_TYPICAL, related), 0.4)))
    threshold = _between(related, threshold, min(1.0, len(examples) / 10) ** 0.5)
    if training_set.topic_count:
        return _between(described, threshold, _examples_share(training_set))
    if not len(training_set.unwanted):
        return threshold
    evidence = min(len(examples), len(training_set.unwanted))
    best = _best_f1_threshold(training_set, examples, held_out, threshold, related)
    return _between(threshold, best, evidence / (evidence + 10))


def group_thresholds(training_sets: Sequence[TrainingSet], related: float, length: float) -> Matrix:
    """One for each member. The classifier picks the winner, so it only refuses what belongs to nobody."""
    described = np.float32(rescaled(_GROUP_DESCRIBED, related))
    shares = np.array([_examples_share(each) for each in training_sets], np.float32)
    thresholds: Matrix = described + shares * (_by_examples(training_sets, related, length) - described)
    return thresholds


def _examples_share(training_set: TrainingSet) -> float:
    """How far examples set the threshold. A request is further from a description than from an example."""
    if not training_set.topic_count:
        return 1
    return training_set.example_count / (training_set.example_count + _EXAMPLES_LIKE_A_DESCRIPTION)


def _by_examples(training_sets: Sequence[TrainingSet], related: float, length: float) -> Matrix:
    # A member with few rows scores lower on its own texts, and gets a lower threshold.
    sizes = np.array([len(training_set.wanted) for training_set in training_sets])
    prior = rescaled(_GROUP_PRIOR, related)
    scale = (1 - related) / (1 - DEFAULT_THRESHOLD)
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
    thresholds += _TIGHTNESS_WEIGHT * _tightness(training_sets)
    # Among long texts words pick the winner, which is then often not the member that scores highest.
    return thresholds - np.float32(_LONG_DISCOUNT * length) * (thresholds - np.float32(rescaled(0, related)))


def relief(votes: Matrix, spelling: Matrix, related: float, length: float) -> Matrix:
    """For each text, how much lower all thresholds are because other signs say that it is somebody's."""
    by_votes = _VOTE_RELIEF * (votes.max(axis=1).clip(0, 1) - _DOUBTFUL_VOTE)
    by_spelling = _SPELLING_RELIEF * (spelling.max(axis=1) - _DOUBTFUL_SPELLING)
    lower: Matrix = (by_votes + by_spelling) * np.float32((1 - length) * (1 - rescaled(0, related)))
    return lower


def _tightness(training_sets: Sequence[TrainingSet]) -> Matrix:
    """How much closer each member's examples lie together than is usual in its group."""
    counts = np.array([one.example_count for one in training_sets])
    squares = np.array(
        [np.square(one.wanted[: one.example_count].sum(axis=0)).sum() for one in training_sets]
    )
    mean_cosines = (squares - counts) / np.maximum(counts * (counts - 1), 1)
    tightness = np.sqrt(np.maximum(mean_cosines, 0))
    trust = (counts > 1) * counts / (counts + _TIGHTNESS_DOUBT)
    usual = tightness @ trust / max(trust.sum(), 1e-9)
    deviations: Matrix = (trust * (tightness - usual)).astype(np.float32)
    return deviations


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


def rescaled(cosine: float, related: float) -> float:
    """A cosine of the default model, in the range of a model whose related texts begin at `related`."""
    return 1 - (1 - cosine) * (1 - related) / (1 - DEFAULT_THRESHOLD)


def _between(start: float, end: float, share: float) -> float:
    return start + share * (end - start)

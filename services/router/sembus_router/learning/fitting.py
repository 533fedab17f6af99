"""Fit training sets, and predict with the fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sembus_core.protocol.subscriptions import DEFAULT_THRESHOLD
from sembus_router.learning.classifier import Classifier, one_hot, thinned
from sembus_router.learning.closeness import Closeness
from sembus_router.learning.spelling import Spelling
from sembus_router.learning.thresholds import group_thresholds, lone_threshold, relief, rescaled
from sembus_router.learning.training_set import (
    SAME_TEXT,
    Mask,
    Matrix,
    Positions,
    Rows,
    TrainingSet,
)
from sembus_router.learning.words import Words, length_of

# Log-odds per unit of score and of the classifier's vote, set so that probabilities are calibrated.
_SCORE_WEIGHT = 12.0
_VOTE_WEIGHT = 8.0
_SPELLING_WEIGHT = 4.0
# Long texts of one kind are about many things, so among long examples the score says less.
_LONG_SCORE_WEIGHT = 4.0
# What was taught outweighs anything inferred.
_TAUGHT_WEIGHT = 30.0
_CLEARLY_OF_A_KIND = 0.5  # a score


@dataclass(frozen=True, eq=False)
class Prediction:
    """Arrays of shape (vectors, training sets)."""

    score: Matrix
    against: Matrix  # the score of the counter-examples
    probability: Matrix | None
    threshold: Matrix
    fits: Mask
    countered: Mask

    def winners(self) -> Positions:
        winners: Positions = (self.score if self.probability is None else self.probability).argmax(axis=1)
        return winners

    def accepts(self, members: Positions) -> Mask:
        """Whether each row's given member would take it."""
        return (self.fits & ~self.countered)[np.arange(len(members)), members]


class Fit:
    """A lone subscription (one training set) or a group (its members in tie-break order), fitted.

    `related` is the model's default threshold. `prior` is what the group has learned from traffic: the
    examples are fitted to the errors that it makes on them, so where the two disagree the examples prevail.
    A fit is immutable, so any thread may predict with it.
    """

    def __init__(
        self,
        training_sets: Sequence[TrainingSet],
        related: float = DEFAULT_THRESHOLD,
        prior: Classifier | None = None,
    ) -> None:
        # Members taught alike share one column. They then tie exactly, with no rounding to pick a winner.
        keys = [hash((*each.rows.keys(), each.unwanted.tobytes())) for each in training_sets]
        self._members = [keys.index(key) for key in dict.fromkeys(keys)]
        self._columns = [self._members.index(keys.index(key)) for key in keys]
        self._training_sets = [training_sets[member] for member in self._members]
        self._prior = prior
        self._wanted = Closeness([each.wanted for each in self._training_sets])
        self._unwanted = Closeness([each.unwanted for each in self._training_sets])
        length = length_of([words for each in self._training_sets for words in each.rows.words])
        self._score_weight = _SCORE_WEIGHT + length * (_LONG_SCORE_WEIGHT - _SCORE_WEIGHT)
        self._related = related
        self._length = length
        self._affirmed = None
        if any(each.negated for each in self._training_sets):
            self._affirmed = Closeness([each.unwanted_affirmed for each in self._training_sets])
        self._classifier = self._fit_classifier() if len(self._members) > 1 else None
        self._spelling = (
            Spelling([each.rows.words for each in self._training_sets]) if self._classifier else None
        )
        if len(training_sets) > 1:
            self.thresholds = group_thresholds(self._training_sets, related, length)[self._columns]
        else:
            self.thresholds = np.array([lone_threshold(training_sets[0], related)], dtype=np.float32)

    def predict(self, vectors: Matrix, words: Sequence[Words] = ()) -> Prediction:
        """Each text's verdict depends on that text alone. Several members may fit one text."""
        rows = Rows(vectors, words)
        shape = (len(vectors), len(self._training_sets))
        score, against, votes, spelling = (np.zeros(shape, dtype=np.float32) for _ in range(4))
        for block, part in rows.blocks():
            score[block] = self._wanted.scores(part.vectors)
            against[block] = self._against(part, score[block])
            if self._spelling:
                spelling[block] = self._spelling.cosines(part.words)
        threshold = np.tile(self.thresholds, (len(vectors), 1))
        if self._classifier:
            votes = self._classifier.votes(rows) + self._prior_votes(rows)
            lower = relief(votes, spelling, self._related, self._length)
            threshold = (threshold - lower[:, None]).clip(0, 1)
        logits = self._score_weight * score + _VOTE_WEIGHT * votes + _SPELLING_WEIGHT * spelling
        score, against, logits = (values[:, self._columns] for values in (score, against, logits))
        countered = (against > score) | (against >= SAME_TEXT)
        probability = _probability(logits, score, countered) if len(self._columns) > 1 else None
        return Prediction(score, against, probability, threshold, score >= threshold, countered)

    def contributions(self, words: Words, member: int) -> Matrix | None:
        """What each of a text's features adds to a member's vote; None where there is no classifier."""
        if self._classifier is None:
            return None
        added = self._classifier.contributions(words, self._columns[member])
        return added + self._prior.contributions(words, member) if self._prior else added

    def _against(self, rows: Rows, score: Matrix) -> Matrix:
        """The score of the counter-examples.

        Vectors hardly tell "I want a refund" from "I do not want a refund". So a negated counter-example
        does not count against a text without a negation that is clearly of the examples' kind.
        """
        against = self._unwanted.scores(rows.vectors)
        if self._affirmed is None:
            return against
        affirmed = np.array([not words.negated for words in rows.words])
        clear = affirmed[:, None] & (score >= rescaled(_CLEARLY_OF_A_KIND, self._related))
        return np.where(clear, self._affirmed.scores(rows.vectors), against)

    def _fit_classifier(self) -> Classifier:
        kept = thinned([training_set.rows for training_set in self._training_sets])
        rows = Rows.joined(kept)
        targets = one_hot(np.repeat(np.arange(len(kept)), [len(each) for each in kept]), len(kept))
        return Classifier(rows, targets - self._prior_votes(rows))

    def _prior_votes(self, rows: Rows) -> Matrix | np.float32:
        return self._prior.votes(rows)[:, self._members] if self._prior else np.float32(0)


def _probability(logits: Matrix, score: Matrix, countered: Mask) -> Matrix:
    # A countered member steps back, so that the runner-up can have the text.
    taught = np.where(countered, np.float32(-1), score >= SAME_TEXT)
    logits = logits + (_TAUGHT_WEIGHT * taught).astype(np.float32)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    probability: Matrix = odds / odds.sum(axis=1, keepdims=True)
    return probability

"""Score a batch against a trained group.

A text is judged by its start and its words. Only where that finds nobody are the passages of a long text
tried, so that a request under a long preamble is not lost.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from sembus_core.limits import MAX_PASSAGES
from sembus_router.learning.training_set import Matrix
from sembus_router.matching.candidate import REFUSED, TOO_LONG, Candidate
from sembus_router.matching.denials import passage_texts
from sembus_router.matching.embedded import Embedded
from sembus_router.matching.excerpts import Excerpt, Start, as_example
from sembus_router.matching.fitted_group import FittedGroup, Predicted
from sembus_router.matching.passages import EXAMPLE_UNITS, Bounds, split
from sembus_router.matching.plan import TrainedGroup

_SHORT_CHARS = 500
# Every group that wants a text reads it, so each cache must hold a few whole batches.
_short_excerpt = lru_cache(4096)(Excerpt)
_long_excerpt = lru_cache(512)(Excerpt)


class GroupScorer:
    """For one batch: `read`, `split_off_foreign`, `score`, `passages` and `rescore`, in that order."""

    def __init__(self, trained: TrainedGroup, candidates: Sequence[Candidate]) -> None:
        self.trained = trained
        self._view = trained.field, EXAMPLE_UNITS
        self._candidates = candidates
        self._read: dict[Candidate, tuple[Excerpt, Start]] = {}
        self._open: dict[Candidate, list[Bounds]] = {}

    def read(self, fitted: FittedGroup) -> list[str]:
        """The texts to embed for `score`."""
        for candidate in self._candidates:
            text = as_example(candidate.passages[self._view].text)
            excerpt = _short_excerpt(text) if len(text) <= _SHORT_CHARS else _long_excerpt(text)
            self._read[candidate] = excerpt, excerpt.start(fitted.texts.boilerplate)
        return self.starts()

    def starts(self) -> list[str]:
        return [start.text for _, start in self._read.values()]

    def split_off_foreign(self, fitted: FittedGroup, starts: Embedded) -> "GroupScorer | None":
        """Give up the candidates that this model cannot compare with the members, if there are any."""
        foreign = [
            candidate
            for candidate, (_, start) in self._read.items()
            if fitted.has_foreign_member or start.text in starts.foreign
        ]
        if not foreign:
            return None
        other = GroupScorer(self.trained, foreign)
        other._read = {candidate: self._read.pop(candidate) for candidate in foreign}
        return other

    def score(self, fitted: FittedGroup, vectors: Mapping[str, Matrix]) -> None:
        for candidate, (_, start) in list(self._read.items()):
            if start.text not in vectors:
                candidate.drop(self._view, REFUSED)
            if self._view not in candidate.passages:
                del self._read[candidate]
        if not self._read:
            return
        matrix = np.array([vectors[start.text] for _, start in self._read.values()])
        prediction = fitted.fit.predict(matrix, [excerpt.words for excerpt, _ in self._read.values()])
        for row, (candidate, (excerpt, start)) in enumerate(self._read.items()):
            text = candidate.passages[self._view].text
            candidate.predictions[self.trained] = Predicted(
                fitted, self.trained.field, text, excerpt, start, matrix[row], prediction, row
            )

    def passages(self) -> list[str]:
        """The texts to embed for `rescore`."""
        for candidate in self._read:
            predicted = candidate.predictions.get(self.trained)
            if predicted is None:
                continue
            # A lone subscription's query keeps its rule: the best passage anywhere in the text.
            by_query = len(self.trained.rules) == 1 and bool(predicted.fitted.texts.queries)
            if (predicted.start.is_all and not by_query) or self._is_settled(candidate, predicted):
                continue
            if by_query:
                bounds = split(predicted.text.joined, EXAMPLE_UNITS)
            else:
                bounds = predicted.excerpt.passages(predicted.fitted.texts.boilerplate)
            if len(bounds) > MAX_PASSAGES:
                candidate.drop(self._view, TOO_LONG)
            elif len(bounds) > 1:
                self._open[candidate] = bounds
        return [text for candidate in self._open for text in self._passage_texts(candidate)]

    def rescore(self, passages: Embedded) -> None:
        for candidate, bounds in self._open.items():
            predicted = candidate.predictions.get(self.trained)
            if predicted is None:
                continue
            texts = self._passage_texts(candidate)
            if not all(text in passages.rows for text in texts):
                candidate.drop(self._view, REFUSED)
                continue
            matrix = passages.matrix(texts)
            members = self._admitting(candidate)
            matrix[[text in passages.foreign for text in texts]] = 0
            scores = predicted.fitted.fit.predict(matrix).score[:, members].max(axis=1)
            best = int(scores.argmax())
            if scores[best] > predicted.prediction.score[predicted.row, members].max():
                predicted.prediction = predicted.fitted.fit.predict(matrix[[best]], [predicted.excerpt.words])
                predicted.row = 0
                predicted.vector = matrix[best]
                predicted.passage = (best, bounds[best])

    def _is_settled(self, candidate: Candidate, predicted: Predicted) -> bool:
        """Whether the likeliest member takes it, or a counter-example covers it."""
        prediction = predicted.prediction
        row = predicted.row
        members = self._admitting(candidate)
        if (
            not members
            or (prediction.countered[row] & (prediction.against[row] >= prediction.threshold[row])).any()
        ):
            return True
        odds = prediction.score if prediction.probability is None else prediction.probability
        best = members[odds[row, members].argmax()]
        threshold = self.trained.rules[best].threshold
        return bool(
            prediction.fits[row, best] if threshold is None else prediction.score[row, best] >= threshold
        )

    def _admitting(self, candidate: Candidate) -> list[int]:
        return [rule.position for rule in self.trained.rules if candidate.refusal(rule) is None]

    def _passage_texts(self, candidate: Candidate) -> list[str]:
        predicted = candidate.predictions.get(self.trained)
        return passage_texts(predicted.text, self._open[candidate]) if predicted else []

"""Find the several requests in one message, for a group with more than one winner.

The text is cut at sentence ends and conjunctions, and every run of neighbouring pieces is scored. It is
divided only where each part is clearly for a member of its own.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, pairwise, permutations
from typing import NamedTuple

from sembus_router.learning.thresholds import rescaled
from sembus_router.matching.candidate import Candidate
from sembus_router.matching.embedded import Embedded
from sembus_router.matching.excerpts import Start
from sembus_router.matching.fitted_group import FittedGroup, Predicted
from sembus_router.matching.matcher import Decision, Matcher
from sembus_router.matching.passages import Bounds
from sembus_router.matching.plan import TrainedGroup

_MOST_PIECES = 7  # every run of them is embedded
_FEWEST_WORDS = 2  # in a request

# Log-odds that a division is into requests, by a logistic regression on pairs of validation rows.
_BASE = -9.4
_PER_GAIN = 10.8
_PER_PROBABILITY = 4.0
_PER_DISTANCE = 5.4
_PER_WORD = 0.74
_LARGEST_GAIN = 0.2
_ENOUGH_WORDS = 6

_JOINER = (
    r"(?:and|also|plus|then|but|oh|as well as|after that|additionally|by the way|btw|separately|besides"
    r"|y|también|además|et|aussi|und|außerdem|também)"
)
_MARK = r"[.!?;,:]+(?=\s)|[\n\t\u3002\uff01\uff1f\uff0c\uff1b]|\s[-&+/\u2013\u2014]\s"
_CUT = re.compile(rf"(?:(?P<mark>{_MARK})|\s{_JOINER}\b,?)(?:\s+{_JOINER}\b,?)*\s*", re.IGNORECASE)
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|\w+")


class _Part(NamedTuple):
    decision: Decision
    predicted: Predicted

    @property
    def score(self) -> float:
        return self.score_for(self)

    def score_for(self, other: "_Part") -> float:
        return float(self.predicted.prediction.score[self.predicted.row, other.decision.rule.position])


class Splitter:
    """For the candidates that one fit has scored: embed `texts`, and then call `requests`."""

    def __init__(self, matcher: Matcher, trained: TrainedGroup, candidates: Sequence[Candidate]) -> None:
        self.fitted = candidates[0].predictions[trained].fitted
        self._matcher = matcher
        self._trained = trained
        self._pieces = {each: _pieces_of(each.predictions[trained]) for each in candidates}
        self._texts = {
            (candidate, bounds): self._text_of(candidate, bounds)
            for candidate, pieces in self._pieces.items()
            for bounds in _runs_of(pieces)
        }

    def texts(self) -> list[str]:
        return [text for text in self._texts.values() if text]

    def requests(self, embedded: Embedded, limit: int) -> dict[Candidate, list[Decision]]:
        parts = self._taken_parts(embedded)
        found = {}
        for candidate, pieces in self._pieces.items():
            divisions = [
                [parts[candidate, bounds] for bounds in division]
                for division in _divisions_of(pieces, limit)
                if all((candidate, bounds) in parts for bounds in division)
            ]
            whole = candidate.predictions[self._trained]
            likely = [division for division in divisions if _odds(division, whole) > 0]
            found[candidate] = [part.decision for part in max(likely, key=_merit, default=[])]
        return found

    def _text_of(self, candidate: Candidate, bounds: Bounds) -> str:
        """Empty for what is too short to be a request."""
        predicted = candidate.predictions[self._trained]
        start, end = bounds
        written = predicted.excerpt.written
        runs = (written[max(start, first) : min(end, last)] for first, last in predicted.start.runs)
        text = " ".join(" ".join(runs).split())
        return text if len(_WORD.findall(text)) >= _FEWEST_WORDS else ""

    def _taken_parts(self, embedded: Embedded) -> dict[tuple[Candidate, Bounds], _Part]:
        texts = {key: text for key, text in self._texts.items() if text in embedded.rows}
        wholes = [candidate.predictions[self._trained] for candidate, _ in texts]
        excerpts = [whole.excerpt.part(*bounds) for whole, (_, bounds) in zip(wholes, texts, strict=True)]
        vectors = embedded.matrix(list(texts.values()))
        prediction = self.fitted.fit.predict(vectors, [excerpt.words for excerpt in excerpts])
        parts = {}
        for row, ((candidate, bounds), text) in enumerate(texts.items()):
            number = [start for start, _ in self._pieces[candidate]].index(bounds[0])
            predicted = replace(
                wholes[row],
                excerpt=excerpts[row],
                start=Start(text, [bounds], True),
                vector=vectors[row],
                prediction=prediction,
                row=row,
                passage=(number, bounds),
                cited=None,
            )
            alone = replace(candidate, predictions={self._trained: predicted}, shortlist=[])
            for decision in self._matcher.matches(alone):
                if decision.rule.trained is self._trained:
                    parts[candidate, bounds] = _Part(decision, predicted)
        return parts


def splitters_for(matcher: Matcher, candidates: Sequence[Candidate]) -> list[Splitter]:
    by_fit: dict[tuple[TrainedGroup, FittedGroup], list[Candidate]] = {}
    for candidate in candidates:
        for trained, predicted in candidate.predictions.items():
            by_fit.setdefault((trained, predicted.fitted), []).append(candidate)
    return [Splitter(matcher, trained, own) for (trained, _), own in by_fit.items()]


def _pieces_of(predicted: Predicted) -> list[Bounds]:
    """The start of the text, cut. Where there are too many cuts, the shortest pieces are joined again."""
    written = predicted.excerpt.written
    pieces = []
    for start, end in predicted.start.runs:
        for cut in _CUT.finditer(written, start, end):
            ends_a_sentence = (cut["mark"] or ",")[0] in ".!?\u3002\uff01\uff1f"
            pieces.append((start, cut.end("mark") if ends_a_sentence else cut.start()))
            start = cut.end()
        pieces.append((start, end))
    pieces = [(start, end) for start, end in pieces if _WORD.search(written, start, end)]
    while len(pieces) > _MOST_PIECES:
        at = min(range(len(pieces) - 1), key=lambda at: pieces[at + 1][1] - pieces[at][0])
        pieces[at : at + 2] = [(pieces[at][0], pieces[at + 1][1])]
    return pieces


def _runs_of(pieces: Sequence[Bounds]) -> Iterator[Bounds]:
    """Every run of neighbouring pieces but the whole."""
    for first, after in combinations(range(len(pieces) + 1), 2):
        if after - first < len(pieces):
            yield pieces[first][0], pieces[after - 1][1]


def _divisions_of(pieces: Sequence[Bounds], limit: int) -> Iterator[list[Bounds]]:
    """Every way to divide the pieces into 2 to `limit` runs."""
    for cut_count in range(1, min(limit, len(pieces))):
        for cuts in combinations(range(1, len(pieces)), cut_count):
            runs = pairwise((0, *cuts, len(pieces)))
            yield [(pieces[first][0], pieces[after - 1][1]) for first, after in runs]


def _odds(parts: Sequence[_Part], whole: Predicted) -> float:
    """Of each sign, the worst part's counts.

    A part of one request says less than the whole text does, while one of several requests says more. And two
    sentences about one matter resemble each other's member, even where they prefer different ones.
    """
    if len({part.decision.rule for part in parts}) < len(parts):
        return -math.inf
    unrelated = rescaled(0, whole.fitted.model.threshold)
    before = whole.prediction.score[whole.row]
    gain = min(part.score - before[part.decision.rule.position] for part in parts) / (1 - unrelated)
    distance = min(
        (one.score - one.score_for(other)) / max(one.score - unrelated, 1e-6)
        for one, other in permutations(parts, 2)
    )
    words = min(len(_WORD.findall(part.predicted.start.text)) for part in parts)
    return float(
        _BASE
        + _PER_GAIN * min(gain, _LARGEST_GAIN)
        + _PER_PROBABILITY * min(part.decision.probability or 0 for part in parts)
        + _PER_DISTANCE * distance
        + _PER_WORD * min(words, _ENOUGH_WORDS)
    )


def _merit(parts: Sequence[_Part]) -> float:
    return sum(part.score - (part.decision.threshold or 0) for part in parts)

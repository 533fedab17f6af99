"""How scores combine. One set of constants serves all data."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sembus_core.protocol.search import Profile
from sembus_retrieval.arrays import Floats, Ints

DEPTH = 100  # candidates from each side, whatever `top_k` is
# Rocchio's feedback, with its textbook weight: the query moves toward the best few hits.
FEEDBACK_HITS = 3
FEEDBACK_WEIGHT = 0.75
# Where all candidates score alike, their small differences must not decide the order.
_LEAST_SPREAD = 0.2
_MICROSECONDS_PER_HOUR = 3.6e9
# A vector holds nearly all of a text under the first length, in bytes, and only the gist from the second.
_SHORT_TEXT, _LONG_TEXT = 200, 800
_SHORT_WORD_WEIGHT = 0.5
# Words that are spread over a long document say less than those of one passage. So where one of the first
# few hits has many passages, these hits are ordered mostly by their best.
REORDERED, MANY_PASSAGES, PASSAGE_WEIGHT = 5, 5, 0.8
_FULL_COVERAGE = 0.9
# Relevance is at most 1, so a lift above that outranks all that lack the code or the id.
_CODE_LIFT, ID_LIFT = 3.0, 5.0


class Matches(NamedTuple):
    rows: Ints
    scores: Floats

    def with_new(self, other: "Matches") -> "Matches":
        if not len(other.rows):
            return self
        new = ~np.isin(other.rows, self.rows)
        return Matches(np.append(self.rows, other.rows[new]), np.append(self.scores, other.scores[new]))

    def at(self, rows: Ints) -> Floats:
        """The score of each row, or NaN."""
        scores = np.full(len(rows), np.nan)
        _, here, there = np.intersect1d(rows, self.rows, assume_unique=True, return_indices=True)
        scores[here] = self.scores[there]
        return scores

    def by_row(self) -> dict[int, float]:
        return dict(zip(self.rows.tolist(), self.scores.tolist(), strict=True))


NO_MATCHES = Matches(np.empty(0, np.int64), np.empty(0))


@dataclass(frozen=True)
class Scale:
    """The range of one side's scores over its best candidates."""

    low: float
    high: float

    @classmethod
    def of(cls, scores: Floats) -> "Scale":
        ordered = np.sort(scores.clip(0))[::-1]
        if not len(ordered):
            return cls(0.0, 0.0)
        return cls(float(ordered[DEPTH - 1]) if len(ordered) >= DEPTH else 0.0, float(ordered[0]))

    @property
    def weight(self) -> float:
        """What makes the range one wide."""
        return 1 / max(self.high - self.low, _LEAST_SPREAD * self.high) if self.high > 0 else 0.0


@dataclass(frozen=True)
class Fusion:
    """Adds the two sides, each scaled by its own range.

    The order is that of summed min-max scores. The minimum is not subtracted, so that a profile sees
    a fair match as fair and not as worthless.
    """

    meaning: Scale
    words: Scale
    word_weight: float

    def relevance(self, cosines: Floats, bm25: Floats) -> Floats:
        """From 0 to 1. NaN stands for a missing vector, or for not being among the best by word."""
        meaning, words = self.meaning, self.words
        matched = ~np.isnan(bm25)
        by_words = np.where(matched, bm25, words.low) * words.weight
        # A model knows nothing of a rare name or code, and must not sink the artifact that has it.
        by_meaning = cosines.clip(np.where(matched, meaning.low, 0), meaning.high) * meaning.weight
        # Until it is embedded, an artifact is taken to stand as well by meaning as it does by word.
        guess = (meaning.low * meaning.weight + by_words - words.low * words.weight) * bool(meaning.weight)
        weight = self.word_weight if meaning.weight else 1.0
        best = meaning.high * meaning.weight + weight * words.high * words.weight
        fused: Floats = (np.where(np.isnan(cosines), guess, by_meaning) + weight * by_words) / (best or 1.0)
        return fused.clip(0, 1)


def longness(lengths: Sequence[int]) -> float:
    """From 0, for texts of a sentence or two, to 1."""
    return float(np.interp(lengths, (_SHORT_TEXT, _LONG_TEXT), (0, 1)).mean()) if lengths else 1.0


def word_weight(long: float, coverage: float) -> float:
    """Meaning weighs 1. In short texts words add little, unless the best match has most of the query."""
    return long + (1 - long) * _SHORT_WORD_WEIGHT * min(coverage, 1) ** 2


def best_first(revisions: Ints, scores: Floats) -> Ints:
    return np.lexsort((-revisions, -scores))


def lift(share: float) -> float:
    """For having codes that are this share of the query, by rarity. In a long question one counts little."""
    return _CODE_LIFT * share**2


def passage_scores(words: Sequence[Counter[str]], query: Collection[str], cosines: Floats) -> Floats:
    """From 0 to 1, given each passage's words and its cosine, which may be NaN.

    Words count by BM25 among these passages alone, so one that all of them have tells little.
    """
    counts = np.array([[each[term] for term in query] for each in words], np.float64)
    lengths, having = np.array([each.total() + 1 for each in words]), np.count_nonzero(counts, axis=0)
    rarity = np.log1p((len(words) - having + 0.5) / (having + 0.5))
    damping = 1.2 * (0.25 + 0.75 * lengths / lengths.mean())
    by_word = (2.2 * counts / (counts + damping[:, np.newaxis])) @ rarity
    # One chance word of a question must not outweigh its meaning.
    if best := by_word.max():
        by_word *= min(best / (_FULL_COVERAGE * rarity.sum()), 1) ** 2 / best
    by_meaning = cosines / np.nanmax(cosines, initial=0.01)
    scores: Floats = (by_word + np.where(np.isnan(cosines), by_word, by_meaning)) / 2
    return scores


def is_match(closeness: float | None, share: float) -> bool:
    """`closeness` is 0 at the model's floor and 1 at its threshold. `share` is of the query's words."""
    if closeness is None:
        return share > 0.5
    return closeness >= 1 or share > 0.65 or closeness + 4 * share >= 1.4


def moved(query: Floats, best_passages: Floats, long: float) -> Floats:
    """A short hit says no more than the query does, and would only draw it to its neighbours."""
    vector: Floats = query + long * FEEDBACK_WEIGHT * best_passages.mean(axis=0)
    return vector


def recency(created_at: Floats, now: float, half_life: float | None) -> Floats:
    """Times are in microseconds. What claims to come from the future counts as new."""
    if half_life is None:
        return np.zeros(len(created_at))
    halvings = (created_at - now) / (half_life * _MICROSECONDS_PER_HOUR)
    return np.exp2(halvings.clip(-1000, 0, out=halvings), out=halvings)


def prior(profile: Profile, confidence: Floats, created_at: Floats, now: float) -> Floats:
    """The part of the score that does not depend on the query."""
    total = confidence * profile.w_c
    if profile.w_r:
        weighted = recency(created_at, now, profile.half_life)
        weighted *= profile.w_r
        total += weighted
    return total

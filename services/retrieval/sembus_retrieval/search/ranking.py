"""How scores combine. One set of constants serves all data."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sembus_core.protocol.search import Profile
from sembus_retrieval.arrays import Floats, Ints

DEPTH = 100  # candidates from each side, whatever `top_k` is
# Rocchio's feedback: the query moves toward the best few hits, and away from the crowd behind the first page.
FEEDBACK_HITS = 3
FEEDBACK_WEIGHT = 0.75
CROWD = slice(10, DEPTH)
_CROWD_WEIGHT = 0.4
# Where all candidates score alike, their small differences must not decide the order.
_LEAST_SPREAD = 0.2
_MICROSECONDS_PER_HOUR = 3.6e9
# A vector holds all of a sentence, loses the details of a few sentences, and keeps only a document's gist.
_SENTENCE_BYTES = 50
_PARAGRAPH_BYTES = 200
_DOCUMENT_BYTES = 800
# What words weigh among single sentences, where the best match has none of the query, and all of it.
_LEAST_WORD_WEIGHT = 0.1
_COVERED_WORD_WEIGHT = 0.5
# Words that are spread over a long document say less than those of one passage. So where one of the first
# few hits has many passages, these hits are ordered mostly by their best.
REORDERED = 5
MANY_PASSAGES = 5
PASSAGE_WEIGHT = 0.8
_FULL_COVERAGE = 0.9
# Relevance is at most 1, so a lift above that outranks all that lack the code or the id.
_CODE_LIFT = 3.0
ID_LIFT = 5.0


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
        meaning = self.meaning
        words = self.words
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


def word_weight(length: int, coverage: float) -> float:
    """What words weigh, where meaning weighs 1.

    `length` is that of the best match by word, and `coverage` is the share of the query that it has.
    """
    in_a_sentence = np.interp(coverage**2, (0, 1), (_LEAST_WORD_WEIGHT, _COVERED_WORD_WEIGHT))
    return float(np.interp(length, (_SENTENCE_BYTES, _PARAGRAPH_BYTES), (in_a_sentence, 1)))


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
    lengths = np.array([each.total() + 1 for each in words])
    having = np.count_nonzero(counts, axis=0)
    rarity = np.log1p((len(words) - having + 0.5) / (having + 0.5))
    damping = 1.2 * (0.25 + 0.75 * lengths / lengths.mean())
    by_word = (2.2 * counts / (counts + damping[:, np.newaxis])) @ rarity
    # One chance word of a question must not outweigh its meaning.
    best = by_word.max()
    if best:
        by_word *= min(best / (_FULL_COVERAGE * rarity.sum()), 1) ** 2 / best
    by_meaning = cosines / np.nanmax(cosines, initial=0.01)
    scores: Floats = (by_word + np.where(np.isnan(cosines), by_word, by_meaning)) / 2
    return scores


def is_match(closeness: float | None, share: float) -> bool:
    """`closeness` is 0 at the model's floor and 1 at its threshold. `share` is of the query's words."""
    if closeness is None:
        return share > 0.5
    return closeness >= 1 or share > 0.65 or closeness + 4 * share >= 1.4


def moved(query: Floats, best: Floats, crowd: Floats, lengths: Sequence[int]) -> Floats:
    """The query after feedback from the passages of the best hits, and from those of the `CROWD`.

    What the whole crowd shares with the query, such as a speaker's name, tells no candidate from another.
    A short hit says no more than the query does, so only long ones draw the query toward them.
    """
    attraction = np.interp(lengths, (_PARAGRAPH_BYTES, _DOCUMENT_BYTES), (0, FEEDBACK_WEIGHT)).mean()
    toward = best.sum(axis=0) / max(len(best), 1)
    away = crowd.sum(axis=0) / (CROWD.stop - CROWD.start)  # a small crowd counts for less
    vector: Floats = query + float(attraction) * toward - _CROWD_WEIGHT * away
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

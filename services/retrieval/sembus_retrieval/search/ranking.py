"""How scores combine. One set of constants serves all data."""

from dataclasses import dataclass

import numpy as np

from sembus_core.protocol.search import Profile
from sembus_retrieval.arrays import Floats

DEPTH = 100  # candidates from each side, whatever `top_k` is
# Rocchio's feedback, with its textbook weight: the query moves toward the best few hits.
FEEDBACK_HITS = 3
FEEDBACK_WEIGHT = 0.75
# Where all candidates score alike, their small differences must not decide the order.
_LEAST_SPREAD = 0.2
_MICROSECONDS_PER_HOUR = 3.6e9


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
    """Weighs the two sides equally, each by its own range.

    The order is that of summed min-max scores. The minimum is not subtracted, so that a profile sees
    a fair match as fair and not as worthless.
    """

    meaning: Scale
    words: Scale

    def relevance(self, cosines: Floats, bm25: Floats) -> Floats:
        """From 0 to 1. NaN stands for a missing vector, or for not being among the best by word."""
        meaning, words = self.meaning, self.words
        matched = ~np.isnan(bm25)
        by_words = np.where(matched, bm25, words.low) * words.weight
        # A model knows nothing of a rare name or code, and must not sink the artifact that has it.
        by_meaning = cosines.clip(np.where(matched, meaning.low, 0), meaning.high) * meaning.weight
        # Until it is embedded, an artifact is taken to stand as well by meaning as it does by word.
        guess = (meaning.low * meaning.weight + by_words - words.low * words.weight) * bool(meaning.weight)
        best = meaning.high * meaning.weight + words.high * words.weight
        fused: Floats = (np.where(np.isnan(cosines), guess, by_meaning) + by_words) / (best or 1.0)
        return fused.clip(0, 1)


def moved(query: Floats, best_passages: Floats) -> Floats:
    vector: Floats = query + FEEDBACK_WEIGHT * best_passages.mean(axis=0)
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

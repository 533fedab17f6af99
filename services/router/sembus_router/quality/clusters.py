"""Grouping the texts that fit no member well by what they are about. No I/O.

A neighbour takes most texts of a topic that has no member, so the refused ones alone would not show it.
The constants were chosen on CLINC150's validation rows.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from sembus_router.learning.training_set import Matrix

_FEWEST_TEXTS = 2
_SLACK = 0.2  # of the way from the cosine of related texts to 1
_WORDS = 5
_LEAST_SHARE = 0.2  # of a cluster's texts, which a word must be in to name it
_WORD = re.compile(r"[^\W\d_]{3,30}")


def clusters_of(vectors: Matrix, scores: Matrix, related: float) -> list[list[int]]:
    """Join texts while, on average, they are about as like each other as they are like their members.

    Args:
        vectors: Of unit length.
        scores: Each text's against the member that took it or came nearest.
        related: The model's cosine from which two texts are about one thing.

    Returns:
        The positions of each cluster's texts, the most typical first. The largest cluster comes first.
    """
    # SciPy takes a while to import, and most routers are never asked for clusters.
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    if len(vectors) < _FEWEST_TEXTS:
        return []
    slack = _SLACK * (1 - related)
    # Without a floor, unrelated texts would join just for being far from every member.
    halves = np.maximum(scores, np.float32(related + slack / 2)) / 2
    distances = np.maximum(1 - vectors @ vectors.T + halves[:, None] + halves, 0)
    tree = linkage(squareform(distances, checks=False), "average")
    labels = fcluster(tree, 1 + slack, "distance")
    clusters = []
    for label, size in Counter(labels.tolist()).most_common():
        if size >= _FEWEST_TEXTS:
            rows = np.flatnonzero(labels == label)
            typical = vectors[rows] @ vectors[rows].mean(axis=0)
            clusters.append(rows[np.argsort(-typical, kind="stable")].tolist())
    return clusters


def words_in(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text.casefold()))


def telling_words(own: Sequence[frozenset[str]], common: Counter[str], total: int) -> list[str]:
    """The words that many of a cluster's texts have, and few others.

    Args:
        own: The words of each text of the cluster.
        common: In how many of `total` texts each word stands, with the cluster's own.
        total: How many texts those are.
    """
    counts = Counter(word for words in own for word in words)

    def weight(word: str) -> float:
        elsewhere = (common[word] - counts[word] + 1) / (total - len(own) + 1)
        share = counts[word] / len(own)
        return share * math.log((share + elsewhere) / elsewhere)

    frequent = [word for word, count in counts.items() if count >= max(_LEAST_SHARE * len(own), 2)]
    return sorted(frequent, key=lambda word: (-weight(word), word))[:_WORDS]

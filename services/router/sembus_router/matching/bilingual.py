"""Vectors whose product is the main model's cosine where it reads both texts, and else the companion's.

Each has three blocks, so that the scorer needs to know nothing of languages:

    passage: main, if it reads it | companion, if foreign | companion, if not foreign
    query:   main, if it reads it | companion             | companion, if foreign

A text that neither model reads is all zeros, and so like no other.
"""

from collections.abc import Sequence

import numpy as np

from sembus_router.learning.training_set import Matrix
from sembus_router.matching.embedded import Embedded


def passage_vectors(texts: Sequence[str], main: Embedded, companion: Embedded) -> dict[str, Matrix]:
    """None for a text that the main model refused."""
    texts = [text for text in texts if text in main.rows]
    foreign = np.array([text in main.foreign for text in texts], bool)[:, None]
    second = companion.matrix(texts)
    rows = np.hstack([main.matrix(texts) * ~foreign, second * foreign, second * ~foreign])
    return dict(zip(texts, rows, strict=True))


def query_vectors(texts: Sequence[str], main: Embedded, companion: Embedded) -> dict[str, Matrix]:
    foreign = np.array([text in main.foreign for text in texts], bool)[:, None]
    second = companion.matrix(texts)
    rows = np.hstack([main.matrix(texts) * ~foreign, second, second * foreign])
    return dict(zip(texts, rows, strict=True))

"""Compare texts by the words and pairs of words that they share. Early words weigh most.

A text's features depend on nothing but that text, so no vocabulary is stored.
"""

import math
import re
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MAX_WORDS = 600
_SPELLED_WORDS = 60
_HALF_WEIGHT_AT = 30  # words from the start
# What a text's words weigh beside its vector's 1: the longer the text, the more its vector misses.
_WEIGHT_PER_WORD = 1 / 40
_LEAST_WEIGHT = 0.25
_MOST_WEIGHT = 3.0
_COMMON = 1 / 16  # features in a larger share of the rows are multiplied faster as a dense matrix

_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]{1,40}|[?!]")
_NEGATIONS = {b"not", b"no", b"never", b"nothing", b"cannot", b"dont", b"isnt", b"t"}  # "t" of "don't"
_DECAY = (_HALF_WEIGHT_AT / (_HALF_WEIGHT_AT + np.arange(_MAX_WORDS))).astype(np.float32)


class Words(NamedTuple):
    """One entry for each distinct word and each distinct pair."""

    ids: NDArray[np.uint64]  # a word's checksum, or a pair's two in the upper and the lower half
    weights: NDArray[np.float32]
    positions: NDArray[np.int16]  # of the (first) word, where it first stands
    letters: bytes = b""  # the first words, with a space around each
    negated: bool = False


NO_WORDS = Words(np.zeros(0, np.uint64), np.zeros(0, np.float32), np.zeros(0, np.int16))


def words_of(text: str) -> Words:
    words = [word.lower().encode() for word in _WORD.findall(text)[:_MAX_WORDS]]
    sums = list(map(crc32, words))
    first: dict[int, int] = {}
    for position, word in enumerate(sums):
        first.setdefault(word, position)
        if position:
            first.setdefault(sums[position - 1] << 32 | word, position - 1)
    if not first:
        return NO_WORDS
    positions = np.fromiter(first.values(), np.int16, len(first))
    weights = _DECAY[positions]
    weight = min(max(len(sums) * _WEIGHT_PER_WORD, _LEAST_WEIGHT), _MOST_WEIGHT)
    weights *= math.sqrt(weight / (weights @ weights))
    ids = np.fromiter(first, np.uint64, len(first))
    letters = b" %s " % b" ".join(words[:_SPELLED_WORDS])
    return Words(ids, weights, positions, letters, not _NEGATIONS.isdisjoint(words))


def length_of(texts: Sequence[Words]) -> float:
    """From 0 where the texts are all of a line, to 1 where they are all long."""
    weights = [max(float(text.weights @ text.weights), _LEAST_WEIGHT) for text in texts] or [_LEAST_WEIGHT]
    return round((math.fsum(weights) / len(weights) - _LEAST_WEIGHT) / (_MOST_WEIGHT - _LEAST_WEIGHT), 4)


def word_bounds(text: str, count: int) -> list[tuple[int, int]]:
    """Start and end of the first `count` words."""
    return [word.span() for word in islice(_WORD.finditer(text), count)]


def entries_in(
    starts: NDArray[np.intp], counts: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Every position in some ranges, after the number of its range.

    By hand, because slicing a sparse matrix takes longer than all the rest of a decision.
    """
    ranges = np.repeat(np.arange(len(starts)), counts)
    return ranges, np.arange(len(ranges)) + (starts - counts.cumsum() + counts)[ranges]


class WordIndex:
    """For each feature, the rows that have it."""

    def __init__(self, rows: Sequence[Words]) -> None:
        # The last id stands for every feature that no row has.
        self._ids = np.unique(np.concatenate([*(row.ids for row in rows), ~np.zeros(1, np.uint64)]))
        self._postings = self._matrix(rows).T.tocsr()

    def overlap(self, texts: Sequence[Words]) -> NDArray[np.float32]:
        """For each text and row, the product of their weights over the features that they share."""
        products: NDArray[np.float32] = (self._matrix(texts) @ self._postings).toarray()
        return products

    def add_own_overlap(self, products: NDArray[np.float32]) -> None:
        """Add the overlap of the rows with each other."""
        common = np.diff(self._postings.indptr) > _COMMON * len(products)
        dense = self._postings[common].toarray()
        sparse = self._postings[~common]
        by_row = sparse.T.tocsr()
        for start in range(0, len(products), 512):
            block = slice(start, start + 512)
            products[block] += dense[:, block].T @ dense + (by_row[block] @ sparse).toarray()

    def contributions(self, text: Words, weights: NDArray[np.float32]) -> NDArray[np.float32]:
        """What each of the text's features adds to `overlap([text]) @ weights`."""
        features, known = self._find(text.ids)
        starts = self._postings.indptr[features]
        counts = (self._postings.indptr[features + 1] - starts) * known
        owners, entries = entries_in(starts, counts)
        products = self._postings.data[entries] * weights[self._postings.indices[entries]]
        return (text.weights * np.bincount(owners, products, len(features))).astype(np.float32)

    def _find(self, ids: NDArray[np.uint64]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        features = np.searchsorted(self._ids, ids)
        return features, self._ids[features] == ids

    def _matrix(self, texts: Sequence[Words]) -> "csr_array":
        from scipy.sparse import csr_array  # a router without groups should not pay for the import

        features, known = self._find(np.concatenate([text.ids for text in texts]))
        weights = np.concatenate([text.weights for text in texts])
        ends = np.cumsum([0, *(len(text.ids) for text in texts)], dtype=np.int32)
        columns = np.where(known, features, len(self._ids) - 1).astype(np.int32)
        return csr_array((weights * known, columns, ends), shape=(len(texts), len(self._ids)))

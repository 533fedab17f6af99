"""Compare a text with all that a member was given, by runs of four letters, of which rare ones weigh most.

This finds what vectors and whole words miss: a product's name, another form of a word, a misspelling.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sembus_router.learning.training_set import Matrix, Positions, spread
from sembus_router.learning.words import Words, entries_in

_TEXTS_EACH = 200  # more of a member's texts add time, and nothing else


class Spelling:
    def __init__(self, members: Sequence[Sequence[Words]]) -> None:
        self._member_count = len(members)
        given = [b"".join(texts[row].letters for row in spread(len(texts), _TEXTS_EACH)) for texts in members]
        owners, runs, weights = _runs(given)
        # The last run stands for every one that no member has.
        self._runs, columns = np.unique(np.append(runs, ~np.uint32(0)), return_inverse=True)
        columns = columns[:-1]
        holders = np.bincount(columns, minlength=len(self._runs))
        self._rarity = (1 + np.log((1 + len(members)) / (1 + holders))) * (holders > 0)
        shares = _normalised(owners, weights * self._rarity[columns])
        # For each run, the members that have it, and its share of each.
        by_run = np.argsort(columns, kind="stable")
        self._members = owners[by_run]
        self._shares = shares[by_run]
        self._counts = holders
        self._starts = holders.cumsum() - holders

    def cosines(self, texts: Sequence[Words]) -> Matrix:
        """Of shape (texts, members)."""
        owners, runs, weights = _runs([text.letters for text in texts])
        columns = np.searchsorted(self._runs, runs)
        known = self._runs[columns] == runs
        shares = _normalised(owners, weights * self._rarity[columns] * known)
        asked, entries = entries_in(self._starts[columns], self._counts[columns] * known)
        cells = owners[asked] * self._member_count + self._members[entries]
        sums = np.bincount(cells, shares[asked] * self._shares[entries], len(texts) * self._member_count)
        return sums.reshape(len(texts), self._member_count).astype(np.float32)


def _runs(texts: Sequence[bytes]) -> tuple[Positions, NDArray[np.uint32], NDArray[np.float64]]:
    """Each distinct run of each text, in the order of the texts: its text, its bytes and its weight."""
    letters = np.frombuffer(b"".join(texts), np.uint8).astype(np.uint64)
    owners = np.repeat(np.arange(len(texts), dtype=np.uint64), [len(text) for text in texts])
    first = letters[:-3]
    second = letters[1:-2]
    third = letters[2:-1]
    fourth = letters[3:]
    # Each text starts and ends with a space, so no run that is kept crosses into another word or text.
    within_a_word = (second != ord(" ")) & (third != ord(" "))
    keys = owners[:-3] << 32 | first << 24 | second << 16 | third << 8 | fourth
    keys, counts = np.unique(keys[within_a_word], return_counts=True)
    return (keys >> 32).astype(np.intp), keys.astype(np.uint32), 1 + np.log(counts)


def _normalised(owners: Positions, weights: NDArray[np.float64]) -> Matrix:
    lengths = np.sqrt(np.bincount(owners, weights * weights))
    normalised: Matrix = (weights / np.maximum(lengths, 1e-9)[owners]).astype(np.float32)
    return normalised

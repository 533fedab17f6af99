"""One search of one field: candidates from both sides, and their order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from sembus_core.log.links import Inherited
from sembus_core.protocol.search import Profile
from sembus_retrieval.arrays import Floats, Ints, Mask
from sembus_retrieval.filtering.selection import Selection
from sembus_retrieval.search import ranking
from sembus_retrieval.search.corrections import corrected_order, corrections
from sembus_retrieval.search.ranking import DEPTH, NO_MATCHES, Fusion, Matches, Scale
from sembus_retrieval.search.words import WordSearch
from sembus_retrieval.storage.field_index import FieldIndex
from sembus_retrieval.storage.index import Index
from sembus_retrieval.storage.vectors.index import Nearest, VectorIndex
from sembus_retrieval.threads import together

_FIRST_PAGE = 10
_WORTH_A_THREAD = 100_000  # artifacts, from which the two sides are searched at once


@dataclass(frozen=True)
class Search:
    text: str | None  # None leaves out the side that matches words
    vector: Floats | None  # and the side that matches meaning
    floor: float
    count: int
    profile: Profile | None = None
    now: float = 0.0  # in microseconds
    corrections_filtered: bool = False  # whether a correction must itself pass the filter
    inherited: Sequence[Inherited] = ()

    @property
    def depth(self) -> int:
        """How many to rank, so that the first are the same whatever `count` is."""
        hybrid = self.text is not None and self.vector is not None
        return max(self.count, ranking.REORDERED) if hybrid else self.count


class Ranked(NamedTuple):
    row: int
    score: float
    relevance: float
    similarity: float | None
    bm25: float | None
    semantic_rank: int | None
    lexical_rank: int | None
    lift: float
    corrected_by: int | None
    corrects: bool


class Finder:
    def __init__(self, search: Search, field: FieldIndex, index: Index, selection: Selection) -> None:
        self.search = search
        self.field = field
        self.columns = index.columns
        self.selection = selection
        self.words = None if search.text is None else WordSearch(search.text, field, index.columns, selection)
        self._index = index
        self._by_word = NO_MATCHES
        self._lifts = NO_MATCHES

    def ranked(self) -> list[Ranked]:
        search = self.search
        vectors = self.field.vectors
        vector = self.search.vector
        if vector is None or vectors is None:
            self._match_words()
            return self._order(self._by_word.rows, self._word_relevance(), NO_MATCHES, NO_MATCHES.rows)

        depth = max(DEPTH, search.count)
        near = self._match_both(vectors, vector, depth)
        by_meaning = near.rows[:depth]
        rows = np.union1d(by_meaning, self._by_word.rows)
        scored = vectors.score(rows, vector)
        similar = Matches(scored.rows, scored.cosines)
        lengths = self._typical_lengths(by_meaning)
        fusion = Fusion(Scale.of(scored.cosines), Scale.of(self._by_word.scores), self._word_weight(lengths))
        relevance = self._relevance(fusion, rows, similar)

        if search.profile and (search.profile.w_c or search.profile.w_r):
            by_cosine = partial(self._relevance_by_cosine, fusion)
            known = Matches(rows, relevance)
            more = self._beyond_depth(vectors, vector, search.profile, known, near, by_cosine)
            rows = np.append(rows, more.rows)
            relevance = np.append(relevance, by_cosine(more.scores))
            similar = similar.with_new(more)
        elif self.words and len(scored.rows) > ranking.FEEDBACK_HITS:
            best = rows[self._best_first(rows, relevance)[: ranking.FEEDBACK_HITS]]
            toward = vectors.passages(scored.slots[np.isin(scored.rows, best)])
            away = vectors.passages(scored.slots[ranking.CROWD])
            again = vectors.score(rows, ranking.moved(vector, toward, away, lengths))
            fusion = replace(fusion, meaning=Scale.of(again.cosines))
            relevance = self._relevance(fusion, rows, Matches(again.rows, again.cosines))
        return self._order(rows, relevance, similar, by_meaning)

    def _match_words(self) -> None:
        if self.words:
            self._by_word, self._lifts = self.words.matches()

    def _match_both(self, vectors: VectorIndex, vector: Floats, depth: int) -> Nearest:
        """Match the words, and return the nearest rows by meaning."""
        selection = self.selection
        nearest = partial(vectors.nearest, vector, selection.mask, selection.admits, depth, self.search.floor)
        if self.words and self.columns.count >= _WORTH_A_THREAD:
            sides: list[Callable[[], Nearest | None]] = [self._match_words, nearest]
            _, near = together(sides)
            assert near
            return near
        self._match_words()
        return nearest()

    def _typical_lengths(self, by_meaning: Ints) -> list[int]:
        """Those of the best few matches by word, or else by meaning."""
        rows = self._by_word.rows if len(self._by_word.rows) else by_meaning
        return self._index.store.lengths(self._index.keys(rows[: ranking.FEEDBACK_HITS].tolist()))

    def _word_weight(self, lengths: list[int]) -> float:
        if not self.words or not lengths:
            return 1.0
        coverage = self._by_word.scores.max(initial=0) / (self.words.whole or 1)
        return ranking.word_weight(lengths[0], coverage)

    def _relevance(self, fusion: Fusion, rows: Ints, cosines: Matches) -> Floats:
        if not self.words:
            return cosines.at(rows).clip(0, 1)
        return self._lifted(rows, fusion.relevance(cosines.at(rows), self._by_word.at(rows)))

    def _relevance_by_cosine(self, fusion: Fusion, cosines: Floats) -> Floats:
        """That of rows which are not among the best by word."""
        if not self.words:
            return cosines.clip(0, 1)
        return fusion.relevance(cosines, np.full(len(cosines), np.nan)) / self._ceiling

    def _beyond_depth(
        self,
        vectors: VectorIndex,
        vector: Floats,
        profile: Profile,
        known: Matches,
        near: Nearest,
        relevance_of: Callable[[Floats], Floats],
    ) -> Matches:
        """Less similar rows, with their cosines, among which are all that the profile lifts into the answer.

        No unseen row is closer than `near.rest`, so only one with a high enough prior can still win.
        Each round searches among those, which raises the bar and lowers the bound, until none is left.
        """
        columns = self.columns
        search = self.search
        selection = self.selection
        new = ~np.isin(near.rows, known.rows)
        found = Matches(near.rows[new], near.cosines[new])
        if near.rest is None:
            return found
        prior = ranking.prior(profile, columns.confidence, columns.created_at, search.now)
        unseen = (columns.live if selection.mask is None else selection.mask).copy()
        unseen[known.rows] = False
        # Two sizes only, so that `top_k` has next to no say in what is looked at.
        places = _FIRST_PAGE if search.count <= _FIRST_PAGE else DEPTH
        want = DEPTH
        while near.rest is not None:
            unseen[near.rows] = False
            rows = np.append(known.rows, found.rows)
            scores = profile.w_s * np.append(known.scores, relevance_of(found.scores)) + prior[rows]
            bar = np.partition(scores, -places)[-places]
            unseen &= prior >= bar - profile.w_s * relevance_of(np.array([near.rest]))[0] - 1e-12
            if not unseen.any():
                break
            want *= 2
            near = vectors.nearest(vector, unseen, selection.admits, want, search.floor)
            found = found.with_new(Matches(near.rows, near.cosines))
        return found

    @property
    def _ceiling(self) -> float:
        return 1 + float(self._lifts.scores.max(initial=0))

    def _lifted(self, rows: Ints, relevance: Floats) -> Floats:
        if not len(self._lifts.rows):
            return relevance
        lifted: Floats = (relevance + np.nan_to_num(self._lifts.at(rows))) / self._ceiling
        return lifted

    def _word_relevance(self) -> Floats:
        rows, scores = self._by_word
        return self._lifted(rows, scores / scores.max(initial=1e-9))

    def _best_first(self, rows: Ints, scores: Floats) -> Ints:
        return ranking.best_first(self.columns.revisions[rows], scores)

    def _ranks(self, rows: Ints, scores: Floats) -> dict[int, int]:
        best = rows[self._best_first(rows, scores)[: max(DEPTH, self.search.count)]]
        return {row: rank for rank, row in enumerate(best.tolist(), 1)}

    def _inherited(self) -> list[tuple[int, int]]:
        pairs = [(each.correction, each.target) for each in self.search.inherited]
        rows = self._index.rows_of([ref for pair in pairs for ref in pair])
        return [(rows[heir], rows[target]) for heir, target in pairs if heir in rows and target in rows]

    def _order(self, rows: Ints, relevance: Floats, similar: Matches, by_meaning: Ints) -> list[Ranked]:
        search = self.search
        scores = relevance
        columns = self.columns
        selection = self.selection
        profile = search.profile
        if profile:
            prior = ranking.prior(profile, columns.confidence[rows], columns.created_at[rows], search.now)
            scores = profile.w_s * relevance + prior
        order = self._best_first(rows, scores)
        shown: Callable[[Ints], Mask] = selection.admits if search.corrections_filtered else selection.shows
        corrected_by = corrections(columns, rows, shown, self._inherited())
        best = list(islice(corrected_order(rows[order].tolist(), corrected_by), search.depth))
        if corrected_by and search.vector is not None and self.field.vectors:
            brought = self.field.vectors.score(np.array([row for row, _ in best]), search.vector)
            similar = similar.with_new(Matches(brought.rows, brought.cosines))
        similarity = Matches(similar.rows, similar.scores.clip(0, 1)).by_row()
        bm25 = self._by_word.by_row()
        lifts = self._lifts.by_row()
        semantic_rank = self._ranks(by_meaning, similar.at(by_meaning).clip(0, 1))
        lexical_rank = self._ranks(self._by_word.rows, self._word_relevance())
        return [
            Ranked(
                row,
                float(scores[order[place]]),
                float(relevance[order[place]]),
                similarity.get(row),
                bm25.get(row) or None,
                semantic_rank.get(row),
                lexical_rank.get(row),
                lifts.get(row, 0),
                corrected_by.get(row),
                row in corrected_by.values(),
            )
            for row, place in best
        ]

"""One search over one field: candidates from both sides, and their order."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from tantivy import Query

from sembus_core.protocol.search import Profile
from sembus_retrieval.arrays import Floats, Ints, Mask
from sembus_retrieval.filtering.columns import Columns
from sembus_retrieval.filtering.selection import Selection
from sembus_retrieval.search import ranking
from sembus_retrieval.search.ranking import DEPTH, Fusion, Scale
from sembus_retrieval.storage.field_index import FieldIndex
from sembus_retrieval.storage.text import bm25, tokenizer
from sembus_retrieval.storage.vectors.index import Nearest, VectorIndex

# Up to this many rows are named to tantivy one by one.
_FEW_ROWS = 2_000
# Narrowing by labels costs tantivy its pruning, so above this share it is quicker to fetch more.
_LABEL_SHARE = 0.2
_LONGEST_TIE = 8_192
# An artifact that shares only function words with the query comes after all that share another.
_FUNCTION_WORD_WEIGHT = 0.01
_FIRST_PAGE = 10


@dataclass(frozen=True)
class Search:
    text: str | None  # None leaves out the side that matches words
    vector: Floats | None  # and the side that matches meaning
    floor: float
    count: int
    profile: Profile | None = None
    now: float = 0.0  # in microseconds


class Ranked(NamedTuple):
    row: int
    score: float
    relevance: float
    similarity: float | None
    bm25: float | None
    semantic_rank: int | None
    lexical_rank: int | None


class Matches(NamedTuple):
    rows: Ints
    scores: Floats


_NONE = Matches(np.empty(0, np.int64), np.empty(0))


def find(search: Search, field: FieldIndex, columns: Columns, selection: Selection) -> list[Ranked]:
    return _Finder(search, field, columns, selection).ranked()


class _Finder:
    def __init__(self, search: Search, field: FieldIndex, columns: Columns, selection: Selection) -> None:
        self.search, self.field, self.columns, self.selection = search, field, columns, selection

    def ranked(self) -> list[Ranked]:
        search, vectors, vector = self.search, self.field.vectors, self.search.vector
        by_word = _NONE if search.text is None else self._by_word(search.text)
        if vector is None or vectors is None:
            relevance = by_word.scores / by_word.scores.max(initial=1e-9)
            return self._order(by_word.rows, relevance, _NONE, _NONE.rows, by_word)

        depth = max(DEPTH, search.count)
        near = vectors.nearest(vector, self.selection.mask, self.selection.admits, depth, search.floor)
        by_meaning = near.rows[:depth]
        rows = np.union1d(by_meaning, by_word.rows)
        scored = vectors.score(rows, vector)
        cosines, bm25 = _at(rows, Matches(scored.rows, scored.cosines)), _at(rows, by_word)
        fusion = Fusion(Scale.of(scored.cosines), Scale.of(by_word.scores))

        def by_cosine(cosines: Floats) -> Floats:
            """The relevance of rows that are not among the best by word."""
            if search.text is None:
                return cosines.clip(0, 1)
            return fusion.relevance(cosines, np.full(len(cosines), np.nan))

        relevance = by_cosine(cosines) if search.text is None else fusion.relevance(cosines, bm25)
        similar = Matches(scored.rows, scored.cosines)
        if search.profile and (search.profile.w_c or search.profile.w_r):
            more = self._beyond_depth(
                vectors, vector, search.profile, Matches(rows, relevance), near, by_cosine
            )
            rows, relevance = np.append(rows, more.rows), np.append(relevance, by_cosine(more.scores))
            similar = _joined(similar, more)
        elif search.text is not None and len(scored.rows) > ranking.FEEDBACK_HITS:
            best = rows[self._best_first(rows, relevance)[: ranking.FEEDBACK_HITS]]
            if len(slots := scored.slots[np.isin(scored.rows, best)]):
                again = vectors.score(rows, ranking.moved(vector, vectors.passages(slots)))
                fusion = Fusion(Scale.of(again.cosines), fusion.words)
                relevance = fusion.relevance(_at(rows, Matches(again.rows, again.cosines)), bm25)
        return self._order(rows, relevance, similar, by_meaning, by_word)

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
        columns, search, selection = self.columns, self.search, self.selection
        new = ~np.isin(near.rows, known.rows)
        found = Matches(near.rows[new], near.cosines[new])
        if near.rest is None:
            return found
        prior = ranking.prior(profile, columns.confidence, columns.created_at, search.now)
        unseen = (columns.live if selection.mask is None else selection.mask).copy()
        unseen[known.rows] = False
        # Two sizes only, so that `top_k` has next to no say in what is looked at.
        places, want = _FIRST_PAGE if search.count <= _FIRST_PAGE else DEPTH, DEPTH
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
            found = _joined(found, Matches(near.rows, near.cosines))
        return found

    def _by_word(self, text: str) -> Matches:
        strong, weak = tokenizer.query_terms(text)
        if not strong:
            return _NONE
        query = bm25.any_term(strong)
        found = self._matching(query, DEPTH)
        if weak and len(found.rows) < DEPTH:
            rest = self._matching(bm25.without(bm25.any_term(weak), query), DEPTH - len(found.rows))
            least = found.scores.min(initial=np.inf)
            found = _joined(
                found, Matches(rest.rows, np.minimum(rest.scores * _FUNCTION_WORD_WEIGHT, least / 2))
            )
        return found

    def _matching(self, query: Query, want: int) -> Matches:
        selection, columns = self.selection, self.columns
        limit = want * 3 // 2 + 8
        if selection.mask is not None:
            allowed = np.count_nonzero(selection.mask)
            if not allowed:
                return _NONE
            share = allowed / columns.count
            if share < _LABEL_SHARE and selection.labels:
                query = bm25.among_labels(query, selection.labels)
            elif allowed <= _FEW_ROWS:
                query = bm25.among_keys(query, columns.keys[selection.mask].tolist())
            else:
                limit = int(limit / share)
        while True:
            keys, scores = self.field.words.best(query, limit)
            rows = columns.rows_of(keys)
            kept: Mask = selection.admits(rows)
            order = self._best_first(rows[kept], scores[kept])[:want]
            found = Matches(rows[kept][order], scores[kept][order])
            if len(keys) < limit:
                return found
            if len(order) == want and (found.scores[-1] > scores[-1] or limit > _LONGEST_TIE):
                return found
            limit *= 4

    def _best_first(self, rows: Ints, scores: Floats) -> Ints:
        return np.lexsort((-self.columns.revisions[rows], -scores))

    def _order(
        self, rows: Ints, relevance: Floats, similar: Matches, by_meaning: Ints, by_word: Matches
    ) -> list[Ranked]:
        scores, columns = relevance, self.columns
        if profile := self.search.profile:
            prior = ranking.prior(
                profile, columns.confidence[rows], columns.created_at[rows], self.search.now
            )
            scores = profile.w_s * relevance + prior
        order = self._best_first(rows, scores)[: self.search.count]
        similarity = dict(zip(similar.rows.tolist(), similar.scores.clip(0, 1).tolist(), strict=True))
        bm25 = dict(zip(by_word.rows.tolist(), by_word.scores.tolist(), strict=True))
        closest = by_meaning[self._best_first(by_meaning, _at(by_meaning, similar).clip(0, 1))]
        semantic_rank = {row: rank for rank, row in enumerate(closest.tolist(), 1)}
        lexical_rank = {row: rank for rank, row in enumerate(by_word.rows.tolist(), 1)}
        best = zip(rows[order].tolist(), scores[order].tolist(), relevance[order].tolist(), strict=True)
        return [
            Ranked(
                row,
                score,
                match,
                similarity.get(row),
                bm25.get(row),
                semantic_rank.get(row),
                lexical_rank.get(row),
            )
            for row, score, match in best
        ]


def _joined(a: Matches, b: Matches) -> Matches:
    return Matches(np.append(a.rows, b.rows), np.append(a.scores, b.scores))


def _at(rows: Ints, matches: Matches) -> Floats:
    """The score of each row, or NaN."""
    scores = np.full(len(rows), np.nan)
    _, here, there = np.intersect1d(rows, matches.rows, assume_unique=True, return_indices=True)
    scores[here] = matches.scores[there]
    return scores

"""The side of a search that matches words, codes and ids."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from tantivy import Query

from sembus_retrieval.filtering import encode
from sembus_retrieval.filtering.columns import Columns, as_int
from sembus_retrieval.filtering.selection import Selection
from sembus_retrieval.search import ranking
from sembus_retrieval.search.ranking import DEPTH, NO_MATCHES, Matches
from sembus_retrieval.storage.field_index import FieldIndex
from sembus_retrieval.storage.text import bm25, tokenizer

# Up to this many rows are named to tantivy one by one.
_FEW_ROWS = 2_000
# Narrowing by labels costs tantivy its pruning, so above this share it is quicker to fetch more.
_LABEL_SHARE = 0.2
_LONGEST_TIE = 8_192
# An artifact that shares only function words with the query comes after all that share another.
_FUNCTION_WORD_WEIGHT = 0.01
# Each code of a query costs a search of its own, and one that very many artifacts have is a plain word.
_MOST_CODES = 4
_COMMONEST_CODE = 2_000
_AROUND_AN_ID = "\"'`()[]<>,.;:!?"


class WordSearch:
    def __init__(self, query: str, field: FieldIndex, columns: Columns, selection: Selection) -> None:
        self._query = query
        self._field = field
        self._columns = columns
        self._selection = selection
        self.terms = tokenizer.query_terms(query)
        total, self._having = field.words.counts(set(self.terms.words))
        self.rarity = {term: bm25.rarity(count, total) for term, count in self._having.items()}
        # The BM25 of a text of common length that has each word once.
        self.whole = sum(self.rarity[term] for term in self.terms.words)

    def matches(self) -> tuple[Matches, Matches]:
        """The best rows by BM25, and by how much those with an exact code or id are lifted."""
        terms = self.terms
        lifts = dict[int, float]()
        found = self._matching(terms.words, DEPTH) if terms.words else NO_MATCHES
        codes = [code for code in terms.codes if 0 < self._having[code] <= _COMMONEST_CODE]
        codes = sorted(codes, key=self._having.__getitem__)[:_MOST_CODES]
        whole = sum(self.rarity[term] for term in [*codes, *terms.others] if self._having.get(term))
        for code in codes:
            having = self._matching(terms.words, DEPTH, required=[bm25.any_term({code: 1})])
            found = found.with_new(having)
            for row in having.rows.tolist():
                lifts[row] = lifts.get(row, 0) + self.rarity[code] / whole
        if terms.function_words and len(found.rows) < DEPTH:
            strong = bm25.any_term(dict.fromkeys(terms.words, 1))
            rest = self._matching(terms.function_words, DEPTH - len(found.rows), excluded=[strong])
            scores = np.minimum(rest.scores * _FUNCTION_WORD_WEIGHT, found.scores.min(initial=np.inf) / 2)
            found = found.with_new(Matches(rest.rows, scores))
        lifts = {row: ranking.lift(share) for row, share in lifts.items()}
        named = self._named()
        lifts |= dict.fromkeys(named.rows.tolist(), ranking.ID_LIFT)
        return found.with_new(named), Matches(np.array([*lifts], np.int64), np.array([*lifts.values()]))

    def _named(self) -> Matches:
        """The artifacts whose id is the query, or a word of it that is neither plain nor a small number."""
        words = self._query.split()
        inner = (word.strip(_AROUND_AN_ID) for word in words)
        ids = {word for word in inner if _looks_like_an_id(word)}
        if len(words) <= 4:
            ids.add(self._query.strip())
        if not ids or self._field.path is not None:
            return NO_MATCHES
        hashes = [as_int(encode.symbol(id)) for id in sorted(ids)[:_MOST_CODES]]
        rows = np.flatnonzero(np.isin(self._columns.values(encode.ID), hashes, kind="sort"))
        rows = rows[self._selection.admits(rows)][-DEPTH:]
        return Matches(rows, np.zeros(len(rows)))

    def _matching(
        self, terms: Sequence[str], want: int, required: Sequence[Query] = (), excluded: Sequence[Query] = ()
    ) -> Matches:
        selection = self._selection
        columns = self._columns
        limit = want * 3 // 2 + 8
        if selection.mask is not None:
            allowed = np.count_nonzero(selection.mask)
            if not allowed:
                return NO_MATCHES
            share = allowed / columns.count
            if share < _LABEL_SHARE and selection.labels:
                required = [*required, *map(bm25.with_label, selection.labels)]
            elif allowed <= _FEW_ROWS:
                required = [*required, bm25.with_keys(columns.keys[selection.mask].tolist())]
            else:
                limit = int(limit / share)
        while True:
            keys, scores = self._field.words.best(terms, partial(bm25.narrowed, required, excluded), limit)
            rows = columns.rows_of(keys)
            kept = selection.admits(rows)
            order = ranking.best_first(columns.revisions[rows[kept]], scores[kept])[:want]
            found = Matches(rows[kept][order], scores[kept][order])
            if len(keys) < limit:
                return found
            if len(order) == want and (found.scores[-1] > scores[-1] or limit > _LONGEST_TIE):
                return found
            limit *= 4


def _looks_like_an_id(word: str) -> bool:
    if word.isdecimal():
        return len(word) > 4
    return any(map(str.isdigit, word)) or any(sign in word for sign in "-_./:")

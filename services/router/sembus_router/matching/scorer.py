"""Score a batch against queries: one matrix product for all the queries on a field."""

from collections.abc import Mapping, Sequence, Set
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached

from sembus_core.limits import MAX_PASSAGES
from sembus_core.protocol.subscriptions import DEFAULT_THRESHOLD
from sembus_router.learning.training_set import Matrix
from sembus_router.matching.candidate import REFUSED, TOO_LONG, Candidate
from sembus_router.matching.denials import passage_texts
from sembus_router.matching.passages import PASSAGE_UNITS, split
from sembus_router.matching.plan import Plan, QueryThreshold

_BLOCK = 1024  # passages in one product, which bounds its memory
_ROUNDING = 1e-5
_SHORT = 200

# Every lane that wants a text splits it.
_split_long = cached(LRUCache(64), lock=Lock())(split)


class Scorer:
    """A plan's queries as the vectors of one model."""

    def __init__(
        self,
        plan: Plan,
        vectors: Mapping[str, Matrix],
        default: float = DEFAULT_THRESHOLD,
        foreign: Set[str] = frozenset(),
    ) -> None:
        """`default` is the threshold of a query that has none. `foreign` are the unread queries."""
        self.plan = plan
        self.foreign = foreign
        self._default = default
        self.queries: dict[str | None, Matrix] = {}
        self.thresholds: dict[str | None, Matrix] = {}
        for field, columns in plan.columns.items() if vectors else ():
            self.queries[field] = np.stack([vectors[query.query] for query in columns.queries])
            asked = np.array([self.threshold_of(rule.matches[0]) for rule in columns.rules], np.float32)
            # Only a shortlist, so it errs on the wide side. A negative cosine counts as 0.
            self.thresholds[field] = np.where(asked > 0, asked - np.float32(_ROUNDING), np.float32(-2))

    def threshold_of(self, query: QueryThreshold) -> float:
        return self._default if query.threshold is None else query.threshold

    def texts(self, candidates: Sequence[Candidate]) -> list[str]:
        """Split the candidates into passages, and return those, to be embedded."""
        texts = []
        for field in self.queries:
            for candidate in candidates:
                parts = candidate.passages.get((field, PASSAGE_UNITS))
                if parts:
                    text = parts.text.joined
                    parts.bounds = split(text) if len(text) <= _SHORT else _split_long(text)
                    if len(parts.bounds) > MAX_PASSAGES:
                        candidate.drop((field, PASSAGE_UNITS), TOO_LONG)
                    else:
                        parts.texts = passage_texts(parts.text, parts.bounds)
                        texts += parts.texts
        return texts

    def score(self, candidates: Sequence[Candidate], vectors: Mapping[str, Matrix]) -> None:
        """`vectors` lacks the texts that the model refused."""
        for field in self.queries:
            view = field, PASSAGE_UNITS
            for candidate in candidates:
                parts = candidate.passages.get(view)
                if parts:
                    try:
                        parts.vectors = np.array([vectors[text] for text in parts.texts])
                    except KeyError:
                        candidate.drop(view, REFUSED)
            self._score_queries(field, [each for each in candidates if view in each.passages])

    def _score_queries(self, field: str | None, candidates: list[Candidate]) -> None:
        if not candidates:
            return
        scores = _best_scores(
            [each.passages[field, PASSAGE_UNITS].vectors for each in candidates], self.queries[field]
        )
        for candidate, row in zip(candidates, scores, strict=True):
            candidate.scores[field] = row
        rules = self.plan.columns[field].rules
        for passed in np.flatnonzero(scores[:, : len(rules)] >= self.thresholds[field]).tolist():
            candidates[passed // len(rules)].shortlist.append(rules[passed % len(rules)])


def _best_scores(texts: list[Matrix], queries: Matrix) -> Matrix:
    """For each text and query, the cosine of the best passage."""
    passages = np.concatenate(texts)
    if len(passages) == len(texts):
        return passages @ queries.T
    owners = np.repeat(np.arange(len(texts)), [len(text) for text in texts])
    best = np.full((len(texts), len(queries)), -1, dtype=np.float32)
    for start in range(0, len(passages), _BLOCK):
        product = passages[start : start + _BLOCK] @ queries.T
        present, firsts = np.unique(owners[start : start + _BLOCK], return_index=True)
        for owner, first, end in zip(present, firsts, [*firsts[1:], len(product)], strict=True):
            np.maximum(best[owner], product[first:end].max(axis=0), out=best[owner])
    return best

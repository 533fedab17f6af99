"""Score a batch: one matrix product for all queries on a field, and one prediction for each trained group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sembus_router.learning import Fit
from sembus_router.learning.training_set import Matrix
from sembus_router.matching.candidate import Candidate
from sembus_router.matching.passages import EXAMPLE_UNITS, PASSAGE_UNITS
from sembus_router.matching.plan import Plan, TrainedGroup

_BLOCK = 1024  # passages in one product, which bounds its memory
_ROUNDING = 1e-5


@dataclass(frozen=True, eq=False)
class Scorer:
    """A plan with the vectors of one model."""

    plan: Plan
    model: str
    queries: Mapping[str | None, Matrix]
    thresholds: Mapping[str | None, Matrix]
    fits: Mapping[TrainedGroup, Fit]

    def score(self, candidates: Sequence[Candidate]) -> None:
        for field in self.queries:
            self._score_queries(
                field, [each for each in candidates if (field, PASSAGE_UNITS) in each.passages]
            )
        for trained in self.plan.trained_groups:
            admitted = [
                each
                for each in candidates
                if (trained.field, EXAMPLE_UNITS) in each.passages
                and not trained.prefilters.isdisjoint(each.passed())
            ]
            self._predict(trained, admitted)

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

    def _predict(self, trained: TrainedGroup, candidates: list[Candidate]) -> None:
        if not candidates:
            return
        passages = [each.passages[trained.field, EXAMPLE_UNITS].vectors for each in candidates]
        prediction = self.fits[trained].predict(np.concatenate(passages))
        start = 0
        for candidate, own in zip(candidates, passages, strict=True):
            candidate.predictions[trained] = prediction, slice(start, start + len(own))
            start += len(own)


def scorer_for(
    plan: Plan, model: str, vectors: Mapping[str, Matrix], fits: Mapping[TrainedGroup, Fit]
) -> Scorer:
    queries, thresholds = {}, {}
    for field, columns in plan.columns.items():
        queries[field] = np.stack([vectors[query.query] for query in columns.queries])
        asked = np.array([rule.matches[0].threshold for rule in columns.rules], dtype=np.float32)
        # Only a shortlist, so it errs on the wide side. A negative cosine counts as 0.
        thresholds[field] = np.where(asked > 0, asked - np.float32(_ROUNDING), np.float32(-2))
    return Scorer(plan, model, queries, thresholds, fits)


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

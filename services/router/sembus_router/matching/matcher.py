"""Who gets a scored artifact. Routing, explanations and backtests all decide here, so they agree."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter

import numpy as np

from sembus_core.protocol.deliveries import Check, QueryScore
from sembus_core.protocol.passages import Passage
from sembus_router.matching.candidate import Candidate, Passages
from sembus_router.matching.evidence import Explained, Grounds
from sembus_router.matching.excerpts import PROSE
from sembus_router.matching.passages import EXAMPLE_UNITS, PASSAGE_UNITS
from sembus_router.matching.plan import Plan, QueryThreshold, Rule, TrainedGroup
from sembus_router.matching.scored import Cited
from sembus_router.matching.scorer import Scorer

NEAR_MISSES = 3
_UNTOLD = ("type", "visibility")
_LOOKED_AT = 32  # for the near misses of what has a match; each may cost a filter

_Scored = tuple[float, float, QueryThreshold]  # with the threshold that holds


@dataclass(slots=True)
class Decision:
    rule: Rule
    matched: bool
    check: Check
    score: float | None = None
    threshold: float | None = None
    # Most decisions are near misses, which are only recorded. So what is shown is made when it is asked for.
    closest: tuple[Passages, int, str | None] | None = None  # a query's passage, and the field that it is of
    by_query: Sequence[_Scored] = ()
    probability: float | None = None
    rival: Rule | None = None  # the member that the group preferred
    explained: Explained | None = None  # where examples decided

    @property
    def passage(self) -> Passage | None:
        if self.explained:
            return self.explained.passage()
        return self.closest[0].passage(self.closest[1]) if self.closest else None

    @property
    def cited(self) -> Cited | None:
        """The passage, in a form that holds no text."""
        if self.explained:
            return self.explained.cited()
        if self.closest is None:
            return None
        parts, chunk, field = self.closest
        return *parts.bounds[chunk], chunk, field or PROSE

    @property
    def scores(self) -> list[QueryScore]:
        return [
            QueryScore(query=query.query, field=query.field, score=score, threshold=threshold)
            for score, threshold, query in self.by_query
        ]

    @property
    def evidence(self) -> Grounds | None:
        """The words and examples that decided, in a form that holds no text."""
        return self.explained.grounds() if self.explained else None


@dataclass(frozen=True)
class Matcher:
    """Without a scorer meaning is unavailable, and the cheap checks alone decide."""

    plan: Plan
    scorer: Scorer | None

    def matches(self, candidate: Candidate) -> list[Decision]:
        prefilters = candidate.passed() if self.plan.without_query or self.scorer is None else []
        if self.scorer is None and any(prefilter.views for prefilter in prefilters):
            return [decision for decision in self.decisions(candidate) if decision.matched]
        without_query = [
            rule for prefilter in prefilters for rule in self.plan.without_query.get(prefilter, ())
        ]
        found = [self._ungrouped(rule, candidate) for rule in without_query + candidate.shortlist]
        found += [best for trained in candidate.predictions for best in self._ranked(trained, candidate, 1)]
        return [decision for decision in found if decision.matched]

    def decisions(self, candidate: Candidate) -> list[Decision]:
        """One for every subscription."""
        found = [self._ungrouped(rule, candidate) for rule in self.plan.rules if rule.trained is None]
        for trained in self.plan.trained_groups:
            ranked = self._ranked(trained, candidate, len(trained.rules))
            eligible = {decision.rule for decision in ranked}
            found += ranked + [
                self.as_member(rule, candidate) for rule in trained.rules if rule not in eligible
            ]
        return found

    def decision(self, rule: Rule, candidate: Candidate) -> Decision:
        if rule.trained is None:
            return self._ungrouped(rule, candidate)
        ranked = self._ranked(rule.trained, candidate, len(rule.trained.rules))
        return next((each for each in ranked if each.rule is rule), None) or self.as_member(rule, candidate)

    def near_misses(self, candidate: Candidate, matches: Sequence[Decision] = ()) -> list[Decision]:
        """Others that came closest on meaning; failing those and any match, some that wanted its type."""
        taken = {each.rule for each in matches}
        found = self._by_margin(candidate, NEAR_MISSES, taken)
        for trained in candidate.predictions:
            ranked = self._ranked(trained, candidate, NEAR_MISSES + bool(taken))
            found += [each for each in ranked if each.rule not in taken]
        found.sort(key=_shortfall)
        if not found and not matches:
            refused = (self.decision(rule, candidate) for rule in self.plan.rules)
            return list(islice((each for each in refused if each.check not in _UNTOLD), NEAR_MISSES))
        return found[:NEAR_MISSES]

    def nearest(self, candidate: Candidate, limit: int) -> list[Decision]:
        """The likeliest on meaning, taking it or not: up to `limit` of each group, in its order."""
        rankings = [[each] for each in self._by_margin(candidate, limit)]
        for trained in candidate.predictions:
            ranked = self._ranked(trained, candidate, limit)
            if len(ranked) < min(limit, len(trained.rules)):  # then also those that a counter-example vetoes
                taken = {each.rule for each in ranked}
                ranked += [self.as_member(rule, candidate) for rule in trained.rules if rule not in taken]
            rankings.append(ranked)
        return [
            each for ranked in sorted(rankings, key=lambda ranked: _shortfall(ranked[0])) for each in ranked
        ]

    def _by_margin(self, candidate: Candidate, limit: int, but: Collection[Rule] = ()) -> list[Decision]:
        """Of the subscriptions that go by queries alone, those nearest their thresholds or furthest above."""
        rules: list[Rule] = []
        for name, scores in candidate.scores.items():
            assert self.scorer
            shortlisted = self.plan.columns[name].rules
            margins = scores[: len(shortlisted)] - self.scorer.thresholds[name]
            wanted = len(rules) + limit
            for position in (-margins).argsort()[: len(but) + _LOOKED_AT if but else None]:
                if len(rules) == wanted:
                    break
                if shortlisted[position] not in but and candidate.refusal(shortlisted[position]) is None:
                    rules.append(shortlisted[position])
        return [self._ungrouped(rule, candidate) for rule in rules]

    def _ungrouped(self, rule: Rule, candidate: Candidate) -> Decision:
        refusal = candidate.refusal(rule)
        if refusal:
            return Decision(rule, False, refusal)
        if not rule.subscription.needs_meaning:
            return Decision(rule, True, "cheap_checks")
        if self.scorer is None:
            needs_text = rule.subscription.teachable and not _has_text(rule, candidate)
            return Decision(rule, not needs_text, "no_text" if needs_text else "degraded")
        if not _has_text(rule, candidate):
            return Decision(rule, False, "no_text")
        return self._by_queries(rule, candidate)

    def _by_queries(self, rule: Rule, candidate: Candidate) -> Decision:
        assert self.scorer
        threshold_of = self.scorer.threshold_of
        if len(rule.matches) == 1 and not rule.excludes:
            query = rule.matches[0]
            score = _score(query, candidate)
            threshold = threshold_of(query)
            only = [(score, threshold, query)]
            return self._decided(rule, candidate, score >= threshold, "semantic_match", only, list(only))
        scored = [(_score(query, candidate), threshold_of(query), query) for query in rule.matches]
        failed = [each for each in scored if each[0] < each[1]]
        if failed:
            return self._decided(rule, candidate, False, "semantic_match", failed, scored)
        for query in rule.excludes:
            if query.field not in candidate.scores:
                continue
            score = _score(query, candidate)
            if score >= threshold_of(query):
                vetoing = [(score, threshold_of(query), query)]
                return self._decided(rule, candidate, False, "semantic_exclude", vetoing, scored)
        if not scored:
            return Decision(rule, True, "cheap_checks")
        return self._decided(rule, candidate, True, "semantic_match", scored, scored)

    def _decided(
        self,
        rule: Rule,
        candidate: Candidate,
        matched: bool,
        check: Check,
        deciding: list[_Scored],
        scored: list[_Scored],
    ) -> Decision:
        assert self.scorer
        score, threshold, query = deciding[0] if len(deciding) == 1 else min(deciding, key=itemgetter(0))
        parts = candidate.passages[query.field, PASSAGE_UNITS]
        chunk = 0
        if not (matched or score) and (query.query in self.scorer.foreign or not parts.vectors.any()):
            return Decision(rule, False, "language")
        if len(parts.bounds) > 1:
            chunk = int((parts.vectors @ self.scorer.queries[query.field][query.column]).argmax())
        return Decision(rule, matched, check, score, threshold, (parts, chunk, query.field), scored)

    def as_member(self, rule: Rule, candidate: Candidate) -> Decision:
        """What a member decides by itself: `matched` here only means that it may win."""
        decision = self._ungrouped(rule, candidate)
        if not decision.matched or self.scorer is None:
            return decision
        assert rule.trained
        predicted = candidate.predictions.get(rule.trained)
        if predicted is None:
            return Decision(rule, False, "language")
        prediction = predicted.prediction
        row = predicted.row
        decision.score = _clamped(prediction.score[row, rule.position])
        fitted = _clamped(prediction.threshold[row, rule.position])
        decision.threshold = fitted if rule.threshold is None else rule.threshold
        decision.explained = Explained(predicted, rule.position)
        decision.check = "examples"
        if prediction.probability is not None:
            decision.probability = _clamped(prediction.probability[row, rule.position])
        if rule.threshold is not None and decision.score < rule.threshold:
            decision.matched = False
        elif prediction.countered[row, rule.position]:
            decision.matched = False
            decision.check = "counter_examples"
        return decision

    def _ranked(self, trained: TrainedGroup, candidate: Candidate, limit: int) -> list[Decision]:
        """The best members that may win. Only the first can match, and only if it fits."""
        rules = trained.rules
        predicted = candidate.predictions.get(trained)
        if predicted and predicted.prediction.probability is not None:
            odds = predicted.prediction.probability[predicted.row]
            rules = [rules[position] for position in np.argsort(-odds, kind="stable").tolist()]
        eligible: list[Decision] = []
        for rule in rules:
            decision = self.as_member(rule, candidate)
            if decision.matched:
                eligible.append(decision)
                if len(eligible) == limit:
                    break
        for decision in eligible:
            if (decision.score or 0) < (decision.threshold or 0):
                decision.matched = False
            elif decision is not eligible[0]:
                decision.matched = False
                decision.check = "group"
                decision.rival = eligible[0].rule
        return eligible


def _shortfall(decision: Decision) -> float:
    return (decision.threshold or 0) - (decision.score or 0)


def _has_text(rule: Rule, candidate: Candidate) -> bool:
    if rule.trained and (rule.trained.field, EXAMPLE_UNITS) not in candidate.passages:
        return False
    return all((query.field, PASSAGE_UNITS) in candidate.passages for query in rule.matches)


def _score(query: QueryThreshold, candidate: Candidate) -> float:
    return _clamped(candidate.scores[query.field][query.column])


def _clamped(value: np.float32) -> float:
    # Rounded, so that a text scores 1 against itself.
    return round(min(max(float(value), 0.0), 1.0), 6)

"""Who gets a scored artifact. Routing, explanations and backtests all decide here, so they agree."""

from dataclasses import dataclass, field

import numpy as np

from sembus_core.protocol.deliveries import Check, QueryScore
from sembus_core.protocol.passages import Passage
from sembus_router.matching.candidate import Reading
from sembus_router.matching.passages import LESSON_UNITS, PASSAGE_UNITS
from sembus_router.matching.plan import Contest, Gate, Plan, Rule
from sembus_router.matching.prefilter import personal_refusal
from sembus_router.matching.scorer import Scorer

_NEAR_MISSES = 3


@dataclass(slots=True)
class Decision:
    rule: Rule
    matched: bool
    check: Check
    score: float | None = None
    threshold: float | None = None
    passage: Passage | None = None
    scores: list[QueryScore] = field(default_factory=list)
    probability: float | None = None
    rival: Rule | None = None  # the member that the group preferred


@dataclass(frozen=True)
class Matcher:
    """Without a scorer there is no meaning to be had, and the cheap checks alone decide."""

    plan: Plan
    scorer: Scorer | None

    def matches(self, reading: Reading) -> list[Decision]:
        doors = reading.open_doors()
        if self.scorer is None and any(door.views for door in doors):
            return [decision for decision in self.decisions(reading) if decision.matched]
        unled = [rule for door in doors for rule in self.plan.unled.get(door, ())]
        found = [self._alone(rule, reading) for rule in unled + reading.shortlist]
        found += [best for contest in reading.judged for best in self._ranked(contest, reading, 1)]
        return [decision for decision in found if decision.matched]

    def decisions(self, reading: Reading) -> list[Decision]:
        """One for every subscription."""
        found = [self._alone(rule, reading) for rule in self.plan.rules if rule.contest is None]
        for contest in self.plan.contests:
            ranked = self._ranked(contest, reading, len(contest.rules))
            running = {decision.rule for decision in ranked}
            found += ranked + [self._own(rule, reading) for rule in contest.rules if rule not in running]
        return found

    def decision(self, rule: Rule, reading: Reading) -> Decision:
        if rule.contest is None:
            return self._alone(rule, reading)
        ranked = self._ranked(rule.contest, reading, len(rule.contest.rules))
        return next((each for each in ranked if each.rule is rule), None) or self._own(rule, reading)

    def near_misses(self, reading: Reading) -> list[Decision]:
        """Those that came closest on meaning, or else some that wanted its type."""
        rules: list[Rule] = []
        for name, scores in reading.scores.items():
            assert self.scorer
            leaders = self.plan.columns[name].leaders
            margins = scores[: len(leaders)] - self.scorer.bars[name]
            for position in np.argsort(-margins, kind="stable").tolist():
                if len(rules) >= _NEAR_MISSES * len(reading.scores):
                    break
                if _refusal(leaders[position], reading) is None:
                    rules.append(leaders[position])
        found = [self._alone(rule, reading) for rule in rules]
        found += [near for each in reading.judged for near in self._ranked(each, reading, _NEAR_MISSES)]
        found.sort(key=lambda decision: (decision.threshold or 0) - (decision.score or 0))
        if not found:
            found = [each for each in self.decisions(reading) if each.check not in ("type", "visibility")]
        return found[:_NEAR_MISSES]

    def _alone(self, rule: Rule, reading: Reading) -> Decision:
        if refusal := _refusal(rule, reading):
            return Decision(rule, False, refusal)
        if not rule.member.needs_meaning:
            return Decision(rule, True, "cheap_checks")
        if self.scorer is None:
            needs_text = rule.member.teachable and not _has_text(rule, reading)
            return Decision(rule, not needs_text, "no_text" if needs_text else "degraded")
        if not _has_text(rule, reading):
            return Decision(rule, False, "no_text")
        return self._by_gates(rule, reading)

    def _by_gates(self, rule: Rule, reading: Reading) -> Decision:
        scored = [(_score(gate, reading), gate) for gate in rule.matches]
        scores = [
            QueryScore(query=gate.query, field=gate.field, score=score, threshold=gate.threshold)
            for score, gate in scored
        ]

        def decided(matched: bool, check: Check, pairs: list[tuple[float, Gate]]) -> Decision:
            score, gate = min(pairs, key=lambda pair: pair[0])
            return Decision(rule, matched, check, score, gate.threshold, self._passage(gate, reading), scores)

        if failed := [pair for pair in scored if pair[0] < pair[1].threshold]:
            return decided(False, "semantic_match", failed)
        for gate in rule.excludes:
            if gate.field in reading.scores and (score := _score(gate, reading)) >= gate.threshold:
                return decided(False, "semantic_exclude", [(score, gate)])
        return decided(True, "semantic_match", scored) if scored else Decision(rule, True, "cheap_checks")

    def _passage(self, gate: Gate, reading: Reading) -> Passage:
        assert self.scorer
        cut = reading.cuts[gate.field, PASSAGE_UNITS]
        if len(cut.bounds) == 1:
            return cut.passage(0)
        return cut.passage(int((cut.vectors @ self.scorer.queries[gate.field][gate.column]).argmax()))

    def _own(self, rule: Rule, reading: Reading) -> Decision:
        """What a contestant decides by itself: `matched` here only means that it is in the running."""
        decision = self._alone(rule, reading)
        if not decision.matched or self.scorer is None:
            return decision
        assert rule.contest
        judgement, rows = reading.judged[rule.contest]
        index = _best_passage(rule.contest, reading)
        row = rows.start + index
        decision.score = _clamped(judgement.score[row, rule.place])
        decision.threshold = _clamped(judgement.threshold[0, rule.place]) if rule.bar is None else rule.bar
        decision.passage = reading.cuts[rule.contest.field, LESSON_UNITS].passage(index)
        decision.check = "examples"
        if judgement.probability is not None:
            decision.probability = _clamped(judgement.probability[row, rule.place])
        if rule.bar is not None and decision.score < rule.bar:
            decision.matched = False
        elif judgement.countered[row, rule.place]:
            decision.matched, decision.check = False, "counter_examples"
        return decision

    def _ranked(self, contest: Contest, reading: Reading, limit: int) -> list[Decision]:
        """The best that are in the running. Only the first can match, and only if it fits."""
        rules = contest.rules
        if contest in reading.judged:
            judgement, rows = reading.judged[contest]
            if judgement.probability is not None:
                odds = judgement.probability[rows.start + _best_passage(contest, reading)]
                rules = [rules[place] for place in np.argsort(-odds, kind="stable").tolist()]
        if (since := reading.winners.get(contest.group or "")) is not None:
            recorded = [self._own(rule, reading) for rule in rules if rule.member.since == since]
            for decision in recorded:
                decision.matched = True
            return recorded
        running: list[Decision] = []
        for rule in rules:
            if len(running) < limit and (decision := self._own(rule, reading)).matched:
                running.append(decision)
        for decision in running:
            if (decision.score or 0) < (decision.threshold or 0):
                decision.matched = False
            elif decision is not running[0]:
                decision.matched, decision.check, decision.rival = False, "group", running[0].rule
        return running


def _refusal(rule: Rule, reading: Reading) -> Check | None:
    return reading.refusals.get(rule.door, "type") or personal_refusal(rule.member, reading.artifact)


def _has_text(rule: Rule, reading: Reading) -> bool:
    if rule.contest and (rule.contest.field, LESSON_UNITS) not in reading.cuts:
        return False
    return all((gate.field, PASSAGE_UNITS) in reading.cuts for gate in rule.matches)


def _best_passage(contest: Contest, reading: Reading) -> int:
    """The one that comes closest to any member that passes the cheap checks."""
    judgement, rows = reading.judged[contest]
    if rows.stop - rows.start == 1:
        return 0
    places = [rule.place for rule in contest.rules if _refusal(rule, reading) is None]
    return int(judgement.score[rows][:, places].max(axis=1, initial=0).argmax())


def _score(gate: Gate, reading: Reading) -> float:
    return _clamped(reading.scores[gate.field][gate.column])


def _clamped(value: np.float32) -> float:
    # Rounded, so that a text scores 1 against itself.
    return round(min(max(float(value), 0.0), 1.0), 6)

"""A set of subscriptions, arranged so that a batch of artifacts is matched against all of them at once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sembus_core.protocol.subscriptions import DEFAULT_THRESHOLD, Query
from sembus_router.learning.training_texts import Syllabus, common_field, syllabi
from sembus_router.matching.passages import LESSON_UNITS, PASSAGE_UNITS
from sembus_router.matching.prefilter import Door, Doors
from sembus_router.subscriptions.state import Member


@dataclass(slots=True, eq=False)
class Gate:
    """A query with its threshold. `column` is its place among the queries of its field."""

    query: str
    field: str | None
    threshold: float
    column: int = 0


@dataclass(slots=True, eq=False)
class Rule:
    """All that one subscription asks."""

    member: Member
    door: Door
    matches: list[Gate]
    excludes: list[Gate]
    contest: "Contest | None" = None
    place: int = 0  # in the contest
    bar: float | None = None  # on the contest's score; None where it is fitted


@dataclass(slots=True, eq=False)
class Contest:
    """What is fitted together: a group in tie-break order, or one subscription with examples."""

    group: str | None
    field: str | None
    syllabi: tuple[Syllabus, ...]
    rules: list[Rule]
    doors: set[Door]


class Columns(NamedTuple):
    """The queries on one field. The first ones are those of `leaders`, one each, and rule most out."""

    gates: list[Gate]
    leaders: list[Rule]


@dataclass(eq=False)
class Plan:
    doors: Doors = field(default_factory=Doors)
    rules: list[Rule] = field(default_factory=list)
    contests: list[Contest] = field(default_factory=list)
    columns: dict[str | None, Columns] = field(default_factory=dict)
    unled: dict[Door, list[Rule]] = field(default_factory=dict)  # neither in a contest nor with a query

    def phrases(self) -> list[str]:
        """Every text that needs a vector before anything can be matched."""
        queries = [gate.query for columns in self.columns.values() for gate in columns.gates]
        taught = [text for each in self.contests for one in each.syllabi for texts in one for text in texts]
        return list(dict.fromkeys(queries + taught))


def plan_for(members: Iterable[Member]) -> Plan:
    plan = Plan()
    rivals: dict[object, list[Member]] = {}
    for member in sorted(members, key=lambda member: member.key):
        rivals.setdefault(member.spec.group or member.key, []).append(member)
    for together in rivals.values():
        first = together[0]
        taught = first.teachable and (first.spec.examples or first.spec.counter_examples or first.teachings)
        if len(together) > 1 or taught:
            _add_contest(plan, together)
        else:
            _add_rule(plan, first, first.spec.semantic_match or [])
    _number_gates(plan)
    return plan


def _add_rule(plan: Plan, member: Member, gated: Sequence[Query]) -> Rule:
    spec = member.spec
    default = DEFAULT_THRESHOLD if spec.semantic_threshold is None else spec.semantic_threshold
    matches, excludes = (
        [
            Gate(each.query, each.field, default if each.threshold is None else each.threshold)
            for each in queries
        ]
        for queries in (gated, spec.semantic_exclude or [])
    )
    door = plan.doors.add(spec)
    door.agents.add(member.agent)
    door.views.update((gate.field, PASSAGE_UNITS) for gate in matches + excludes)
    door.waits |= member.needs_meaning and spec.on_degraded == "wait"
    plan.rules.append(Rule(member, door, matches, excludes))
    return plan.rules[-1]


def _add_contest(plan: Plan, members: list[Member]) -> None:
    field = common_field(members)
    contest = Contest(members[0].spec.group, field, tuple(syllabi(members, field)), [], set())
    for place, (member, syllabus) in enumerate(zip(members, contest.syllabi, strict=True)):
        queries = member.spec.semantic_match or []
        # A query becomes one more example, unless it has terms of its own or all of several must match.
        all_needed = len(members) == 1 and len(queries) > 1
        gated = [each for each in queries if all_needed or each.threshold is not None or each.field != field]
        rule = _add_rule(plan, member, gated)
        rule.contest, rule.place = contest, place
        only_gates = bool(gated) and len(gated) == len(queries) and not syllabus.examples
        rule.bar = 0.0 if only_gates else member.spec.semantic_threshold
        rule.door.views.add((field, LESSON_UNITS))
        contest.rules.append(rule)
        contest.doors.add(rule.door)
    plan.contests.append(contest)


def _number_gates(plan: Plan) -> None:
    def add(gate: Gate) -> Columns:
        columns = plan.columns.setdefault(gate.field, Columns([], []))
        gate.column = len(columns.gates)
        columns.gates.append(gate)
        return columns

    others: list[Gate] = []
    for rule in plan.rules:
        leads = bool(rule.matches) and rule.contest is None
        if leads:
            add(rule.matches[0]).leaders.append(rule)
        elif rule.contest is None:
            plan.unled.setdefault(rule.door, []).append(rule)
        others += rule.matches[leads:] + rule.excludes
    for gate in others:
        add(gate)

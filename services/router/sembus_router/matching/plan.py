"""A set of subscriptions, arranged so that a batch of artifacts is matched against all of them at once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sembus_core.protocol.subscriptions import Query
from sembus_router.learning.training_texts import TrainingTexts, common_field, training_texts
from sembus_router.matching.passages import EXAMPLE_UNITS, PASSAGE_UNITS
from sembus_router.matching.prefilter import Prefilter, Prefilters
from sembus_router.subscriptions.state import Subscription


@dataclass(slots=True, eq=False)
class QueryThreshold:
    """A query with its threshold. `column` is its position among the queries of its field."""

    query: str
    field: str | None
    threshold: float | None  # None for the model's default
    column: int = 0


@dataclass(slots=True, eq=False)
class Rule:
    """One subscription's conditions."""

    subscription: Subscription
    prefilter: Prefilter
    matches: list[QueryThreshold]
    excludes: list[QueryThreshold]
    trained: "TrainedGroup | None" = None
    position: int = 0  # in the trained group
    threshold: float | None = None  # on the trained group's score; None where it is fitted


@dataclass(slots=True, eq=False)
class TrainedGroup:
    """What is fitted together: a group in tie-break order, or one subscription with examples."""

    group: str | None
    field: str | None
    training_texts: tuple[TrainingTexts, ...]
    rules: list[Rule]
    prefilters: set[Prefilter]

    @property
    def members(self) -> list[Subscription]:
        return [rule.subscription for rule in self.rules]


class Columns(NamedTuple):
    """The queries on one field. They begin with the first query of each of `rules`, in that order."""

    queries: list[QueryThreshold]
    rules: list[Rule]


@dataclass(eq=False)
class Plan:
    prefilters: Prefilters = field(default_factory=Prefilters)
    rules: list[Rule] = field(default_factory=list)
    trained_groups: list[TrainedGroup] = field(default_factory=list)
    columns: dict[str | None, Columns] = field(default_factory=dict)
    without_query: dict[Prefilter, list[Rule]] = field(default_factory=dict)  # and without examples

    def queries(self) -> list[str]:
        return list(dict.fromkeys(query.query for each in self.columns.values() for query in each.queries))


def plan_for(subscriptions: Iterable[Subscription]) -> Plan:
    plan = Plan()
    groups: dict[object, list[Subscription]] = {}
    for subscription in sorted(subscriptions, key=lambda each: each.key):
        groups.setdefault(subscription.spec.group or subscription.key, []).append(subscription)
    for members in groups.values():
        first = members[0]
        spec = first.spec
        taught = spec.description or spec.examples or spec.counter_examples or first.teachings
        if len(members) > 1 or (first.teachable and taught):
            _add_trained_group(plan, members)
        else:
            _add_rule(plan, first, first.spec.semantic_match or [])
    _number_queries(plan)
    return plan


def _add_rule(plan: Plan, subscription: Subscription, checked: Sequence[Query]) -> Rule:
    spec = subscription.spec
    default = spec.semantic_threshold
    matches, excludes = (
        [
            QueryThreshold(each.query, each.field, default if each.threshold is None else each.threshold)
            for each in queries
        ]
        for queries in (checked, spec.semantic_exclude or [])
    )
    prefilter = plan.prefilters.add(spec)
    prefilter.agents.add(subscription.agent)
    prefilter.views.update((query.field, PASSAGE_UNITS) for query in matches + excludes)
    prefilter.waits |= subscription.needs_meaning and spec.on_degraded == "wait"
    plan.rules.append(Rule(subscription, prefilter, matches, excludes))
    return plan.rules[-1]


def _add_trained_group(plan: Plan, members: list[Subscription]) -> None:
    field = common_field(members)
    trained = TrainedGroup(members[0].spec.group, field, tuple(training_texts(members, field)), [], set())
    for position, (member, training) in enumerate(zip(members, trained.training_texts, strict=True)):
        queries = member.spec.semantic_match or []
        # A query becomes one more example, unless it has terms of its own or all of several must match.
        all_needed = len(members) == 1 and len(queries) > 1
        checked = [
            each
            for each in queries
            if all_needed or each.threshold is not None or each.field not in (field, None)
        ]
        rule = _add_rule(plan, member, checked)
        rule.trained = trained
        rule.position = position
        taught = training.examples or member.spec.description
        only_queries = bool(checked) and len(checked) == len(queries) and not taught
        rule.threshold = 0.0 if only_queries else member.spec.semantic_threshold
        rule.prefilter.views.add((field, EXAMPLE_UNITS))
        trained.rules.append(rule)
        trained.prefilters.add(rule.prefilter)
    plan.trained_groups.append(trained)


def _number_queries(plan: Plan) -> None:
    def add(query: QueryThreshold) -> Columns:
        columns = plan.columns.setdefault(query.field, Columns([], []))
        query.column = len(columns.queries)
        columns.queries.append(query)
        return columns

    others: list[QueryThreshold] = []
    for rule in plan.rules:
        shortlisted = bool(rule.matches) and rule.trained is None
        if shortlisted:
            add(rule.matches[0]).rules.append(rule)
        elif rule.trained is None:
            plan.without_query.setdefault(rule.prefilter, []).append(rule)
        others += rule.matches[shortlisted:] + rule.excludes
    for query in others:
        add(query)

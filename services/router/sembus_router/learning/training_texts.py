"""The texts that a subscription is fitted to: those it declares, amended by later teachings."""

from collections.abc import Sequence
from typing import NamedTuple

from sembus_router.learning.descriptions import read_description
from sembus_router.subscriptions.state import Subscription


class TrainingTexts(NamedTuple):
    queries: tuple[str, ...]
    examples: tuple[str, ...]
    counter_examples: tuple[str, ...]
    topics: tuple[str, ...] = ()  # of its description
    disclaimed: tuple[str, ...] = ()


def common_field(members: Sequence[Subscription]) -> str | None:
    """What examples read: the `examples_field`, else the field that every query reads, else all text."""
    named = [member.spec.examples_field for member in members if member.spec.examples_field]
    if named:
        return min(named)
    fields = {query.field for member in members for query in member.spec.semantic_match or ()}
    return fields.pop() if len(fields) == 1 and all(each.spec.semantic_match for each in members) else None


def training_texts(members: Sequence[Subscription], field: str | None) -> list[TrainingTexts]:
    """One for each member of a group. The latest word on a text counts, and it can belong to one only."""
    labels = [
        dict.fromkeys(member.spec.examples, True) | dict.fromkeys(member.spec.counter_examples, False)
        for member in members
    ]
    teachings = [(each, position) for position, member in enumerate(members) for each in member.teachings]
    declared = set[str]().union(*labels)
    # A model's word comes before any person's, whenever it was given.
    for teaching, position in sorted(teachings, key=lambda pair: (not pair[0].by_model, pair[0].sequence)):
        if teaching.by_model and teaching.text in declared:
            continue
        if teaching.belongs:
            for rival in labels:
                if rival.get(teaching.text):
                    del rival[teaching.text]
        labels[position][teaching.text] = teaching.belongs
    return [_texts_of(member, own, field) for member, own in zip(members, labels, strict=True)]


def _texts_of(member: Subscription, labels: dict[str, bool], field: str | None) -> TrainingTexts:
    asked = member.spec.semantic_match or []
    queries = tuple(query.query for query in asked if query.field in (field, None))
    examples = tuple(text for text, belongs in labels.items() if belongs)
    counter_examples = tuple(text for text, belongs in labels.items() if not belongs)
    if member.spec.description:
        # A name helps to tell rivals apart. Alone it is too often "worker" or "main".
        name = member.spec.name if member.spec.group else ""
        return TrainingTexts(
            queries, examples, counter_examples, *read_description(member.spec.description, name)
        )
    if not queries and not examples:
        # A fit needs something to stand for the member.
        queries = tuple(query.query for query in asked) or tuple(member.spec.examples)
    return TrainingTexts(queries, examples, counter_examples)

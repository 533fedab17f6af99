"""The steps of `sembus eval`: from a file's rows and routes to the figures, and showing those."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sembus import Artifact, Bus
from sembus._cli import applying, output
from sembus._cli.scoring import Figures, Labels, Result, figures_of
from sembus._client import evaluating
from sembus._files.declarations import Declarations
from sembus._files.labelled import spelt_lines
from sembus._files.trial_rows import TrialRow
from sembus_core.errors import InvalidInput
from sembus_core.protocol.evaluation import Evaluated, Outcome, Routes, TriedRow
from sembus_core.protocol.reviews import Member
from sembus_core.text import text_of

_NOBODY = "(nobody)"
_REMEDIES = {
    "type": "give their type with --type",
    "tags": "give their tags with --tag",
    "from_agents": "name their producer with --producer",
    "where": "see that the file has the columns that `where` reads",
    "no_text": "see that the file has the column that the members read",
}


@dataclass(frozen=True)
class Trial:
    file: str  # its name, for messages
    rows: Sequence[TrialRow]
    group: str
    envelope: dict[str, Any]  # what all the rows' artifacts share
    nobody: str | None


@dataclass(frozen=True)
class Evaluation:
    figures: Figures
    left_out: list[int]  # the lines of the rows that are also examples


async def routes_of(bus: Bus, declared: Declarations | None, group: str, prune: bool) -> Routes:
    """What applying the declarations would change in a group."""
    if declared is None:
        return Routes()
    routes = declared.routes(bus.agent)
    settings = next((each for each in declared.groups if each.name == group), None)
    if settings is None and all(route.spec.group != group for route in routes.values()):
        raise InvalidInput(f"the routes say nothing of the group {group!r}; check --group")
    elsewhere = [key for key, route in routes.items() if route.spec.group != group]
    pruned = [(info.agent, info.name) for info in await applying.pruned(bus, declared)] if prune else []
    return Routes(
        members=[route for route in routes.values() if route.spec.group == group],
        settings=settings,
        ended=[Member(agent=agent, name=name) for agent, name in [*elsewhere, *pruned]],
    )


async def run(bus: Bus, trial: Trial, routes: Routes, limit: int) -> Evaluation:
    if not trial.rows:
        raise InvalidInput(f"{trial.file}: it has no rows; give at least one")
    group = await evaluating.describe_group(bus._session, trial.group, routes)
    labels = Labels(group, trial.nobody)
    envelope = trial.envelope | {"type": trial.envelope.get("type") or _type_of(group)}
    Artifact.checked(**envelope, payload={})  # so that a mistake in an option is blamed on no row
    due = []
    rows = []
    for row in trial.rows:
        try:
            due.append(labels.members(row.labels))
            artifact = Artifact.checked(**envelope, payload=row.payload, thread=row.thread)
        except InvalidInput as error:
            raise type(error)(f"{trial.file}: line {row.line}: {error}") from None
        rows.append(TriedRow(artifact=artifact, reply=row.reply))
    with output.progress("Routing", len(rows)) as advance:
        outcomes = await evaluating.evaluate(bus._session, trial.group, routes, rows, advance)
    _warn(trial, group, outcomes)
    results = [
        Result(
            row.line,
            text_of(row.payload, envelope.get("text_fields")).joined,
            members,
            frozenset(outcome.members),
            outcome.probability or outcome.score or 0,
        )
        for row, members, outcome in zip(trial.rows, due, outcomes, strict=True)
        if not outcome.is_example
    ]
    if not results:
        raise InvalidInput(f"{trial.file}: every row is also an example; test on rows that the group lacks")
    left_out = [row.line for row, outcome in zip(trial.rows, outcomes, strict=True) if outcome.is_example]
    if left_out:
        output.warn(f"{trial.file}: left out for being examples of the group: {spelt_lines(left_out)}")
    return Evaluation(figures_of(results, group.members, limit), left_out)


def _type_of(group: Evaluated) -> str:
    if group.types and len(group.types) > 1:
        raise InvalidInput(f"the group takes {', '.join(group.types)}; choose the rows' type with --type")
    return group.types[0] if group.types else "Message"


def _warn(trial: Trial, group: Evaluated, outcomes: Sequence[Outcome]) -> None:
    # No member records a miss for a type that it does not take.
    checks = Counter[str](outcome.check or "type" for outcome in outcomes if not outcome.members)
    for check, remedy in _REMEDIES.items():
        if checks[check]:
            rows = output.count(checks[check], "row")
            output.warn(f"{trial.file}: `{check}` refused {rows}, whatever the meaning; {remedy}")
    if group.judge:
        output.warn(f"the judge {group.judge} is not asked, so these are the group's own choices")


def show(evaluation: Evaluation, group: str) -> None:
    figures = evaluation.figures
    if output.wants_json():
        output.say("", {"group": group, **vars(figures), "left_out": evaluation.left_out})
        return
    output.show(figures.members, {name: name for name in ("member", "rows", "precision", "recall")})
    if figures.confusions:
        output.write("\nWorst confusions:")
    for each in figures.confusions:
        went = f"{each.label or _NOBODY} went to {each.routed_to or _NOBODY}"
        output.say(f"{went}, {output.count(each.count, 'time')}")
        for example in each.examples:
            output.write(f"  line {example.line}: {output.cell(example.text)}")
    output.write(
        f"\n{output.count(figures.rows, 'row')}: accuracy {figures.accuracy:.3f}; "
        f"{figures.refused:,} refused, {figures.wrongly_refused:,} of them wrongly"
    )

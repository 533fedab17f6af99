"""sembus explain, teach, taught, unteach, admit, expel and backtest"""

from typing import TYPE_CHECKING, Annotated

import typer

from sembus._cli import conditions, options, output
from sembus._cli.running import asynchronous, connect
from sembus_core.errors import InvalidInput

if TYPE_CHECKING:
    from sembus_core.protocol.deliveries import Verdict
    from sembus_core.protocol.teaching import BacktestRow

app = typer.Typer()

Id = Annotated[str | None, typer.Option("--id", help="A stored artifact, in place of the text.")]
Producer = Annotated[str | None, typer.Option(help="Who published it. Default: this agent.")]
_BAR_WIDTH = 40


@app.command()
@asynchronous
async def explain(
    text: Annotated[str | None, typer.Argument(help="A text; with --type also a JSON object.")] = None,
    id: Id = None,
    producer: Producer = None,
    type: Annotated[str | None, typer.Option(help="Judge it as this type, with the cheap checks.")] = None,
    all_agents: Annotated[bool, typer.Option("--all", help="Every agent's; for operators.")] = False,
) -> None:
    """Say which subscriptions would get a message, and which check decides for each."""
    _require_one(text, id)
    async with connect() as bus:
        if text is None:
            verdicts = await bus.explain(id or "", producer=producer or bus.agent, all_agents=all_agents)
        else:
            item = options.parse_json(text, "TEXT") if type and text.lstrip().startswith("{") else text
            verdicts = await bus.explain(item, type=type, all_agents=all_agents)
    columns: output.Columns[Verdict] = {
        **({"agent": "agent"} if all_agents else {}),
        **{name: name for name in ("subscription", "matched", "score", "threshold")},
        **({"probability": "probability"} if any(verdict.group for verdict in verdicts) else {}),
        "check": "check",
        "reason": "reason",
    }
    if any(verdict.passage and verdict.passage.text != text for verdict in verdicts):
        columns = {**columns, "passage": "passage.text"}
    output.show(
        verdicts, columns, empty=f"{bus.agent} has no subscriptions; add one with `sembus subscribe`."
    )
    for verdict in [] if output.wants_json() else [each for each in verdicts if each.matched] or verdicts[:1]:
        evidence = verdict.evidence
        if evidence:
            nearest = "counter-examples" if verdict.check == "counter_examples" else "examples"
            output.write(
                f"\nWords for {verdict.subscription}: {output.cell(', '.join(evidence.words) or 'none')}"
            )
            output.write(f"Its nearest {nearest}:")
            for example in evidence.examples:
                output.write(f"  {output.cell(example)}")


@app.command()
@asynchronous
async def teach(
    name: Annotated[str, typer.Argument(help="The subscription.")],
    text: Annotated[str | None, typer.Argument(help="A message that belongs to it.")] = None,
    id: Id = None,
    producer: Producer = None,
    counter: Annotated[bool, typer.Option("--not", help="It does not belong.")] = False,
) -> None:
    """Give a subscription an example, or with --not a counter-example."""
    _require_one(text, id)
    async with connect() as bus:
        await bus.teach(name, id, belongs=not counter, producer=producer, text=text)
    what = "a counter-example" if counter else "an example"
    output.say(f"Taught {name} {what}.", {"subscription": name, "belongs": not counter})


@app.command()
@asynchronous
async def taught(name: Annotated[str, typer.Argument(help="The subscription.")]) -> None:
    """List what a subscription was taught, oldest first."""
    async with connect() as bus:
        teachings = await bus.taught(name)
    columns = {
        "belongs": "belongs",
        "from artifact": "from_artifact",
        "by a model": "by_model",
        "text": "text",
    }
    output.show(
        teachings, columns, empty=f"{name} was taught nothing; see `sembus teach` and `sembus review`."
    )


@app.command()
@asynchronous
async def unteach(
    name: Annotated[str, typer.Argument(help="The subscription.")],
    text: Annotated[str | None, typer.Argument(help="A text that it was taught.")] = None,
    id: Id = None,
    producer: Producer = None,
) -> None:
    """Take back an example or a counter-example that was taught."""
    _require_one(text, id)
    async with connect() as bus:
        await bus.unteach(name, text or id or "", producer=None if id is None else producer or bus.agent)
    output.say(f"{name} no longer goes by that.", {"subscription": name})


@app.command()
@asynchronous
async def expel(
    group: Annotated[str, typer.Argument(help="The group.")],
    member: Annotated[str, typer.Argument(metavar="AGENT", help="The agent to take out.")],
) -> None:
    """Take an agent out of a group. Its members keep their deliveries, and are paused."""
    async with connect() as bus:
        names = await bus.expel(group, member)
    left = f" Now outside it, and paused: {', '.join(names)}." if names else ""
    output.say(
        f"Expelled {member} from {group}.{left}", {"group": group, "agent": member, "subscriptions": names}
    )


@app.command()
@asynchronous
async def admit(
    group: Annotated[str, typer.Argument(help="The group.")],
    member: Annotated[str, typer.Argument(metavar="AGENT", help="The agent to let in.")],
) -> None:
    """Let another agent's subscriptions join a group."""
    async with connect() as bus:
        await bus.admit(group, member)
    output.say(f"Admitted {member} to {group}.", {"group": group, "agent": member})


@app.command()
@asynchronous
async def backtest(
    name: Annotated[
        str | None, typer.Argument(help="A subscription to start from. The options replace its own.")
    ] = None,
    type: conditions.Types = None,
    from_agents: conditions.FromAgents = None,
    tags: conditions.Tags = None,
    where: conditions.Where = None,
    match: conditions.Match = None,
    exclude: conditions.Exclude = None,
    threshold: conditions.Threshold = None,
    field: conditions.Field = None,
    examples: conditions.Examples = None,
    counter_examples: conditions.CounterExamples = None,
    examples_field: conditions.ExamplesField = None,
    group: conditions.Group = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Only from this ISO 8601 time.")] = None,
    limit: Annotated[int, typer.Option(min=0, help="How many matches and near misses to show.")] = 10,
) -> None:
    """Show what a draft of a subscription would have matched. Nothing is delivered."""
    given = conditions.conditions(
        from_agents=from_agents,
        tags=tags,
        where=where,
        match=match,
        exclude=exclude,
        threshold=threshold,
        field=field,
        examples=examples,
        counter_examples=counter_examples,
        examples_field=examples_field,
        group=group,
    ) | {"type": type or None}
    async with connect() as bus:
        draft = (await bus.subscription(name)).spec.model_dump() if name else {}
        draft |= {key: value for key, value in given.items() if value is not None}
        result = await bus.backtest(**draft, since=since, limit=limit)
    if output.wants_json():
        output.say("", result)
        return
    columns: output.Columns[BacktestRow] = {
        "score": "verdict.score",
        "id": "artifact.id",
        "text": lambda row: row.verdict.passage.text if row.verdict.passage else row.artifact.payload,
    }
    for title, rows in (("Best matches", result.matches), ("Nearest misses", result.near_misses)):
        if rows:
            output.write(f"{title}:")
            output.show(rows, columns)
            output.write("")
    for position, count in enumerate(result.histogram):
        if count:
            bar = "#" * max(1, count * _BAR_WIDTH // max(result.histogram))
            output.write(f"{position / len(result.histogram):.2f}  {count:>7,}  {bar}")
    output.write(f"{result.matched:,} of {output.count(result.examined, 'artifact')} would have matched.")


def _require_one(text: str | None, id: str | None) -> None:
    if (text is None) == (id is None):
        raise InvalidInput("give either a text or the --id of a stored artifact")

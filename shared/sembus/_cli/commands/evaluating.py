"""sembus eval"""

from typing import Annotated

import typer

from sembus._cli import options, output
from sembus._cli.running import asynchronous, connect
from sembus_core.errors import InvalidInput

app = typer.Typer()

_BELOW_THE_MINIMUM = 1


@app.command("eval")
@asynchronous
async def evaluate(
    file: Annotated[str, typer.Argument(metavar="FILE", help="CSV, TSV, JSON or JSON Lines; - is stdin.")],
    group: Annotated[str, typer.Option(help="The group that routes the rows.")],
    routes: Annotated[
        str | None, typer.Option(metavar="FILE", help="Try this file for `apply`, without applying it.")
    ] = None,
    prune: Annotated[bool, typer.Option("--prune", help="Try the routes as `apply --prune`.")] = False,
    min_accuracy: Annotated[
        float | None, typer.Option(min=0, max=1, help="Below this accuracy, exit with status 1.")
    ] = None,
    label: Annotated[str, typer.Option(metavar="COLUMN", help="Who should get each row.")] = "label",
    none: Annotated[
        str | None, typer.Option(metavar="LABEL", help="The label of rows that belong to nobody.")
    ] = None,
    text: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A column that carries meaning. Default: all.")
    ] = None,
    thread: Annotated[str, typer.Option(metavar="COLUMN", help="Each row's conversation.")] = "thread",
    reply: Annotated[str, typer.Option(metavar="COLUMN", help="The answer that each row got.")] = "reply",
    type: Annotated[str | None, typer.Option(help="The rows' type. Default: the group's.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="A tag for every row.")] = None,
    producer: Annotated[str | None, typer.Option(metavar="AGENT", help="Who would publish them.")] = None,
    limit: Annotated[int, typer.Option(min=0, help="How many confusions to show.")] = 10,
    format: options.Format = None,
    encoding: options.Encoding = "utf-8",
    decimal: Annotated[str | None, typer.Option(help="A table's decimal mark: a point or a comma.")] = None,
) -> None:
    """Route labelled rows as the live group would, deliver nothing, and report how many went right.

    Rows with the same `thread` are a conversation. Rows that are also examples are named and left out.
    """
    from sembus._cli import evaluating
    from sembus._files.declarations import read_declarations
    from sembus._files.decoding import name_of
    from sembus._files.trial_rows import Columns, read_trial_rows

    if prune and routes is None:
        raise InvalidInput("--prune needs the routes that stay; add --routes FILE")
    if file == routes == "-":
        raise InvalidInput("standard input can hold the rows or the routes, not both; name a file")
    declared = read_declarations(routes) if routes else None
    rows = read_trial_rows(
        file,
        Columns(label, thread, reply),
        text or (),
        format=format,
        encoding=encoding,
        decimal=decimal,
        report=output.warn,
    )
    text_fields = list(dict.fromkeys(text)) if text else None
    envelope = {"type": type, "tags": tag or [], "producer": producer, "text_fields": text_fields}
    trial = evaluating.Trial(name_of(file), rows, group, envelope, none)
    async with connect() as bus:
        changes = await evaluating.routes_of(bus, declared, group, prune)
        evaluation = await evaluating.run(bus, trial, changes, limit)
    evaluating.show(evaluation, group)
    accuracy = evaluation.figures.accuracy
    if min_accuracy is not None and accuracy < min_accuracy:
        output.error(f"the accuracy of {accuracy:.4f} is below --min-accuracy {min_accuracy:g}")
        raise typer.Exit(_BELOW_THE_MINIMUM)

"""sembus publish, sembus settle"""

from typing import Annotated

import typer

from sembus._cli import options, output
from sembus._cli.running import asynchronous, connect
from sembus_core.errors import InvalidInput

app = typer.Typer()


@app.command()
def publish(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="CSV, TSV, JSON, JSON Lines or text; - is stdin.")
    ],
    type: Annotated[str, typer.Option(help="The artifacts' type, such as Ticket.")],
    id: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Each row's id. A second run skips unchanged rows.")
    ] = None,
    text: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A column that carries meaning. Default: all.")
    ] = None,
    created_at: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Each row's time, in ISO 8601, to import history.")
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="Of those times, where they name none.")
    ] = None,
    tag: Annotated[list[str] | None, typer.Option(help="A label for every artifact.")] = None,
    confidence: Annotated[float, typer.Option(help="From 0 to 1.")] = 0.5,
    correlation_id: Annotated[
        str | None, typer.Option(help="A label that handlers' outputs inherit.")
    ] = None,
    visible_to: Annotated[
        list[str] | None, typer.Option(metavar="AGENT", help="Who else may see them. Default: everyone.")
    ] = None,
    delay: Annotated[
        float | None, options.duration("--delay", "Store them now, and route them this much later.")
    ] = None,
    deliver_at: Annotated[
        str | None, typer.Option(metavar="TIME", help="Or at this ISO 8601 time, with its zone.")
    ] = None,
    caused_by: Annotated[
        list[str] | None, typer.Option(metavar="[PRODUCER/]ID", help="An artifact that led to them.")
    ] = None,
    if_revision: Annotated[
        int | None,
        typer.Option(metavar="N", help="Only if a row's --id is at this revision; 0 if it is new."),
    ] = None,
    format: options.Format = None,
    encoding: options.Encoding = "utf-8",
    decimal: Annotated[str | None, typer.Option(help="A table's decimal mark: a point or a comma.")] = None,
) -> None:
    """Publish each row of a file as an artifact.

    A bad row is reported by line and the others are published; the exit status is then 1.
    """
    from sembus import Artifact
    from sembus._cli.uploading import Upload, zone_named
    from sembus._files import read_rows

    if delay is not None and deliver_at is not None:
        raise InvalidInput("both --delay and --deliver-at say when to deliver; give one of them")
    zone = zone_named(timezone) if timezone else None
    if if_revision is not None and id is None:
        raise InvalidInput("--if-revision needs each row's id; add --id COLUMN")
    template = Artifact.checked(
        type=type,
        payload={},
        tags=tag or [],
        confidence=confidence,
        correlation_id=correlation_id,
        visible_to=visible_to or None,
        delay=delay,
        if_revision=if_revision,
        deliver_at=deliver_at,
        text_fields=list(dict.fromkeys(text)) if text else None,
    )
    rows = read_rows(
        file,
        format=format,
        encoding=encoding,
        columns=[column for column in (id, created_at) if column is not None],
        optional=text or (),
        decimal=decimal,
        report=output.warn,
    )
    upload = Upload(rows, template, id, created_at, zone)
    asynchronous(upload.run)(caused_by or [])
    summary = f"Published {output.count(upload.published, f'{type} artifact')}"
    output.say(
        f"{summary}; {output.count(upload.bad, 'bad row')} left out." if upload.bad else f"{summary}.",
        {"type": type, "published": upload.published, "bad": upload.bad},
    )
    if upload.bad:
        raise typer.Exit(1)


@app.command()
@asynchronous
async def settle(
    timeout: Annotated[float, options.duration("--timeout", "When to give up.")] = 30,
) -> None:
    """Wait until all that was published is routed and indexed."""
    async with connect() as bus:
        await bus.settle(timeout)
    output.say("Settled.", {"settled": True})

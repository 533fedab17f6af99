"""sembus search, context, ingest, note, notes, forget, reindex, index-status"""

from typing import Annotated, Any

import typer

from sembus._cli import options, output
from sembus._cli.running import asynchronous, connect
from sembus_core.errors import NotFound

app = typer.Typer()

_POLL_SECONDS = 0.3

Query = Annotated[list[str], typer.Argument(metavar="QUERY", help="Plain text, never query syntax.")]
Mode = Annotated[str, typer.Option(help="hybrid, semantic (by meaning) or lexical (by word).")]
TopK = Annotated[int, typer.Option("--top-k", "-k", help="How many hits, at most 100.")]
Types = Annotated[list[str] | None, typer.Option("--type", help="Only this type. Can be repeated.")]
Field = Annotated[str | None, typer.Option(metavar="PATH", help="Match only the text of this field.")]
Profile = Annotated[
    str | None,
    typer.Option(help="""recent, quality, balanced, similarity, or weights: `'{"w_s": 1, "w_c": 2}'`."""),
]
Floor = Annotated[float, typer.Option(help="The least similarity of a match by meaning, from 0 to 1.")]
Producer = Annotated[str | None, typer.Option(metavar="AGENT", help="Whose it is. Default: the caller's.")]


@app.command()
@asynchronous
async def search(
    query: Query,
    mode: Mode = "hybrid",
    top_k: TopK = 5,
    type: Types = None,
    where: options.Where = None,
    field: Field = None,
    profile: Profile = None,
    min_similarity: Floor = 0.3,
    now: Annotated[
        str | None, typer.Option(metavar="TIME", help="When a profile counts age from, in ISO 8601.")
    ] = None,
) -> None:
    """Find artifacts by meaning and by word, and show the best passage of each."""
    from sembus._cli.hits import show_result

    conditions, weights = options.parse_where(where), _profile(profile)
    async with connect() as bus:
        result = await bus.search(
            " ".join(query),
            mode,
            top_k,
            type=type or None,
            where=conditions,
            field=field,
            profile=weights,
            min_similarity=min_similarity,
            now=now,
        )
    show_result(result)


@app.command()
@asynchronous
async def context(
    query: Query,
    threshold: Floor = 0.4,
    limit: Annotated[int, typer.Option(help="How many artifacts.")] = 10,
    type: Types = None,
    where: options.Where = None,
    field: Field = None,
) -> None:
    """List the artifacts that are most like a text, as a handler would get them."""
    from sembus_core.text import text_of

    conditions = options.parse_where(where)
    async with connect() as bus:
        artifacts = await bus.context(
            " ".join(query), threshold, limit, field=field, type=type or None, where=conditions
        )
        if not artifacts and not await bus.semantic_available():
            output.warn("no embedder is ready, so nothing is matched by meaning; `sembus search` uses words")
    output.show(
        artifacts,
        {
            "type": "type",
            "producer": "producer",
            "id": "id",
            "text": lambda artifact: text_of(artifact.payload, artifact.text_fields).joined,
        },
        empty="Nothing is that similar.",
    )


@app.command()
@asynchronous
async def ingest(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...", help="Text and Markdown files, folders of them, or rows with an id and a text."
        ),
    ],
    tag: Annotated[list[str] | None, typer.Option(help="A label for every document.")] = None,
    visible_to: Annotated[
        list[str] | None, typer.Option(metavar="AGENT", help="Who else may see them. Default: everyone.")
    ] = None,
    format: options.Format = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Make documents searchable, all of them or none. A second run skips those that are unchanged."""
    from sembus._files import read_documents

    envelope = {name: values for name, values in (("tags", tag), ("visible_to", visible_to)) if values}
    documents = read_documents(paths, format=format, encoding=encoding, report=output.warn)
    async with connect() as bus:
        with output.progress("Indexing", len(documents)) as advance:
            report = await bus.ingest([document | envelope for document in documents], progress=advance)
    if output.wants_json():
        output.show(report.documents, {})
    unchanged = sum(document.unchanged for document in report.documents)
    output.say(
        f"Ingested {output.count(len(documents) - unchanged, 'document')}"
        + (f"; {unchanged:,} unchanged." if unchanged else ".")
    )
    by_cause: dict[str | None, list[str]] = {}
    for document in report.failed:
        by_cause.setdefault(document.error, []).append(document.id)
    for cause, ids in by_cause.items():
        others = f" and {len(ids) - 1:,} more" if len(ids) > 1 else ""
        output.warn(f"no vectors for {ids[0]}{others}: {cause}")


@app.command()
@asynchronous
async def note(
    text: Annotated[list[str], typer.Argument(metavar="TEXT")],
    confidence: Annotated[float, typer.Option(help="From 0 to 1. It affects the note's rank.")] = 0.5,
    breadcrumbs: Annotated[
        str | None, typer.Option(metavar="JSON", help="""An object, such as `'{"files": ["auth.py"]}'`.""")
    ] = None,
    private: Annotated[bool, typer.Option("--private", help="Hide it from other agents.")] = False,
) -> None:
    """Write a note, which `sembus notes` finds again."""
    trail = None if breadcrumbs is None else options.parse_json(breadcrumbs, "--breadcrumbs")
    async with connect() as bus:
        receipt = await bus.notes.write(" ".join(text), confidence, trail, private)
    output.say(f"Noted as {receipt.id}.", receipt)


@app.command()
@asynchronous
async def notes(
    query: Query,
    of: Annotated[str | None, typer.Option(metavar="AGENT", help="Whose. Default: the caller's.")] = None,
    mode: Mode = "hybrid",
    top_k: TopK = 5,
    where: options.Where = None,
    profile: Profile = "balanced",
    min_similarity: Floor = 0.3,
) -> None:
    """Search one agent's notes."""
    from sembus._cli.hits import show_result

    conditions, weights = options.parse_where(where), _profile(profile)
    async with connect() as bus:
        result = await bus.notes.peek(
            of or bus.agent,
            " ".join(query),
            where=conditions,
            profile=weights,
            mode=mode,
            top_k=top_k,
            min_similarity=min_similarity,
        )
    show_result(result)


@app.command()
@asynchronous
async def forget(
    ids: Annotated[list[str], typer.Argument(metavar="ID...")], producer: Producer = None
) -> None:
    """Take artifacts out of all results now, and erase their text within a minute."""
    async with connect() as bus:
        owner = producer or bus.agent
        # Services cannot say whether another agent's restricted artifact exists.
        unknown = await bus._unknown(ids) if owner == bus.agent else []
        for id in ids:
            await bus.forget(id, producer=owner)
            if id not in unknown:
                output.say(f"Forgot {id}.", {"producer": owner, "id": id})
    if unknown:
        names = ", ".join(repr(id[:80]) for id in unknown[:5])
        raise NotFound(f"{owner} has no artifact {names}; `sembus search` shows each one's producer and id")


@app.command()
@asynchronous
async def reindex(
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Default: every artifact.")] = None,
    producer: Producer = None,
    wait: Annotated[bool, typer.Option(help="Stay until no vector is pending.")] = True,
) -> None:
    """Compute vectors again, after a failure or a change of engine. Search goes on meanwhile."""
    import asyncio

    async with connect() as bus:
        status = await bus.reindex(id, producer=producer)
        with output.progress("Embedding", status.pending) as advance:
            while wait and status.pending and not status.outage:
                await asyncio.sleep(_POLL_SECONDS)
                before, status = status, await bus.index_status()
                advance(before.pending - status.pending)
    _show_status(status)
    if wait and (status.outage or status.failed):
        raise typer.Exit(1)


@app.command("index-status")
@asynchronous
async def index_status() -> None:
    """Count what is indexed, and list what has no vectors."""
    async with connect() as bus:
        _show_status(await bus.index_status())


def _show_status(status: Any) -> None:
    names = "artifacts chunks vectors pending failed model dimension engines compressed fields"
    output.show_fields(status, {name: name for name in names.split()})
    if status.outage:
        output.warn(f"no vectors are being computed: {status.outage}")
    elif status.failures and not output.wants_json():
        output.write("")
        output.show(status.failures, {"producer": "producer", "id": "id", "why it has no vectors": "error"})


def _profile(text: str | None) -> Any:
    return options.parse_json(text, "--profile") if text and text.lstrip().startswith("{") else text

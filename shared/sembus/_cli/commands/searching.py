"""sembus search, context, ingest, note, notes, forget, reindex, index-status"""

from typing import Annotated, Any

import typer

from sembus._cli import options, output
from sembus._cli.running import asynchronous, connect
from sembus_core.errors import InvalidInput, NotFound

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
Floor = Annotated[
    float | None, typer.Option(help="The least similarity of a match by meaning. Default: the model's.")
]
Passages = Annotated[int, typer.Option(help="How many passages of each hit, at most 10.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Forget without asking.")]
Producer = Annotated[str | None, typer.Option(metavar="AGENT", help="Whose it is. Default: the caller's.")]


@app.command()
@asynchronous
async def search(
    query: Query,
    mode: Mode = "hybrid",
    top_k: TopK = 5,
    passages: Passages = 1,
    type: Types = None,
    where: options.Where = None,
    field: Field = None,
    profile: Profile = None,
    min_similarity: Floor = None,
    now: Annotated[
        str | None, typer.Option(metavar="TIME", help="When a profile counts age from, in ISO 8601.")
    ] = None,
) -> None:
    """Find artifacts by meaning and by word, and show the best passage of each."""
    from sembus._cli.hits import show_result

    conditions = options.parse_where(where)
    weights = _profile(profile)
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
            passages=passages,
            now=now,
        )
    show_result(result)


@app.command()
@asynchronous
async def context(
    query: Query,
    threshold: Floor = None,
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
            metavar="PATH...",
            help="PDF, DOCX, HTML, Markdown and text files, folders of them, or rows with an id and a text.",
        ),
    ],
    tag: Annotated[list[str] | None, typer.Option(help="A label for every document.")] = None,
    visible_to: Annotated[
        list[str] | None, typer.Option(metavar="AGENT", help="Who else may see them. Default: everyone.")
    ] = None,
    format: options.Format = None,
    encoding: options.Encoding = "utf-8",
    source: Annotated[
        str | None, typer.Option(metavar="NAME", help="Ids become NAME and the path inside the folder.")
    ] = None,
    sync: Annotated[
        bool, typer.Option("--sync", help="Also forget the source's documents whose files are gone or empty.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace documents with these paths, from whatever folder.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Make documents searchable, in one batch. A second run skips those that are unchanged."""
    from sembus._cli import ingesting
    from sembus._files import read_documents

    ingesting.check_source(paths, source, sync)
    envelope = {name: values for name, values in (("tags", tag), ("visible_to", visible_to)) if values}
    found = read_documents(
        paths,
        source=source,
        format=format,
        encoding=encoding,
        report=output.warn,
        progress=lambda total: output.progress("Reading", total),
    )
    if sync and not found.by_id:
        raise InvalidInput("--sync found no document, and would forget them all; check the path")
    async with connect() as bus:
        if not replace:
            await ingesting.keep_apart(bus, found, envelope)
        documents = ingesting.fitting(bus, found, envelope)
        with output.progress("Indexing", len(documents)) as advance:
            report = await bus.ingest(documents, progress=advance)
        ingesting.show_report(report)
        stale = await ingesting.stale_ids(bus, found, source) if sync and source else []
    if stale:
        if not yes:  # between connections, since nothing answers the server's pings while this waits
            ingesting.agree_to_forget(stale)
        async with connect() as bus:
            for id in stale:
                await bus.forget(id)
                output.say(f"Forgot {id}.", {"id": id, "forgotten": True})
    if found.skipped & found.named or (found.skipped and not documents):
        raise typer.Exit(1)


@app.command()
@asynchronous
async def note(
    text: Annotated[list[str], typer.Argument(metavar="TEXT", help="What to write down.")],
    confidence: Annotated[
        float | None, typer.Option(help="From 0 to 1; 0.5 for a new note. It affects the note's rank.")
    ] = None,
    breadcrumbs: Annotated[
        str | None, typer.Option(metavar="JSON", help="""An object, such as `'{"files": ["auth.py"]}'`.""")
    ] = None,
    private: Annotated[bool, typer.Option("--private", help="Hide it from other agents.")] = False,
    id: Annotated[str | None, typer.Option("--id", help="Create or replace the note with this id.")] = None,
    supersedes: Annotated[
        str | None, typer.Option(metavar="ID", help="What this corrects. That then ranks below it.")
    ] = None,
    producer: Annotated[
        str | None, typer.Option(metavar="AGENT", help="Whose that is. Default: the caller's.")
    ] = None,
) -> None:
    """Write a note, which `sembus notes` finds again."""
    if producer and not supersedes:
        raise InvalidInput("--producer says whose artifact --supersedes names; give both")
    trail = None if breadcrumbs is None else options.parse_json(breadcrumbs, "--breadcrumbs")
    async with connect() as bus:
        wrong = await bus.get(supersedes, producer=producer) if supersedes else None
        content = " ".join(text)
        if id is None:
            certainty = 0.5 if confidence is None else confidence
            receipt = await bus.notes.write(content, certainty, trail, private, supersedes=wrong)
        else:
            receipt = await bus.notes.update(
                id, content, confidence, trail, private or None, supersedes=wrong
            )
    output.say(f"Noted as {receipt.id}.", receipt)


@app.command()
@asynchronous
async def notes(
    query: Query,
    of: Annotated[str | None, typer.Option(metavar="AGENT", help="Whose. Default: the caller's.")] = None,
    mode: Mode = "hybrid",
    top_k: TopK = 5,
    passages: Passages = 1,
    where: options.Where = None,
    profile: Profile = "balanced",
    min_similarity: Floor = None,
) -> None:
    """Search one agent's notes."""
    from sembus._cli.hits import show_result

    conditions = options.parse_where(where)
    weights = _profile(profile)
    async with connect() as bus:
        result = await bus.notes.peek(
            of or bus.agent,
            " ".join(query),
            where=conditions,
            profile=weights,
            mode=mode,
            top_k=top_k,
            min_similarity=min_similarity,
            passages=passages,
        )
    show_result(result)


@app.command()
@asynchronous
async def forget(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID...]", help="The artifacts' ids.")] = None,
    producer: Producer = None,
    type: Annotated[
        list[str] | None, typer.Option("--type", help="All of this type. Can be repeated.")
    ] = None,
    where: options.Where = None,
    thread: Annotated[
        str | None, typer.Option(metavar="NAME", help="All of this conversation, and what it led to.")
    ] = None,
    caused: Annotated[
        bool, typer.Option("--caused", help="Also their answers, and all they led to.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Take artifacts out of all results now, and erase their text within a minute."""
    from sembus._cli.commands.retention import forget_caused, forget_matching

    if [bool(ids), bool(type or where), thread is not None].count(True) != 1:
        raise InvalidInput("say what to forget either by ids, by --type and --where, or by --thread")
    if type or where:
        await forget_matching(type, where, producer, yes, caused)
        return
    if caused or not ids:
        await forget_caused(ids or [], thread, producer)
        return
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
                before = status
                status = await bus.index_status()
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

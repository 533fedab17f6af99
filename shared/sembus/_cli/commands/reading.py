"""Commands that read artifacts back."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from sembus._cli import options, output
from sembus._cli.running import asynchronous, connect

if TYPE_CHECKING:
    from sembus_core.protocol.artifacts import StoredArtifact

app = typer.Typer()

Types = Annotated[list[str] | None, typer.Option("--type", help="Only this type. Can be repeated.")]

_TABLE_ROWS = 500  # a longer list comes in several tables, so that it takes no more memory


@app.command()
@asynchronous
async def get(
    id: Annotated[str, typer.Argument(metavar="ID", help="The artifact's id.")],
    producer: Annotated[str | None, typer.Option(help="Who published it. Default: you.")] = None,
    revision: Annotated[int | None, typer.Option(min=1, help="Default: the current one.")] = None,
    revisions: Annotated[
        bool, typer.Option("--revisions", help="List its latest revisions instead.")
    ] = False,
) -> None:
    """Show one artifact, whole."""
    from sembus_core.limits import MAX_PAGE
    from sembus_core.protocol.reading import REVISIONS, RevisionsRequest

    async with connect() as bus:
        if revisions:
            request = RevisionsRequest.checked(id=id, producer=producer, limit=MAX_PAGE)
            found = (await bus._session.call(REVISIONS, request)).revisions
            output.show(found, {"revision": "revision", "type": "type", "stored": "stored_at"})
            return
        artifact = await bus.get(id, producer=producer, revision=revision)
    envelope = artifact.model_dump(exclude={"payload"}, exclude_defaults=True)
    if output.wants_json():
        output.write(output.to_json(artifact))
        return
    output.show_fields(envelope, {name: name for name in envelope})
    for line in ("", *json.dumps(artifact.payload, indent=2, ensure_ascii=False).split("\n")):
        output.write(output.inert(line))


@app.command("list")
@asynchronous
async def list_artifacts(
    type: Types = None,
    where: options.Where = None,
    newest_first: Annotated[bool, typer.Option("--newest-first", help="Begin with the last change.")] = False,
    limit: Annotated[int | None, typer.Option(min=1, help="Stop after so many. Default: all.")] = None,
) -> None:
    """List the current artifacts that you may see."""
    columns: output.Columns[StoredArtifact] = {
        **{name: name for name in ("id", "producer", "type")},
        "created": "created_at",
        "text": _summary,
    }
    conditions = options.parse_where(where)
    async with connect() as bus:
        rows = []
        seen = 0
        async for artifact in bus.list(type or None, conditions, newest_first=newest_first):
            rows.append(artifact)
            seen += 1
            if seen == limit:
                break
            if len(rows) == _TABLE_ROWS:
                output.show(rows, columns)
                rows = []
    if rows or not seen:
        output.show(rows, columns, "No artifact passes." if type or where else "The bus holds no artifact.")


@app.command()
@asynchronous
async def count(type: Types = None, where: options.Where = None) -> None:
    """Say how many artifacts `sembus list` would give."""
    conditions = options.parse_where(where)
    async with connect() as bus:
        number = await bus.count(type or None, conditions)
    output.say(str(number), {"count": number})


def _summary(artifact: "StoredArtifact") -> object:
    from sembus_core.text import text_of

    return text_of(artifact.payload, artifact.text_fields).joined or artifact.payload

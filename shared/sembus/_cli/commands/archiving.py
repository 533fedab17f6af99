"""sembus export, sembus import, sembus backup, sembus restore"""

import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, TYPE_CHECKING, Annotated

import typer

from sembus._cli import output
from sembus._cli.running import asynchronous, connect
from sembus_core.errors import Forbidden, InvalidInput

if TYPE_CHECKING:
    from sembus._backup.folder import Manifest

app = typer.Typer()


@app.command()
@asynchronous
async def export(file: Annotated[str, typer.Argument(help="Where to write; - is stdout.")] = "-") -> None:
    """Write the whole bus as JSON Lines: artifacts, subscriptions, examples, votes and the cortex."""
    from sembus._archive.exporting import export_lines

    counts: Counter[str] = Counter()
    async with connect() as bus:
        with _needing_the_streams(), _written(file) as out, output.progress("Exporting") as advance:
            async for line in export_lines(bus._session.connection):
                out.write(line.encode())
                counts[line.kind or ""] += 1
                advance(1)
    output.remark(f"Exported {_summary(counts)}.")


@app.command("import")
@asynchronous
async def import_(
    file: Annotated[str, typer.Argument(help="A file of `sembus export`; - is stdin.")],
) -> None:
    """Fill an empty bus from an export. The whole file is checked first, and nothing is delivered again."""
    from sembus._archive.importing import import_lines

    with _rereadable(file) as path:

        def read() -> Iterator[str]:
            try:
                with path.open(encoding="utf-8-sig") as lines:
                    yield from lines
            except UnicodeError:
                raise InvalidInput(f"{file} is not UTF-8; write it with `sembus export FILE`") from None

        async with connect() as bus:
            with _needing_the_streams(), output.progress("Importing") as advance:
                counts = await import_lines(bus, read, advance)
    output.say(f"Imported {_summary(counts)}.", dict(counts))


@app.command()
@asynchronous
async def backup(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
) -> None:
    """Copy a running bus, with its waiting deliveries, queues and history."""
    from sembus._backup.taking import back_up

    async with connect() as bus:
        with _needing_the_streams(), output.progress("Copying") as advance:
            manifest = await back_up(bus._session.connection, folder, advance)
    _say_copied(f"Wrote {folder}:", manifest)


@app.command()
@asynchronous
async def restore(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `sembus backup` wrote.")],
) -> None:
    """Fill an empty bus from a backup, which is checked first. Some deliveries may come again."""
    from sembus._backup.restoring import restore_bus, services_back

    async with connect() as bus:
        with _needing_the_streams(), output.progress("Restoring") as advance:
            manifest, stopped = await restore_bus(bus._session.connection, folder, advance)
        late = await services_back(bus._session.connection, stopped)
        if late:
            output.remark(f"Still starting: {', '.join(late)}. See `sembus status`.")
    _say_copied("Restored", manifest)


def _say_copied(outcome: str, manifest: "Manifest") -> None:
    records = manifest.snapshots[-1].state["messages"]
    streams = len(manifest.snapshots)
    output.say(
        f"{outcome} the bus as of {manifest.taken_at:%Y-%m-%d %H:%M:%S} UTC, "
        f"in {output.count(streams, 'stream')}, with {output.count(records, 'record')} in the log.",
        {"taken_at": manifest.taken_at, "streams": streams, "records": records},
    )


def _summary(counts: Counter[str]) -> str:
    others = counts.total() - counts["artifact"] - counts[""]
    return f"{output.count(counts['artifact'], 'artifact')} and {output.count(others, 'other record')}"


@contextmanager
def _needing_the_streams() -> Iterator[None]:
    try:
        yield
    except Forbidden:
        raise Forbidden("this works on the raw log; run it with the settings in auth/services.env") from None


@contextmanager
def _written(file: str) -> Iterator[IO[bytes]]:
    """An earlier export is replaced only by a whole one."""
    if file == "-":
        yield sys.stdout.buffer
        return
    draft = Path(f"{file}.part")
    try:
        draft.touch(mode=0o600)
        with draft.open("wb") as out:
            yield out
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _rereadable(file: str) -> Iterator[Path]:
    if file != "-":
        yield Path(file)
        return
    with NamedTemporaryFile(prefix="sembus-") as copy:
        shutil.copyfileobj(sys.stdin.buffer, copy)
        copy.flush()
        yield Path(copy.name)

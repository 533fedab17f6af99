"""sembus export, sembus import"""

import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Annotated

import typer

from sembus._cli import output
from sembus._cli.running import asynchronous, connect
from sembus_core.errors import Forbidden, InvalidInput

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


def _summary(counts: Counter[str]) -> str:
    others = counts["subscription"] + counts["cortex"] + counts["consensus"]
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

"""All that commands print: tables for people, or JSON Lines under --json.

Results go to standard output and remarks to standard error. Nothing that passes through here can act
on the terminal: control characters are shown as escapes, and markup is never read.
"""

import dataclasses
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import date, datetime
from enum import Enum
from fractions import Fraction
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

if TYPE_CHECKING:
    from rich.console import Console, RenderableType
    from rich.table import Table

    from sembus_core.protocol.artifacts import Artifact

JSON_LINES: ContextVar[bool] = ContextVar("json_lines", default=False)

_T = TypeVar("_T")
# For each heading, the name of an attribute or key (dots go deeper), or a function of the record.
Columns: TypeAlias = Mapping[str, str | Callable[[_T], object]]

# Controls, line separators, the overrides that reorder text, and surrogates.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_CELL_LENGTH = 300
_PIPE_WIDTH = 10_000  # so that a row stays one line for grep


class PipeClosed(Exception):
    """The reader of standard output has gone, as `head` does. Not a failure to report."""


def wants_json() -> bool:
    return JSON_LINES.get()


def inert(text: str) -> str:
    """The text on one line, with what could act on a terminal written as escapes."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text)


def cell(value: object) -> str:
    """A value as a table shows it. Long text ends in an ellipsis; --json has all of it."""
    match value:
        case None:
            return ""
        case Enum():
            return cell(value.value)
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:.3f}"
        case datetime():
            return f"{value:%Y-%m-%d %H:%M:%S}"
        case list() | tuple():
            text = ", ".join(map(cell, value))
        case dict():
            text = to_json(value)
        case _:
            text = " ".join(str(value).split())
    return inert(text if len(text) <= _CELL_LENGTH else text[: _CELL_LENGTH - 1] + "…")


def to_json(record: object) -> str:
    """One line of JSON from dicts, pydantic models, dataclasses and arrays, nested in any way."""
    utf8 = (sys.stdout.encoding or "").lower().replace("-", "") == "utf8"
    if hasattr(record, "model_dump_json"):
        text = record.model_dump_json(ensure_ascii=not utf8)
    else:
        text = json.dumps(record, ensure_ascii=not utf8, default=_plain)
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _plain(value: Any) -> object:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "tolist"):
        return value.tolist()
    if dataclasses.is_dataclass(value):
        names = (field.name for field in dataclasses.fields(value))
        return {name: getattr(value, name) for name in names if not name.startswith("_")}
    match value:
        case date():
            return value.isoformat()
        case Enum():
            return value.value
        case Fraction():
            return float(value)
        case Mapping():
            return dict(value)
    return str(value)


def write(text: str) -> None:
    """Print a line as it is. It must be the product's own text, or have passed `inert`."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        raise PipeClosed from None


def say(message: str, record: object = None) -> None:
    """The outcome of a command: the message, or under --json the record if there is one."""
    if not wants_json():
        write(inert(message))
    elif record is not None:
        write(to_json(record))


def show(records: Iterable[_T], columns: Columns[_T], empty: str = "Nothing to show.") -> None:
    """A table with these columns, or under --json each whole record."""
    records = list(records)
    if records and wants_json():
        write("\n".join(map(to_json, records)))
    elif records:
        _render(table(records, columns))
    elif not wants_json():
        remark(empty)


def show_fields(record: _T, fields: Columns[_T]) -> None:
    """One record, a field to a line, or under --json the whole of it."""
    if wants_json():
        write(to_json(record))
        return
    grid = table(fields.items(), {"name": lambda item: item[0], "value": lambda item: _pick(record, item[1])})
    grid.show_header = False
    grid.columns[0].style = "bold"
    grid.columns[1].justify = "left"
    _render(grid)


def table(records: Iterable[_T], columns: Columns[_T]) -> "Table":
    from rich.table import Table
    from rich.text import Text

    rows = [[_pick(record, column) for column in columns.values()] for record in records]
    result = Table(box=None, pad_edge=False, header_style="bold")
    for position, heading in enumerate(columns):
        numeric = all(type(row[position]) in (int, float, type(None)) for row in rows)
        result.add_column(Text(inert(heading)), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        result.add_row(*(Text(cell(value)) for value in row))
    return result


def _pick(record: Any, column: str | Callable[[Any], object]) -> object:
    if callable(column):
        return column(record)
    for name in column.split("."):
        if record is not None:
            record = record.get(name) if isinstance(record, Mapping) else getattr(record, name)
    return record


@dataclasses.dataclass
class Node:
    label: str
    children: list["Node"] = dataclasses.field(default_factory=list)


def show_tree(root: Node) -> None:
    from rich.text import Text
    from rich.tree import Tree

    def grown(node: Node) -> Tree:
        tree = Tree(Text(inert(node.label)))
        tree.children = list(map(grown, node.children))
        return tree

    _render(grown(root))


def gist(artifact: "Artifact") -> str:
    """How its text begins, or else its payload."""
    from sembus_core.text import text_of

    return cell(text_of(artifact.payload, artifact.text_fields).joined or artifact.payload)


def _render(grid: "RenderableType") -> None:
    screen = console()
    with screen.capture() as captured:
        screen.print(grid)
    write("\n".join(line.rstrip() for line in captured.get().splitlines()))


def console(stderr: bool = False) -> "Console":
    """A rich console that reads no markup. Users' text must still pass `inert`."""
    from rich.console import Console

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _PIPE_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def remark(message: str) -> None:
    print(inert(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    remark(f"warning: {message}")


def error(message: str) -> None:
    remark(f"error: {message}")


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Gives a function that advances a bar. The bar shows only on a terminal, and goes when done."""
    if not sys.stderr.isatty():
        yield lambda steps: None
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    parts = (TextColumn(label, markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*parts, console=console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda steps: bar.advance(task, steps)

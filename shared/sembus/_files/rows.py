"""Chooses a reader for a file of rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from sembus._files.decoding import STDIN, name_of, read_lines, unfenced
from sembus._files.json_files import is_json, json_document, json_lines, with_columns
from sembus._files.records import BadRow, Report, Row, at_most, listed, loose, spellings
from sembus._files.tables import convert_cells, parse_table
from sembus_core.errors import InvalidInput

FORMATS = ("csv", "tsv", "json", "jsonl", "text")
ROW_SUFFIXES = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}
_TEXT_SUFFIXES = (".txt", ".log", ".md")
_NAME = r'(?:"[^"]{1,60}"|[\w@#][\w@#./()-]{0,40}(?: [\w#./()-]{1,20}){0,2})'
_HEADER = re.compile(rf"{_NAME}?(?:[,;\t]{_NAME})+\s*")
_JSON_START = re.compile(r'\{\s*(?:"|$)|\[\s*(?:[{"]|$)')


@dataclass(frozen=True)
class Rows:
    """Iterate once. `total` is None where rows are read as they arrive on a pipe."""

    name: str
    total: int | None
    rows: Iterable[Row | BadRow]

    def __iter__(self) -> Iterator[Row | BadRow]:
        return iter(self.rows)


def read_rows(
    source: str | Path,
    *,
    format: str | None = None,
    encoding: str = "utf-8",
    columns: Sequence[str] = (),
    optional: Sequence[str] = (),
    if_present: Sequence[str] = (),
    decimal: str | None = None,
    numbers: bool = True,
    limit: int | None = None,
    report: Report = lambda remark: None,
) -> Rows:
    """The rows of a file, or of standard input for `-`. A fault of the whole file raises InvalidInput.

    The named `columns` are found whatever their case, take the given spelling, and stay text in a table.
    The same holds for `optional` ones, which some of the rows may lack, and for those `if_present`, which
    all may lack.
    A file with far more rows than `limit` raises TooLarge before they are all read.
    """
    if format is not None and format.lower() not in FORMATS:
        raise InvalidInput(f"--format {format} is unknown; choose from {', '.join(FORMATS)}")
    if decimal not in (None, ".", ","):
        raise InvalidInput(f"--decimal {decimal} is unknown; give . or ,")
    optional = [column for column in optional if column not in columns]
    name = name_of(source)
    columns = list(dict.fromkeys([*columns, *optional]))
    named = [*columns, *if_present], [*optional, *if_present]
    stream = read_lines(source, encoding)
    # A file is decoded whole first, so that a wrong encoding stops it before any row is used.
    live = str(source) == STDIN
    opening = _opening(stream) if live else unfenced(list(stream))
    first = next((line for line in opening if line.strip()), "")
    kind = format.lower() if format else _guess(Path(source).suffix.lower(), first, columns)
    if live and kind in ("jsonl", "text"):
        return Rows(name, None, _named(_by_line(kind, chain(opening, stream)), *named))
    lines = [*opening, *stream]

    def remark(text: str) -> None:
        report(f"{name}: {text}")

    try:
        if kind in ("csv", "tsv"):
            table = parse_table(lines, "," if kind == "csv" else "\t", columns, remark, limit)
            present = [each for column in if_present for each in spellings(column, table.header)]
            if numbers:
                convert_cells(table, [*columns, *present], decimal, remark)
            return Rows(name, len(table.rows), _named(table.rows, *named) if present else table.rows)
        found = (
            json_document("".join(lines), limit) if kind == "json" else at_most(_by_line(kind, lines), limit)
        )
        _require_columns(found, columns)
        rows = list(_named(found, *named))
    except InvalidInput as error:
        raise type(error)(f"{name}: {error}") from None
    return Rows(name, len(rows), rows)


def _opening(stream: Iterator[str]) -> list[str]:
    """The lines up to the first that is not blank."""
    lines = []
    for line in stream:
        lines.append(line)
        if line.strip():
            break
    return lines


def _guess(suffix: str, first: str, columns: Sequence[str]) -> str:
    kind = ROW_SUFFIXES.get(suffix)
    first = first.strip()
    whole_object = first.startswith("{") and is_json(first)
    # Programs write JSON Lines under the name .json, and the other way round.
    if kind == "json" and whole_object:
        return "jsonl"
    if kind == "jsonl" and first in ("[", "{"):
        return "json"
    if kind:
        return kind
    if whole_object:
        return "jsonl"
    if _JSON_START.match(first) or (
        first.startswith("[") and suffix not in _TEXT_SUFFIXES and is_json(first)
    ):
        return "json"
    if any(loose(column) != "text" for column in columns):
        return "csv"
    if _HEADER.fullmatch(first) and (columns or suffix not in _TEXT_SUFFIXES):
        return "csv"
    return "text"


def _by_line(kind: str, lines: Iterable[str]) -> Iterator[Row | BadRow]:
    if kind == "jsonl":
        return json_lines(lines)
    return (Row(n, {"text": line.rstrip("\r\n")}) for n, line in enumerate(lines, 1) if line.strip())


def _named(
    rows: Iterable[Row | BadRow], columns: Sequence[str], optional: Sequence[str]
) -> Iterator[Row | BadRow]:
    return (with_columns(row, columns, optional) if isinstance(row, Row) else row for row in rows)


def _require_columns(rows: list[Row | BadRow], columns: Sequence[str]) -> None:
    """A field that no row has is one mistake in the command, not a mistake in every row."""
    readable = [row for row in rows if isinstance(row, Row)]
    for column in columns:
        if readable and all(isinstance(with_columns(row, [column]), BadRow) for row in readable):
            raise InvalidInput(f"no row has one field {column!r}; choose from {listed(readable[0].fields)}")

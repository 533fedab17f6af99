"""CSV and TSV: finds the delimiter and the header, and keeps a bad row from spoiling the next."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from math import isclose
from typing import NamedTuple

from sembus._files import cells
from sembus._files.records import BadRow, Report, Row, at_most, listed, loose, spellings
from sembus_core.errors import InvalidInput

_DELIMITERS = ",;\t|"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_TOTAL = re.compile(r"\s*((grand )?totals?|sum|summe|gesamt|totale|totaal):?\s*", re.IGNORECASE)
_UNIT = re.compile(r"\s*(\[[^\d,\]]{1,8}\]|\([^\d,)]{1,8}\)|[-%$€£°]|°[CF]|[kcm]?[gm]|m?s|EUR|USD)?\s*")
_SAMPLE = 60  # records that decide the delimiter and the header


class _Record(NamedTuple):
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """Not counting the empty cells with which spreadsheets pad a row."""
        width = len(self.cells)
        while width and not self.cells[width - 1].strip():
            width -= 1
        return width

    def names(self, columns: Sequence[str]) -> int:
        """How many of the columns this record names."""
        return sum(bool(spellings(c, (cell for cell in self.cells if len(cell) < 200))) for c in columns)


@dataclass(frozen=True)
class Table:
    """Every cell is still text."""

    delimiter: str
    header: list[str]
    rows: list[Row | BadRow]


def parse_table(
    lines: list[str], usual: str, columns: Sequence[str], report: Report, limit: int | None
) -> Table:
    """`usual` is the delimiter that the file's name suggests, and `columns` are those it must have."""
    csv.field_size_limit(2**31 - 1)
    hint = _EXCEL_HINT.fullmatch(lines[0]) if lines else None
    if hint:
        lines = ["\n", *lines[1:]]
    candidates = hint[1] if hint else usual + _DELIMITERS.replace(usual, "")
    samples = {delimiter: _sample(lines, delimiter) for delimiter in candidates}
    delimiter = max(samples, key=lambda delimiter: _fit(samples[delimiter], columns))
    if not any(line.strip() for line in lines) or not (samples[delimiter] or '"' in "".join(lines)):
        return Table(delimiter, [], [])
    if not samples[delimiter]:
        raise InvalidInput("the header has a quote that is not closed; mend it")
    head = _find_header(samples[delimiter], columns)
    padded = len(head.cells) > 1 and all(cell.startswith(" ") for cell in head.cells[1 : head.width])
    records = at_most(_records(lines, delimiter, padded and head.width > 1), limit and limit + _SAMPLE)
    if records[0].line < head.line:
        report(f"the header is on line {head.line}; what stands above it is skipped")
    head = next((r for r in records if r.line == head.line and isinstance(r, _Record)), head)
    if head.width and all(cells.number(cell) is not None for cell in head.cells[:1]):
        report(f"line {head.line} is read as the header but looks like data; if so, add a header above it")
    header = _name_columns(head, columns, report)
    body = (
        record
        for record in records
        if record.line > head.line
        and (isinstance(record, BadRow) or len(header) < 2 or record.cells != head.cells)
    )
    rows = [r if isinstance(r, BadRow) else _row(r, header, head.width, lines, delimiter) for r in body]
    if rows and _is_total(rows[-1], rows[:-1]):
        report(f"line {rows.pop().line} adds up the rows above it, and is skipped")
    if len(rows) > 1 and _is_units(rows[0]):
        report(f"line {rows.pop(0).line} holds only units, and is skipped")
    return Table(delimiter, _drop_padding(header, head, rows), rows)


def _records(lines: list[str], delimiter: str, padded: bool = False) -> Iterator[_Record | BadRow]:
    start = 0
    while start < len(lines):
        rest = (lines[n] for n in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, strict=True, skipinitialspace=padded)
        offset = start
        try:
            for found in reader:
                if any(cell.strip() for cell in found):
                    yield _Record(start + 1, found)
                start = offset + reader.line_num
        except csv.Error:
            # Quotes are then plain characters, as in: "Help" is all it says. Reading goes on with
            # the next line, which a quote left open would otherwise swallow.
            line = lines[start].rstrip("\r\n")
            found = line.split(delimiter)
            if delimiter == "\t" or all(cell.count('"') % 2 == 0 for cell in found):
                yield _Record(start + 1, found)
            else:
                yield BadRow(start + 1, 'a quote is not closed; close it, and write "" for one inside a cell')
            start += 1


def _sample(lines: list[str], delimiter: str) -> list[_Record]:
    return [record for record in islice(_records(lines, delimiter), _SAMPLE) if isinstance(record, _Record)]


def _fit(sample: list[_Record], columns: Sequence[str]) -> tuple[int, int, int]:
    """A delimiter fits if it shows the named columns, and then if it cuts most records alike."""
    named = max((record.names(columns) for record in sample), default=0)
    widths = Counter(len(record.cells) for record in sample if len(record.cells) > 1)
    width, agreeing = widths.most_common(1)[0] if widths else (1, 0)
    # A table of one column is cut by no delimiter, whatever a few of its texts hold.
    if not sample or (len(sample[0].cells) == 1 and (agreeing < 2 or 2 * agreeing < len(sample))):
        return named, 0, 0
    return named, agreeing, width


def _find_header(sample: list[_Record], columns: Sequence[str]) -> _Record:
    """The first record that spans the table. Titles and notes above it are narrower."""
    if _fit(sample, ())[1] == 0:
        return max(sample, key=lambda record: record.names(columns))
    widths = Counter(record.width for record in sample if record.width > 1)
    width = widths.most_common(1)[0][0] if widths else 1
    named = [record for record in sample if columns and record.names(columns) == len(columns)]
    if named:
        return next((record for record in named[:2] if record.width >= width), named[0])
    spanning = next(record for record in sample if record.width >= width)
    above = [record for record in sample if record.line < spanning.line and record.width > 1]
    if above and any(cells.number(cell) is not None for cell in spanning.cells):
        return above[-1]  # The rows are wider than their header.
    return spanning


def _name_columns(head: _Record, columns: Sequence[str], report: Report) -> list[str]:
    names = [cell.strip() for cell in head.cells]
    for column in columns:
        found = spellings(column, names)
        if not found:
            raise InvalidInput(f"there is no column {column!r}; choose from {listed(filter(None, names))}")
        if len(found) > 1:
            raise InvalidInput(f"{len(found)} columns on line {head.line} are named {column!r}; rename one")
        if found[0] != column and found[0] in columns:
            raise InvalidInput(f"{column!r} and {found[0]!r} name one column; spell them alike")
        names[names.index(found[0])] = column
    header: dict[str, None] = {}
    taken = set(names)
    copies = Counter[str]()
    for position, name in enumerate(names, 1):
        base = unique = name or f"column_{position}"
        while unique in header or (unique != name and unique in taken):
            copies[base] += 1
            unique = f"{base}_{copies[base] + 1}"
        if name and unique != name:
            report(f"column {position} repeats the name {name!r}, and is read as {unique!r}")
        header[unique] = None
    return list(header)


def _row(record: _Record, header: list[str], least: int, lines: list[str], delimiter: str) -> Row | BadRow:
    found = record.cells
    if len(found) < least:
        return BadRow(record.line, f"it has {len(found)} of the header's {least} cells; add the missing ones")
    if record.width > len(header):
        line = lines[record.line - 1].rstrip("\r\n")
        if len(header) == 1 and '"' not in line:
            return Row(record.line, {header[0]: line})
        return BadRow(
            record.line,
            f"it has {record.width} cells and the header {len(header)}; "
            f"put quotes around a cell that holds {delimiter!r}",
        )
    return Row(record.line, dict(zip(header, found + [""] * (len(header) - len(found)), strict=False)))


def _is_total(last: Row | BadRow, others: list[Row | BadRow]) -> bool:
    """It is named like a total, and one of its numbers is the sum of its column."""
    if isinstance(last, BadRow) or not any(map(_TOTAL.fullmatch, last.fields.values())):
        return False
    good = [row.fields for row in others if isinstance(row, Row)]
    for (name, cell), mark in product(last.fields.items(), ".,"):
        total = cells.amount(cell, mark)
        if total and len(good) > 1 and isclose(total, sum(cells.amount(row[name], mark) for row in good)):
            return True
    return False


def _is_units(row: Row | BadRow) -> bool:
    """Such as `,[kg],(EUR),-` under the header."""
    if isinstance(row, BadRow) or len(row.fields) < 2:
        return False
    first, *others = row.fields.values()
    return not first.strip() and all(map(_UNIT.fullmatch, others))


def _drop_padding(header: list[str], head: _Record, rows: list[Row | BadRow]) -> list[str]:
    """Remove the columns that have neither a name nor a value."""
    good = [row.fields for row in rows if isinstance(row, Row)]
    unnamed = [name for name, cell in zip(header, head.cells, strict=True) if not loose(cell)]
    empty = {name for name in unnamed if not any(fields[name].strip() for fields in good)}
    for name in empty:
        for fields in good:
            del fields[name]
    return [name for name in header if name not in empty]


def convert_cells(table: Table, verbatim: Sequence[str], decimal: str | None, report: Report) -> None:
    """Turn the cells of numeric and boolean columns into such values, in place."""
    good = [row for row in table.rows if isinstance(row, Row)]
    columns = {
        name: [(row.line, row.fields[name]) for row in good] for name in table.header if name not in verbatim
    }
    for name, convert in cells.converters(columns, decimal, table.delimiter, report).items():
        for row in good:
            row.fields[name] = convert(row.fields[name])

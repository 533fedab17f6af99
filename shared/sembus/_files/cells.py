"""Decides which columns of a table hold numbers or booleans. A column changes whole or not at all."""

import math
import re
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from .records import Report

Convert: TypeAlias = Callable[[str], object]
# The line and text of each cell.
Column: TypeAlias = Sequence[tuple[int, str]]

_SPACES = " \u00a0\u202f\u2009'’"


def _number_pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    # No leading zero, and no plus before many digits: those are codes and telephone numbers.
    whole = rf"0|[1-9]\d*|[1-9]\d{{0,2}}(?P<mark>[{grouping}{_SPACES}])\d{{3}}(?:(?P=mark)\d{{3}})*"
    sign, fraction = r"[-−]|\+(?!(?:\d ?){7})", rf"[{decimal}]\d+"
    digits = rf"(?:{whole})(?:{fraction})?|{fraction}"
    return re.compile(rf"(?:{sign})?(?:{digits})(?:[eE][-+]?\d{{1,3}})?", re.ASCII)


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TO_PYTHON = {
    ".": str.maketrans("−", "-", "," + _SPACES),
    ",": str.maketrans("−,", "-.", "." + _SPACES),
}
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?")
# What spreadsheets and statistics programs write for a missing number.
_GAPS = frozenset({"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"})
_BOOLEANS = {"true": True, "false": False}
_EXACT_INTEGERS = 2**53  # beyond it, readers in other languages would round an id


def number(cell: str, decimal: str = ".") -> int | float | None:
    cell = cell.strip()
    if len(cell) > 40 or not _NUMBER[decimal].fullmatch(cell):
        return None
    plain = cell.translate(_TO_PYTHON[decimal])
    if plain.lstrip("+-").isdigit():
        return int(plain) if abs(int(plain)) <= _EXACT_INTEGERS else None
    return float(plain) if math.isfinite(float(plain)) else None


def converters(
    columns: Mapping[str, Column], decimal: str | None, semicolons: bool, report: Report
) -> dict[str, Convert]:
    """How to read each column that is not text. `decimal` is the decimal mark, if the user named it."""
    filled = {
        name: [(line, cell.strip()) for line, cell in column if cell.strip().lower() not in _GAPS]
        for name, column in columns.items()
    }
    fitting = {name: _marks(column, decimal) for name, column in filled.items() if column}
    shown = {marks for marks in fitting.values() if len(marks) == 1}
    chosen: dict[str, Convert] = {}
    for name, marks in fitting.items():
        column = filled[name]
        if all(cell.lower() in _BOOLEANS for _, cell in column):
            chosen[name] = lambda cell: _BOOLEANS.get(cell.strip().lower())
        elif not marks:
            _report_stray(name, column, decimal or ".,", report)
        elif not all(_COMPACT_DATE.fullmatch(cell) for _, cell in column):
            mark = marks if len(marks) == 1 else _settle(name, column, shown, semicolons, report)
            if mark:
                chosen[name] = _numbers(mark)
    return chosen


def _numbers(mark: str) -> Convert:
    return lambda cell: number(cell, mark)


def _marks(column: Column, decimal: str | None) -> str:
    """The decimal marks under which every cell is a number."""
    return "".join(m for m in decimal or ".," if all(number(cell, m) is not None for _, cell in column))


def _settle(name: str, column: Column, shown: set[str], semicolons: bool, report: Report) -> str | None:
    """The mark for a column that both fit, such as one of 1,234 and 5,678."""
    marked = [(line, cell) for line, cell in column if "." in cell or "," in cell]
    if len(shown) == 1:
        return next(iter(shown))
    if not marked or not (semicolons or any("," in cell for _, cell in marked)):
        return "."
    line, cell = marked[0]
    report(
        f"column {name!r} stays text: {cell!r} on line {line} may have a decimal or a thousands mark; "
        "name the decimal mark with --decimal . or --decimal ,"
    )
    return None


def _report_stray(name: str, column: Column, marks: str, report: Report) -> None:
    """Say why a column of mostly numbers stays text, since filters on it would silently miss."""
    sample = column[:200]
    mark = max(marks, key=lambda mark: sum(number(cell, mark) is not None for _, cell in sample))
    if 2 * sum(number(cell, mark) is not None for _, cell in sample) < len(sample):
        return
    line, cell = next((line, cell) for line, cell in column if number(cell, mark) is None)
    if not cell.isdigit():
        report(f"column {name!r} stays text: {reprlib.repr(cell)} on line {line} is not a number")

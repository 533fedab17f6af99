"""Decides which columns of a table hold numbers or booleans."""

import math
import re
import reprlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

from sembus._files.records import Report, listed

Convert: TypeAlias = Callable[[str], object]
# The line and text of each cell.
Column: TypeAlias = Sequence[tuple[int, str]]

_SPACES = " \u00a0\u202f\u2009'’"


def _number_pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    # No leading zero, and no plus before many digits: those are codes and telephone numbers.
    whole = rf"0|[1-9]\d*|[1-9]\d{{0,2}}(?P<mark>[{grouping}{_SPACES}])\d{{3}}(?:(?P=mark)\d{{3}})*"
    sign = r"[-−]|\+(?!(?:\d ?){7})"
    fraction = rf"[{decimal}]\d+"
    digits = rf"(?:{whole})(?:{fraction})?|{fraction}"
    return re.compile(rf"(?:{sign})?(?:{digits})(?:[eE][-+]?\d{{1,3}})?", re.ASCII)


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TO_PYTHON = {
    ".": str.maketrans("−", "-", "," + _SPACES),
    ",": str.maketrans("−,", "-.", "." + _SPACES),
}
_GROUPED_WITH_COMMA = re.compile(rf"\d[.{_SPACES}]\d{{3}}[,.]\d")
# Measures have a point or a sign in their exponent form, or are as short as 1e6. The rest is like 52E114.
CODE = re.compile(r"(?![1-9]e\d{1,2}\Z)\d+[eE]\d+\Z")
_CURRENCY = r"[A-Z]{0,2}[$£¥₠-₿]|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|INR|BRL|SEK|NOK|DKK|PLN|kr\.?|zł|Kč"
_UNIT = re.compile(rf"\s?(?<![A-Za-z])({_CURRENCY}|%)(?![A-Za-z])\s?")
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?")
# What spreadsheets and statistics programs write for a missing number.
_GAPS = frozenset({"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"})
_GAPS |= {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
_ASCII = {code: code - 0xFEE0 for code in range(0xFF0B, 0xFF1A)}  # from full-width signs and digits
_ACCOUNTANTS_NEGATIVE = re.compile(r"\((\d.*)\)|(\d.*)-")
_LONGEST = 40  # characters in a number
_MOSTLY = 0.75  # the share of numbers at which other cells count as strays
_BOOLEANS = {"true": True, "false": False}
_EXACT_INTEGERS = 2**53  # beyond it, readers in other languages would round an id


def number(cell: str, decimal: str = ".") -> int | float | None:
    cell = cell.strip()
    if len(cell) > _LONGEST or CODE.match(cell):
        return None
    cell = cell.translate(_ASCII)
    negative = _ACCOUNTANTS_NEGATIVE.fullmatch(cell)
    if negative:
        cell = f"-{negative[1] or negative[2]}"
    if not _NUMBER[decimal].fullmatch(cell):
        return None
    plain = cell.translate(_TO_PYTHON[decimal])
    if plain.lstrip("+-").isdigit():
        return int(plain) if abs(int(plain)) <= _EXACT_INTEGERS else None
    return float(plain) if math.isfinite(float(plain)) else None


def amount(cell: str, decimal: str) -> float:
    """The cell's number, whatever its unit, or else 0."""
    return number(_UNIT.sub("", cell, count=1), decimal) or 0


def converters(
    columns: Mapping[str, Column], decimal: str | None, delimiter: str, report: Report
) -> dict[str, Convert]:
    """How to read each column that is not text. `decimal` is the decimal mark, if the user named it."""
    units = {name: _unit(name, _filled(column), report) for name, column in columns.items()}
    filled = {name: _filled(column, units[name]) for name, column in columns.items()}
    fitting = {name: _marks(column, decimal or ".,") for name, column in filled.items() if column}
    if delimiter == "," and not decimal:
        _doubt_commas(fitting, filled, report)
    shown = {marks for marks in fitting.values() if len(marks) == 1}
    chosen: dict[str, Convert] = {}
    for name, marks in fitting.items():
        column = filled[name]
        if all(cell.lower() in _BOOLEANS for _, cell in column):
            chosen[name] = lambda cell: _BOOLEANS.get(cell.strip().lower())
        elif marks and not _are_codes(column):
            mark = marks if len(marks) == 1 else _settle(name, column, shown, delimiter == ";", report)
            if mark and _allows_strays(name, column, mark, report):
                chosen[name] = partial(_convert, mark, units[name])
                if units[name]:
                    report(f"column {name!r} is read as numbers, without its {units[name]}")
    return chosen


def _are_codes(column: Column) -> bool:
    """Dates such as 20300131, or ids of one length among which `1e10` is no measure."""
    cells = [cell for _, cell in column]
    if all(map(_COMPACT_DATE.fullmatch, cells)):
        return True
    has_letters = {not cell.isdigit() for cell in cells}
    return has_letters == {True, False} and all(
        cell.isalnum() and len(cell) == len(cells[0]) > 3 for cell in cells
    )


def _filled(column: Column, unit: str | None = None) -> Column:
    """The cells that are no gaps, without their unit."""
    bare = ((line, _bare(cell, unit)) for line, cell in column)
    return [(line, cell) for line, cell in bare if cell.lower() not in _GAPS]


def _bare(cell: str, unit: str | None) -> str:
    return (_UNIT.sub("", cell, count=1) if unit else cell).strip()


def _unit(name: str, column: Column, report: Report) -> str | None:
    """The currency of a column of amounts, if it has only one."""
    found: set[str] = set(_UNIT.findall("\n".join(cell for _, cell in column if len(cell) <= _LONGEST)))
    if not found or not _marks(_filled(column, min(found)), ".,"):
        return None
    if "%" in found:
        report(f"column {name!r} stays text: 15% may stand for 15 or for 0.15; save it without the % sign")
    elif len(found) > 1:
        report(f"column {name!r} stays text: it mixes {listed(sorted(found))}; give the currency a column")
    else:
        return found.pop()
    return None


def _doubt_commas(fitting: dict[str, str], filled: Mapping[str, Column], report: Report) -> None:
    """Between commas "2,3" may well be a list. It is a number only beside one such as "1.200,5"."""
    doubted = [name for name, marks in fitting.items() if marks == ","]
    if any(_GROUPED_WITH_COMMA.search(cell) for name in doubted for _, cell in filled[name]):
        return
    for name in doubted:
        fitting[name] = ""
        line, cell = next(each for each in filled[name] if number(each[1], ",") != number(each[1], "."))
        report(
            f"column {name!r} stays text: {cell!r} on line {line} may be a list or have a decimal comma; "
            "if it is a number, add --decimal ,"
        )


def _convert(mark: str, unit: str | None, cell: str) -> object:
    bare = _bare(cell, unit)
    if bare.lower() in _GAPS:
        return None
    value = number(bare, mark)
    return cell if value is None else value


def _marks(column: Column, candidates: str) -> str:
    """The decimal marks under which the most cells are numbers; none if those are too few."""
    if not any(number(cell, mark) is not None for _, cell in column[:100] for mark in candidates):
        return ""
    counts = {mark: sum(number(cell, mark) is not None for _, cell in column) for mark in candidates}
    enough = max(*counts.values(), _MOSTLY * len(column))
    return "".join(mark for mark in candidates if counts[mark] >= enough)


def _settle(name: str, column: Column, shown: set[str], semicolons: bool, report: Report) -> str | None:
    """The mark for a column that both fit, such as one of 1,234 and 5,678."""
    marked = [(line, cell) for line, cell in column if number(cell, ".") != number(cell, ",")]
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


def _allows_strays(name: str, column: Column, mark: str, report: Report) -> bool:
    """Whether the column is numeric despite its other cells. One like 007 or 52E114 shows codes."""
    strays = [(line, cell) for line, cell in column if number(cell, mark) is None]
    if any(cell.lstrip("+").isdigit() for _, cell in strays):
        return False
    if any(CODE.match(cell) for _, cell in strays) and not any(mark in cell for _, cell in column):
        return False
    if strays:
        line, cell = strays[0]
        more = f", like {len(strays) - 1:,} more" if len(strays) > 1 else ""
        report(f"column {name!r} holds numbers, but {reprlib.repr(cell)} on line {line} stays text{more}")
    return True

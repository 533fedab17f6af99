"""Times and decimal numbers, which JSON carries as text.

An operand says what it is in MongoDB's Extended JSON. A payload's decimals are named by its envelope.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

DATE = "$date"
DECIMAL = "$numberDecimal"
# The key under which an envelope lists the paths of its payload's decimals. No filter can name it.
DECIMAL_FIELDS = "@decimal_fields"

_NUMERAL = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,9})?")
_LONGEST_CHARACTERS = 256
_PATHS_BYTES = 1024  # the room for the paths in the envelope
_BYTES_AROUND_A_KEY = 4


class DecimalText(str):
    """A payload's text that was a Decimal. It is a number to numeric operands, and text to the others."""

    __slots__ = ()


def as_instant(value: Any) -> datetime | None:
    if isinstance(value, dict) and len(value) == 1:
        value = value.get(DATE)
    if isinstance(value, str) and len(value) <= _LONGEST_CHARACTERS:
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            return None
    if not isinstance(value, datetime):
        return None
    return value if value.tzinfo else value.replace(tzinfo=UTC)


def as_decimal(value: Any) -> Decimal | None:
    if isinstance(value, dict) and len(value) == 1:
        value = value.get(DECIMAL)
    if isinstance(value, str):
        return Decimal(value) if len(value) <= _LONGEST_CHARACTERS and _NUMERAL.fullmatch(value) else None
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return Decimal(repr(value) if isinstance(value, float) else value)  # 0.1 means 0.1


def typed_operand(operand: Any) -> datetime | Decimal | None:
    """What an operand in Extended JSON stands for."""
    if isinstance(operand, dict) and all(isinstance(text, str) for text in operand.values()):
        return as_instant(operand) or as_decimal(operand)
    return None


def converter_for(operand: datetime | Decimal) -> Callable[[Any], Any]:
    return as_instant if isinstance(operand, datetime) else as_decimal


def decimal_paths(payload: dict[str, Any]) -> list[str]:
    """The dotted paths of the Decimals, without positions. Too many give way to their parents."""
    found = set(_decimals(payload, ()))
    deepest = max(map(len, found), default=0)
    for depth in range(deepest, 0, -1):
        paths = {path[:depth] for path in found}
        size = sum(len(key.encode(errors="replace")) + _BYTES_AROUND_A_KEY for path in paths for key in path)
        if size <= _PATHS_BYTES:
            return sorted(map(".".join, paths))
    return [""] if found else []  # the empty path is the whole payload


def _decimals(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if isinstance(value, Decimal):
        yield path
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _decimals(item, (*path, str(key)))
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from _decimals(item, path)


def with_decimals(payload: Any, paths: Sequence[str]) -> Any:
    """A copy in which the numerals at or under `paths` are DecimalText."""
    wanted = frozenset(paths)
    longest = max(map(len, paths))

    def mark(value: Any, prefix: str, chosen: bool) -> Any:
        if isinstance(value, str):
            return DecimalText(value) if chosen and as_decimal(value) is not None else value
        if isinstance(value, list):
            return [mark(item, prefix, chosen) for item in value]
        if not isinstance(value, dict) or (not chosen and len(prefix) > longest):
            return value
        if chosen:
            return {key: mark(item, "", True) for key, item in value.items()}
        return {key: mark(item, f"{prefix}{key}.", prefix + key in wanted) for key, item in value.items()}

    return mark(payload, "", "" in wanted)

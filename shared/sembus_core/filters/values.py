"""MongoDB's order of values, and the values that a dotted path reaches."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from sembus_core.filters.tree import Path

# Stands for a field that is not there, which $exists tells from null.
ABSENT: Any = object()

# Values compare only within a bracket. The order of brackets matters inside arrays and objects.
NULL, NUMBER, STRING, OBJECT, ARRAY, BOOLEAN, INSTANT = range(7)

_POSITION = re.compile(r"0|[1-9][0-9]{0,8}")


def bracket(value: Any) -> int:
    if isinstance(value, str):
        return STRING
    if isinstance(value, bool):
        return BOOLEAN
    if isinstance(value, int | float):
        return NUMBER
    if isinstance(value, dict):
        return OBJECT
    if isinstance(value, list):
        return ARRAY
    return INSTANT if isinstance(value, datetime) else NULL


def order_key(value: Any) -> tuple[int, Any]:
    """A hashable key that compares as MongoDB does: 1 is 1.0 but not true, and key order counts."""
    kind = bracket(value)
    if kind == OBJECT:
        return kind, tuple((bracket(item), name, order_key(item)) for name, item in value.items())
    if kind == ARRAY:
        return kind, tuple(map(order_key, value))
    return kind, 0 if kind == NULL else value


def reach(document: Mapping[str, Any], path: Path, by_element: bool) -> list[Any]:
    """Every value at the path, with ABSENT for each object on the way that lacks it.

    With `by_element`, an array at the end gives its elements as well as itself.
    """
    found: list[Any] = []
    _from_object(document, path, 0, by_element, found)
    return found


def _from_object(value: Any, path: Path, at: int, by_element: bool, found: list[Any]) -> None:
    while True:
        value = value.get(path[at], ABSENT)
        at += 1
        if at == len(path):
            found.append(value)
            if by_element and isinstance(value, list):
                found.extend(value)
            return
        if isinstance(value, list):
            _from_array(value, path, at, by_element, found)
            return
        if not isinstance(value, dict):
            found.append(ABSENT)
            return


def _from_array(array: list[Any], path: Path, at: int, by_element: bool, found: list[Any]) -> None:
    # A part such as "0" is both a position in the array and a field name in each of its objects.
    for element in array:
        if isinstance(element, dict):
            _from_object(element, path, at, by_element, found)
    part = path[at]
    if not _POSITION.fullmatch(part) or int(part) >= len(array):
        return
    element = array[int(part)]
    if at + 1 == len(path):
        found.append(element)
    elif isinstance(element, dict):
        _from_object(element, path, at + 1, by_element, found)
    elif isinstance(element, list):
        _from_array(element, path, at + 1, by_element, found)


def strings_in(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, list):
            pending.extend(value)
        elif isinstance(value, Mapping):
            pending.extend(value.values())

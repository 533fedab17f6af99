"""Checks a filter and builds its tree. Every mistake is refused here, so none becomes a non-match."""

import difflib
import reprlib
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from typing import Any

from sembus_core.errors import InvalidInput, TooLarge
from sembus_core.filters import limits, patterns, words
from sembus_core.filters.json_form import as_json
from sembus_core.filters.tree import (
    ENVELOPE_FIELDS,
    Condition,
    ElemMatch,
    Node,
    Operator,
    Path,
    all_of,
    any_of,
    negated,
)
from sembus_core.filters.typed import DATE, DECIMAL, as_decimal, as_instant, typed_operand
from sembus_core.filters.values import INSTANT, NUMBER, STRING, bracket

_LOGICAL = ("$and", "$or", "$nor")
_COMPARISONS: dict[str, Operator] = {"$eq": "$eq", "$gt": "$gt", "$gte": "$gte", "$lt": "$lt", "$lte": "$lte"}
_OPPOSITES = {"$ne": "$eq", "$nin": "$in", "$not_contains": "$contains"}
_ON_FIELDS = (
    *_COMPARISONS,
    *_OPPOSITES,
    *("$in", "$exists", "$all", "$size", "$elemMatch", "$regex", "$options", "$not"),
    *("$contains", "$between", "$null", "$empty", "$text"),
)
# Other languages' spellings, for which the nearest by letters would mislead.
_FOREIGN = {
    "$ge": "$gte",
    "$le": "$lte",
    "$neq": "$ne",
    "$like": "$regex",
    "$match": "$regex",
    "$not_in": "$nin",
    "$equals": "$eq",
    "$range": "$between",
    "$search": "$text",
}
_CREATED_AT = ("@created_at",)

_show = reprlib.repr


def parse(where: Any) -> Node:
    return _Parser().document(as_json(where), top=True)


class _Parser:
    def __init__(self) -> None:
        self._usage = limits.Usage()

    def document(self, where: dict[str, Any], top: bool) -> Node:
        """`top` is False inside $elemMatch, where no path names the envelope."""
        return all_of([self._clause(key, value, top) for key, value in where.items()])

    def _clause(self, key: str, value: Any, top: bool) -> Node:
        if key in _LOGICAL:
            if not (isinstance(value, list) and value and all(isinstance(item, dict) for item in value)):
                raise _wrong(key, "a list of one or more filters", value)
            children = [self.document(item, top) for item in value]
            if key == "$and":
                return all_of(children)
            return any_of(children) if key == "$or" else negated(any_of(children))
        if key == "$text":
            return self._operator((), key, value)
        if key == "$not":
            raise InvalidInput('$not goes under a field; to negate a whole filter use {"$nor": [filter]}')
        if key in _ON_FIELDS:
            raise InvalidInput(f'{key} goes under a field, as in {{"field": {{"{key}": ...}}}}')
        if key.startswith("$"):
            raise _unknown("operator", key, (*_LOGICAL, *_ON_FIELDS))
        path = tuple(key.split("."))
        if len(path) > limits.MAX_DEPTH:
            raise TooLarge(f"the path {_show(key)} has more than {limits.MAX_DEPTH} parts; shorten it")
        if top and key.startswith("@") and path[0] not in ENVELOPE_FIELDS:
            raise _unknown("envelope field", path[0], ENVELOPE_FIELDS)
        return self._operators(path, value) if _has_operator(value) else self._operator(path, "$eq", value)

    def _operators(self, path: Path, operators: dict[str, Any]) -> Node:
        if "$options" in operators and "$regex" not in operators:
            raise InvalidInput("$options needs a $regex beside it; add one or drop $options")
        nodes = []
        for name, operand in operators.items():
            if name == "$regex":
                nodes.append(self._regex(path, operand, operators.get("$options", "")))
            elif name != "$options":
                nodes.append(self._operator(path, name, operand))
        return all_of(nodes)

    def _operator(self, path: Path, name: str, operand: Any) -> Node:
        self._usage.add("conditions", 1, limits.MAX_CONDITIONS)
        node = self._positive(path, _OPPOSITES.get(name, name), name, operand)
        return negated(node) if name in _OPPOSITES else node

    def _positive(self, path: Path, op: str, name: str, operand: Any) -> Node:
        """`op` is the operator without its negation, and `name` is what the user wrote, for errors."""
        match op:
            case _ if op in _COMPARISONS:
                return _compared(path, _COMPARISONS[op], operand)
            case "$in":
                if not isinstance(operand, list) or any(map(_has_operator, operand)):
                    raise _wrong(name, "a list of values", operand)
                return _among(path, operand)
            case "$all":
                return self._all(path, operand)
            case "$between":
                return _between(path, operand)
            case "$contains":
                _refuse_on_time(path, name)
                if _has_operator(operand):
                    raise _wrong(name, "a value ($elemMatch takes conditions)", operand)
                if typed_operand(operand) is not None:
                    return ElemMatch(path, _compared((), "$eq", operand), of_objects=False)
                return Condition(path, "$contains", operand)
            case "$size":
                if bracket(operand) != NUMBER or operand < 0 or operand != int(operand):
                    raise _wrong(name, "a whole number, 0 or more", operand)
                return Condition(path, "$size", int(operand))
            case "$exists" | "$null" | "$empty":
                return _switch(path, name, operand)
            case "$text":
                return _text(path, operand)
            case "$not":
                if not _has_operator(operand):
                    raise _wrong(name, 'operators such as {"$gt": 1} ($ne takes a value)', operand)
                return negated(self._operators(path, operand))
            case "$elemMatch":
                return self._element(path, operand)
        if name == DATE:
            raise _wrong(name, 'text such as "2030-01-31T09:00:00Z"', operand)
        if name == DECIMAL:
            raise _wrong(name, 'text such as "9.90"', operand)
        if name in _LOGICAL:
            raise InvalidInput(f'{name} joins whole filters, as in {{"{name}": [{{"a": 1}}, {{"a": 2}}]}}')
        if not name.startswith("$"):
            raise InvalidInput(
                f"the filter has the field {_show(name)} among operators; give it a dotted path of its own"
            )
        raise _unknown("operator", name, _ON_FIELDS)

    def _regex(self, path: Path, pattern: Any, options: Any) -> Node:
        _refuse_on_time(path, "$regex")
        if not isinstance(pattern, str):
            raise _wrong("$regex", "a pattern as text", pattern)
        if not isinstance(options, str):
            raise _wrong("$options", 'flags such as "i"', options)
        self._usage.add("regular expressions", 1, limits.MAX_PATTERNS)
        return Condition(path, "$regex", patterns.translate(pattern, options))

    def _all(self, path: Path, operand: Any) -> Node:
        if not isinstance(operand, list):
            raise _wrong("$all", "a list", operand)
        if not operand:
            return any_of([])
        if not any(map(_has_operator, operand)):
            return all_of([self._operator(path, "$eq", item) for item in operand])
        if not all(isinstance(item, dict) and list(item) == ["$elemMatch"] for item in operand):
            raise _wrong("$all", "only values or only $elemMatch objects", operand)
        return all_of([self._operators(path, item) for item in operand])

    def _element(self, path: Path, operand: Any) -> Node:
        if not isinstance(operand, dict):
            raise _wrong("$elemMatch", 'an object such as {"$gt": 1} or {"name": "x"}', operand)
        first = next(iter(operand), "")
        if first.startswith("$") and first not in _LOGICAL:
            return ElemMatch(path, self._operators((), operand), of_objects=False)
        return ElemMatch(path, self.document(operand, top=False), of_objects=True)


def _has_operator(value: Any) -> bool:
    operators = isinstance(value, dict) and any(key.startswith("$") for key in value)
    return operators and typed_operand(value) is None


def _comparable(path: Path, operand: Any) -> Any:
    """The operand, as a datetime or a Decimal where it stands for one."""
    if path != _CREATED_AT or operand is None:
        typed = typed_operand(operand)
        return operand if typed is None else typed
    instant = as_instant(operand)
    if instant:
        return instant
    raise _wrong("@created_at", 'an ISO 8601 time such as "2030-01-31T09:00:00Z"', operand)


def _condition(path: Path, op: Operator, operand: Any) -> Node:
    first = operand[0] if isinstance(operand, tuple) and operand else operand
    if path != _CREATED_AT and isinstance(first, datetime | Decimal):
        return Condition(path, "$converted", (op, operand))
    return Condition(path, op, operand)


def _compared(path: Path, op: Operator, operand: Any) -> Node:
    return _condition(path, op, _comparable(path, operand))


def _among(path: Path, operands: list[Any]) -> Node:
    """Times, decimals and plain values are compared in different ways, so each kind gets its own $in."""
    if not operands:
        return _condition(path, "$in", ())
    by_kind: dict[type | None, list[Any]] = {}
    for operand in operands:
        value = _comparable(path, operand)
        kind = type(value) if isinstance(value, datetime | Decimal) else None
        by_kind.setdefault(kind, []).append(value)
    return any_of([_condition(path, "$in", tuple(values)) for values in by_kind.values()])


def _refuse_on_time(path: Path, name: str) -> None:
    if path == _CREATED_AT:
        raise InvalidInput(f"@created_at is a time and {name} works on text; use $between, $gte or $lt")


def _between(path: Path, operand: Any) -> Node:
    bounds = [_comparable(path, bound) for bound in operand] if isinstance(operand, list) else []
    if any(isinstance(bound, Decimal) for bound in bounds):
        bounds = [as_decimal(bound) if bracket(bound) == NUMBER else bound for bound in bounds]
    kinds = [NUMBER if isinstance(bound, Decimal) else bracket(bound) for bound in bounds]
    if kinds not in ([NUMBER, NUMBER], [STRING, STRING], [INSTANT, INSTANT]):
        raise _wrong("$between", "[low, high], both numbers, both text or both times", operand)
    if bounds[0] > bounds[1]:
        raise _wrong("$between", "the lower bound first", operand)
    return _condition(path, "$between", tuple(bounds))


def _switch(path: Path, name: str, operand: Any) -> Node:
    # MongoDB takes any value for $exists, and reads "false" as true. Text is refused for that reason.
    if not (isinstance(operand, int | float) or (operand is None and name == "$exists")):
        raise _wrong(name, "true or false", operand)
    node = {
        "$exists": Condition(path, "$exists", True),
        "$null": Condition(path, "$eq", None),
        "$empty": negated(Condition(path, "$filled", True)),
    }[name]
    return node if operand else negated(node)


def _text(path: Path, operand: Any) -> Node:
    _refuse_on_time(path, "$text")
    if isinstance(operand, dict) and list(operand) == ["$search"]:
        operand = operand["$search"]
    count = len(words.needles(operand)) if isinstance(operand, str) else 0
    if not count:
        raise _wrong("$text", "text with at least one word", operand)
    if count > limits.MAX_WORDS:
        raise TooLarge(f"$text has {count:,} words; keep it to {limits.MAX_WORDS}")
    return Condition(path, "$text", operand)


def _wrong(name: str, expected: str, operand: Any) -> InvalidInput:
    return InvalidInput(f"{name} takes {expected}, not {_show(operand)}")


def _unknown(what: str, name: str, known: Iterable[str]) -> InvalidInput:
    spelled = name[:40].lower()
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    (nearest,) = difflib.get_close_matches(spelled, by_lower_case, n=1, cutoff=0)
    suggestion = _FOREIGN.get(spelled, by_lower_case[nearest])
    return InvalidInput(f"the filter has the unknown {what} {_show(name)}; did you mean {suggestion}?")

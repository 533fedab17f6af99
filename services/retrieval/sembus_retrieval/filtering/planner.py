"""Decides a filter from the columns, as far as they can.

Each node gives two masks: the rows that surely pass and those that may. Rows between the two are left
to the filter code that the router uses.
"""

import operator
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from sembus_core.filters import ENVELOPE_FIELDS, And, Condition, ElemMatch, Node, Not, Or
from sembus_retrieval.arrays import Mask
from sembus_retrieval.filtering import encode
from sembus_retrieval.filtering.columns import Columns, as_int
from sembus_retrieval.filtering.encode import Path

_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_MAX_LABEL_CHOICES = 64


class Bounds(NamedTuple):
    """Where the columns decide every row, both are the same object."""

    sure: Mask
    maybe: Mask


def bounds(node: Node, columns: Columns) -> Bounds:
    match node:
        case And(()) | Or(()):
            return _exact(np.full(len(columns), isinstance(node, And)))
        case And(children) | Or(children):
            join = _joiner(np.logical_and if isinstance(node, And) else np.logical_or)
            return reduce(join, (bounds(child, columns) for child in children))
        case Not(child):
            sure, maybe = bounds(child, columns)
            return _exact(~sure) if sure is maybe else Bounds(~maybe, ~sure)
    assert isinstance(node, Condition | ElemMatch)
    if not _is_listed(node.path):
        return Bounds(np.zeros(len(columns), np.bool_), np.ones(len(columns), np.bool_))
    found = _leaf(node, columns)
    opaque = None if node.path[0] in ENVELOPE_FIELDS else columns.opaque()
    if opaque is not None:
        return Bounds(found.sure & ~opaque, found.maybe | opaque)
    return found


def required_labels(node: Node) -> list[list[str]]:
    """Lists of tokens, such that an artifact that passes has at least one from each list."""
    match node:
        case And(children):
            return [choice for child in children for choice in required_labels(child)]
        case Condition(path, "$eq" | "$in" as op, operand) if _is_listed(path):
            values = [operand] if op == "$eq" else operand
            cells = [encode.label(path, value) for value in values[:_MAX_LABEL_CHOICES]]
            labels = [cell for cell in cells if cell]
            if labels and len(labels) == len(values):
                return [[*map(encode.label_tokens, labels), encode.OPAQUE_TOKEN]]
    return []


def present(path: Path, columns: Columns) -> Mask:
    mask = columns.having(encode.column("symbol", path))
    mask |= columns.having(encode.column("number", path))
    mask |= columns.having(encode.column("container", path))
    return mask


def _is_listed(path: Path) -> bool:
    """Columns do not record positions in arrays."""
    return bool(path) and not any(part.isdecimal() for part in path[1:])


def _exact(mask: Mask) -> Bounds:
    return Bounds(mask, mask)


def _joiner(join: Callable[[Mask, Mask], Mask]) -> Callable[[Bounds, Bounds], Bounds]:
    def joined(a: Bounds, b: Bounds) -> Bounds:
        sure = join(a.sure, b.sure)
        return Bounds(sure, sure if a.sure is a.maybe and b.sure is b.maybe else join(a.maybe, b.maybe))

    return joined


def _leaf(node: Condition | ElemMatch, columns: Columns) -> Bounds:
    path = node.path
    nothing = np.zeros(len(columns), np.bool_)
    match node:
        case Condition(_, "$eq", operand):
            return _one_of(path, (operand,), columns)
        case Condition(_, "$in", operands):
            return _one_of(path, operands, columns)
        case Condition(("@tags",), "$contains", str(tag)):
            return _one_of(path, (tag,), columns)
        case Condition(_, "$exists"):
            return _exact(present(path, columns))
        case Condition(_, "$between", (low, high)) if _is_exact(path, low) and _is_exact(path, high):
            least = encode.number(low)
            most = encode.number(high)
            return _exact(_numbers(path, columns, lambda values: (values >= least) & (values <= most)))
        case Condition(_, op, operand) if op in _ORDERINGS and _is_exact(path, operand):
            compare = _ORDERINGS[op]
            limit = encode.number(operand)
            return _exact(_numbers(path, columns, lambda values: compare(values, limit)))
        case Condition(_, "$gte" | "$lte", None) | Condition(_, "$between", (None, _)):
            return Bounds(nothing, ~nothing)  # These match an absent field too.
    return Bounds(nothing, present(path, columns))


def _one_of(path: Path, operands: Sequence[Any], columns: Columns) -> Bounds:
    symbols = [as_int(encode.symbol(o)) for o in operands if o is None or isinstance(o, str | bool)]
    numeric = [o for o in operands if isinstance(o, int | float | datetime) and not isinstance(o, bool)]
    exact = [encode.number(o) for o in numeric if _is_exact(path, o)]
    rough = [encode.number(o) for o in numeric if not _is_exact(path, o)]

    sure = np.zeros(len(columns), np.bool_)
    if symbols:
        sure |= columns.having(encode.column("symbol", path), lambda values: _among(values, symbols))
    if exact:
        sure |= _numbers(path, columns, lambda values: _among(values, exact))
    if None in operands and len(path) == 1:
        sure |= ~present(path, columns)
    elif None in operands:
        return Bounds(sure, np.ones(len(columns), np.bool_))
    maybe = sure
    if rough:
        maybe = maybe | _numbers(path, columns, lambda values: _among(values, rough))
    if any(isinstance(operand, dict | list) for operand in operands):
        maybe = maybe | columns.having(encode.column("container", path))
    return Bounds(sure, maybe)


def _is_exact(path: Path, operand: object) -> bool:
    """Whether comparing floats gives the filter's own result."""
    if isinstance(operand, bool) or not isinstance(operand, int | float | datetime):
        return False
    return isinstance(operand, datetime) == (path == ("@created_at",)) and abs(encode.number(operand)) < 2**53


def _numbers(path: Path, columns: Columns, test: Callable[[Any], Mask]) -> Mask:
    return columns.having(encode.column("number", path), lambda values: test(values.view(np.float64)))


def _among(values: Any, wanted: Sequence[float]) -> Mask:
    found: Mask = values == wanted[0] if len(wanted) == 1 else np.isin(values, wanted)
    return found

"""Turns a tree into closures, so that nothing is interpreted per artifact."""

import operator
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from sembus_core.filters import patterns, words
from sembus_core.filters.tree import ENVELOPE_FIELDS, And, Condition, ElemMatch, Node, Not, Operator, Or, Path
from sembus_core.filters.typed import DecimalText, as_decimal, converter_for
from sembus_core.filters.values import (
    ABSENT,
    ARRAY,
    NULL,
    NUMBER,
    OBJECT,
    bracket,
    order_key,
    reach,
    strings_in,
)

# Takes the payload (inside $elemMatch, the element) and the envelope.
Decide: TypeAlias = Callable[[Any, Mapping[str, Any]], bool]
Test: TypeAlias = Callable[[Any], bool]

_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
# These look at an array whole; the others try each element too.
_WHOLE = {"$exists", "$size", "$contains", "$filled", "$text"}


def compile_node(node: Node, in_element: bool = False) -> Decide:
    match node:
        case And(children):
            return _every([compile_node(child, in_element) for child in children])
        case Or(children):
            return _some([compile_node(child, in_element) for child in children])
        case Not(child):
            inner = compile_node(child, in_element)
            return lambda document, envelope: not inner(document, envelope)
        case ElemMatch(path):
            decide = _at(path, _has_element(node), by_element=False)
        case Condition(path, "$text", query) if len(path) > 1:
            has_words = _has_words(query)  # The words may be spread over all that the path reaches.

            def decide(document: Any, _: Mapping[str, Any], /) -> bool:
                return has_words(reach(document, path, by_element=False))
        case Condition(path, op):
            decide = _at(path, _test(node), by_element=op not in _WHOLE)
    if path and path[0] in ENVELOPE_FIELDS and not in_element:
        return _on_envelope(path[0], decide)
    return decide


def _every(parts: list[Decide]) -> Decide:
    def decide(document: Any, envelope: Mapping[str, Any]) -> bool:
        for part in parts:  # noqa: SIM110 (a generator costs more than most conditions)
            if not part(document, envelope):
                return False
        return True

    return decide


def _some(parts: list[Decide]) -> Decide:
    def decide(document: Any, envelope: Mapping[str, Any]) -> bool:
        for part in parts:  # noqa: SIM110
            if part(document, envelope):
                return True
        return False

    return decide


def _on_envelope(name: str, inner: Decide) -> Decide:
    def decide(_: Any, envelope: Mapping[str, Any]) -> bool:
        value = envelope.get(name)
        if value is None:
            return inner({}, envelope)
        return inner({name: list(value) if isinstance(value, tuple) else value}, envelope)

    return decide


def _at(path: Path, test: Test, by_element: bool) -> Decide:
    if not path:
        return lambda value, _: test(value)
    if len(path) > 1:
        return lambda document, _: any(map(test, reach(document, path, by_element)))
    (name,) = path

    def decide(document: Any, _: Mapping[str, Any]) -> bool:
        value = document.get(name, ABSENT)
        return test(value) or (by_element and isinstance(value, list) and any(map(test, value)))

    return decide


def _test(condition: Condition) -> Test:
    """Numeric operands also see the text that was a Decimal."""
    op = condition.op
    operand = condition.operand
    test = _plain_test(op, operand)
    several = op in ("$in", "$between")
    is_comparison = several or op == "$eq" or op in _ORDERINGS
    operands = operand if several else [operand]
    numbers = [as_decimal(each) for each in operands if bracket(each) == NUMBER]
    if not (is_comparison and numbers):
        return test
    exact = _converted(op, tuple(numbers) if several else numbers[0])
    return lambda value: test(value) or (type(value) is DecimalText and exact(value))


def _converted(op: str, operand: Any) -> Test:
    convert = converter_for(operand[0] if isinstance(operand, tuple) else operand)
    if op == "$between":
        low, high = operand
        return _after(convert, lambda found: low <= found <= high)
    if op in _ORDERINGS:
        return _after(convert, lambda found: _ORDERINGS[op](found, operand))
    wanted = frozenset(operand if op == "$in" else [operand])
    return _after(convert, lambda found: found in wanted)


def _after(convert: Callable[[Any], Any], test: Test) -> Test:
    """A value that cannot be converted fails."""

    def passes(value: Any) -> bool:
        converted = convert(value)
        return converted is not None and test(converted)

    return passes


def _plain_test(op: Operator, operand: Any) -> Test:
    match op:
        case "$converted":
            return _converted(*operand)
        case "$eq":
            return _one_of((operand,))
        case "$in":
            return _one_of(operand)
        case "$gt" | "$gte" | "$lt" | "$lte":
            return _ordered(_ORDERINGS[op], operand)
        case "$between":
            low, high = operand
            above = _ordered(operator.ge, low)
            below = _ordered(operator.le, high)
            return lambda value: above(value) and below(value)
        case "$exists":
            return lambda value: value is not ABSENT
        case "$size":
            return lambda value: isinstance(value, list) and len(value) == operand
        case "$regex":
            return patterns.searcher(operand)
        case "$contains":
            return _contains(operand)
        case "$filled":
            return lambda value: value is not ABSENT and value not in (None, "", [], {})
        case "$text":
            return _has_words(operand)


def _one_of(operands: tuple[Any, ...]) -> Test:
    if all(isinstance(operand, str) for operand in operands):
        strings = frozenset(operands)
        return lambda value: isinstance(value, str) and value in strings
    brackets = frozenset(map(bracket, operands))
    keys = frozenset(map(order_key, operands))
    return lambda value: bracket(value) in brackets and order_key(value) in keys


def _ordered(compare: Callable[[Any, Any], bool], operand: Any) -> Test:
    kind = bracket(operand)
    if kind in (NULL, OBJECT, ARRAY):
        key = order_key(operand)
        return lambda value: bracket(value) == kind and compare(order_key(value), key)
    return lambda value: bracket(value) == kind and compare(value, operand)


def _contains(operand: Any) -> Test:
    equals = _test(Condition((), "$eq", operand))
    is_text = isinstance(operand, str)

    def test(value: Any) -> bool:
        if isinstance(value, list):
            return any(map(equals, value))
        return is_text and isinstance(value, str) and operand in value

    return test


def _has_words(query: str) -> Test:
    needles = words.needles(query)

    def test(value: Any) -> bool:
        text = words.haystack(" ".join(strings_in(value)))
        return all(needle in text for needle in needles)

    return test


def _has_element(node: ElemMatch) -> Test:
    inner = compile_node(node.child, in_element=True)
    no_envelope: Mapping[str, Any] = {}

    def passes(element: Any) -> bool:
        if not node.of_objects or isinstance(element, dict):
            return inner(element, no_envelope)
        # MongoDB reads an inner array as an object whose keys are its positions.
        if isinstance(element, list):
            return inner({str(position): item for position, item in enumerate(element)}, no_envelope)
        return False

    return lambda value: isinstance(value, list) and any(map(passes, value))

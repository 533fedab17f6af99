"""The filter language that routing and search share: MongoDB's, with a few additions. No I/O."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from sembus_core.filters.compiling import compile_node
from sembus_core.filters.json_form import as_json
from sembus_core.filters.parsing import parse
from sembus_core.filters.tree import ENVELOPE_FIELDS, And, Condition, ElemMatch, Node, Not, Or
from sembus_core.filters.typed import DECIMAL_FIELDS, decimal_paths, with_decimals

__all__ = [
    "DECIMAL_FIELDS",
    "ENVELOPE_FIELDS",
    "And",
    "Condition",
    "ElemMatch",
    "Filter",
    "Node",
    "Not",
    "Or",
    "as_json",
    "compile_filter",
    "decimal_paths",
]

_NO_ENVELOPE: Mapping[str, Any] = MappingProxyType({})


class Filter:
    """A tree and the closures that decide it. Any subtree makes a filter too."""

    __slots__ = ("_decide", "costly", "tree")

    def __init__(self, tree: Node) -> None:
        self.tree = tree
        # A costly filter's time grows with the text. In a thread it leaves the interpreter to others.
        self.costly = _reads_text(tree)
        self._decide = compile_node(tree)

    def matches(self, payload: Mapping[str, Any], envelope: Mapping[str, Any] = _NO_ENVELOPE) -> bool:
        """Never raises on a JSON payload. The envelope's keys are ENVELOPE_FIELDS."""
        if DECIMAL_FIELDS in envelope:
            payload = with_decimals(payload, envelope[DECIMAL_FIELDS])
        return self._decide(payload, envelope)


def _reads_text(node: Node) -> bool:
    if isinstance(node, Condition):
        return node.op in ("$regex", "$text")
    if isinstance(node, And | Or):
        return any(map(_reads_text, node.children))
    return _reads_text(node.child)


def compile_filter(where: Mapping[str, Any]) -> Filter:
    """Check and compile a filter. A mistake raises InvalidInput, and an oversize one TooLarge."""
    return Filter(parse(where))

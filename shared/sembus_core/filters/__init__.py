"""The filter language that routing and search share: MongoDB's, with a few additions. No I/O."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from sembus_core.filters.compiling import compile_node
from sembus_core.filters.parsing import parse
from sembus_core.filters.tree import ENVELOPE_FIELDS, And, Condition, ElemMatch, Node, Not, Or

__all__ = [
    "ENVELOPE_FIELDS",
    "And",
    "Condition",
    "ElemMatch",
    "Filter",
    "Node",
    "Not",
    "Or",
    "compile_filter",
]

_NO_ENVELOPE: Mapping[str, Any] = MappingProxyType({})


class Filter:
    """A tree and the closures that decide it. Any subtree makes a filter too."""

    __slots__ = ("_decide", "tree")

    def __init__(self, tree: Node) -> None:
        self.tree = tree
        self._decide = compile_node(tree)

    def matches(self, payload: Mapping[str, Any], envelope: Mapping[str, Any] = _NO_ENVELOPE) -> bool:
        """Never raises on a JSON payload. The envelope's keys are ENVELOPE_FIELDS."""
        return self._decide(payload, envelope)


def compile_filter(where: Mapping[str, Any]) -> Filter:
    """Check and compile a filter. A mistake raises InvalidInput, and an oversize one TooLarge."""
    return Filter(parse(where))

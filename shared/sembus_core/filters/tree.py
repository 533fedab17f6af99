"""The parsed form of a filter, for evaluation and for planning over indexes.

Negative operators become Not, `$all` becomes And, and `$null` becomes `$eq`. An And never holds an
And, nor an Or an Or, and neither has a single child.
"""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

ENVELOPE_FIELDS = (
    "@type",
    "@producer",
    "@id",
    "@tags",
    "@confidence",
    "@created_at",
    "@correlation_id",
    "@caused_by",
    "@thread",
)

Path: TypeAlias = tuple[str, ...]

Operator: TypeAlias = Literal[
    "$eq",  # a JSON value; null also matches an absent field
    "$in",  # a tuple of those
    "$gt",
    "$gte",
    "$lt",
    "$lte",
    "$between",  # (low, high), of one type
    "$exists",  # always True
    "$size",  # an int
    "$regex",  # a pattern in RE2's syntax, with the options inline
    "$contains",  # a JSON value
    "$filled",  # always True: the opposite of $empty
    "$text",  # the words, as given
    "$converted",  # (one of the first seven, its datetimes or Decimals); a value is converted first
]


@dataclass(frozen=True, slots=True)
class Condition:
    """Some value that the path reaches passes the operator. The empty path is the value in hand.

    Outside an ElemMatch, a first part in ENVELOPE_FIELDS names the envelope. The operands of
    `@created_at` are aware datetimes.
    """

    path: Path
    op: Operator
    operand: Any


@dataclass(frozen=True, slots=True)
class ElemMatch:
    """One element of an array passes `child`, whose paths start at that element."""

    path: Path
    child: "Node"
    # True for {"x": 1}, which scalars never pass; false for {"$gt": 1}.
    of_objects: bool


@dataclass(frozen=True, slots=True)
class And:
    """With no children, true."""

    children: tuple["Node", ...]


@dataclass(frozen=True, slots=True)
class Or:
    """With no children, false."""

    children: tuple["Node", ...]


@dataclass(frozen=True, slots=True)
class Not:
    child: "Node"


Node: TypeAlias = Condition | ElemMatch | And | Or | Not


def all_of(nodes: list[Node]) -> Node:
    flat = [leaf for node in nodes for leaf in (node.children if isinstance(node, And) else (node,))]
    return flat[0] if len(flat) == 1 else And(tuple(flat))


def any_of(nodes: list[Node]) -> Node:
    flat = [leaf for node in nodes for leaf in (node.children if isinstance(node, Or) else (node,))]
    return flat[0] if len(flat) == 1 else Or(tuple(flat))


def negated(node: Node) -> Node:
    return node.child if isinstance(node, Not) else Not(node)

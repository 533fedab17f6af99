"""The text of a payload, and where each part of it came from."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeAlias

from sembus_core.limits import MAX_SPAN_FIELD_CHARS
from sembus_core.prose import is_code, is_prose
from sembus_core.protocol.passages import Passage, Span

# A last key or position and the path before it. Paths are spelled out only when they are cited,
# because a long key over many strings would take their product in memory.
_Path: TypeAlias = "tuple[_Path, str | int] | None"

_SPAN_FIELDS_CHARS = 16 * MAX_SPAN_FIELD_CHARS  # in one passage, however many strings it has
_SHORTEST_FIELD = 32


@dataclass(frozen=True, slots=True)
class Text:
    """A payload's strings joined by spaces. Empty when there are none but blank ones."""

    joined: str
    parts: tuple[tuple[_Path, int, int], ...]  # each string's path, and its start and end in `joined`

    def passage(self, start: int, end: int, chunk: int = 0) -> Passage:
        """Cite `joined[start:end]`."""
        low = bisect.bisect_right(self.parts, start, key=lambda part: part[2])
        parts = self.parts[low : bisect.bisect_left(self.parts, end, key=lambda part: part[1])]
        room = max(_SHORTEST_FIELD, min(MAX_SPAN_FIELD_CHARS, _SPAN_FIELDS_CHARS // max(len(parts), 1)))
        spans = [
            Span(field=_dotted(path, room), start=max(start, first) - first, end=min(end, last) - first)
            for path, first, last in parts
        ]
        return Passage(text=self.joined[start:end], spans=spans, chunk=chunk)


def text_of(payload: dict[str, Any], fields: Sequence[str] | None = None) -> Text:
    """Every string at or under the dotted paths `fields` (by default everywhere), once, in their order."""
    if fields is None:
        found = list(_strings(payload, None))
    else:
        ranked = _selected(payload, None, [_tree_of(tuple(fields))], _UNSELECTED)
        found = [(path, string) for _, path, string in sorted(ranked, key=lambda each: each[0])]
    return _joined(found)


def meaning_of(payload: dict[str, Any], fields: Sequence[str] | None = None) -> Text:
    """The text that is compared by meaning: that of `fields`, or else the payload's prose.

    Beside prose, labels such as an id, an address or a plan's name are left out. A payload of labels
    alone keeps those that are words.
    """
    if fields is not None:
        return text_of(payload, fields)
    found = list(_strings(payload, None))
    if len(found) < 2:
        return _joined(found)
    prose = [(path, string) for path, string in found if is_prose(_key_of(path), string)]
    return _joined(prose or [(path, string) for path, string in found if not is_code(string)] or found)


def _key_of(path: _Path) -> str:
    """The last key, passing over positions in lists."""
    while path:
        path, step = path
        if isinstance(step, str):
            return step
    return ""


def _joined(found: Sequence[tuple[_Path, str]]) -> Text:
    parts = []
    start = 0
    for path, string in found:
        parts.append((path, start, start + len(string)))
        start += len(string) + 1
    return Text(" ".join([string for _, string in found]), tuple(parts))


def _dotted(path: _Path, room: int) -> str:
    """The path as text; a longer one keeps its end."""
    text = None
    while path and len(text or "") <= room:
        path, step = path
        last = str(step)[-room - 1 :]
        text = last if text is None else f"{last}.{text}"
    assert text is not None
    return text if len(text) <= room else f"…{text[1 - room :]}"


def _strings(value: Any, path: _Path) -> Iterator[tuple[_Path, str]]:
    if isinstance(value, str):
        if value and not value.isspace():
            yield path, value
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _strings(item, (path, step))


_UNSELECTED = 1 << 62
# Positions are optional, so in lists within lists the ways to read the paths double with each level.
_READINGS = 16


@dataclass(eq=False, slots=True)
class _Fields:
    """Dotted paths as a tree of their parts, so that one walk of the payload serves them all."""

    rank: int = _UNSELECTED  # the place in `fields` of the path that ends here
    below: dict[str, "_Fields"] = field(default_factory=dict)

    def under(self, key: str) -> Iterator["_Fields"]:
        node = self
        for part in key.split("."):  # a key may hold dots, as column names do
            if part not in node.below:
                return
            node = node.below[part]
        yield node


@lru_cache(maxsize=64)
def _tree_of(fields: tuple[str, ...]) -> _Fields:
    root = _Fields()
    for rank, path in enumerate(fields):
        node = root
        for part in path.removesuffix(".").split(".") if path else ():
            node = node.below.setdefault(part, _Fields())
        node.rank = min(node.rank, rank)
    return root


def _selected(value: Any, path: _Path, nodes: list[_Fields], rank: int) -> Iterator[tuple[int, _Path, str]]:
    """The strings under `value` that a path selects, each with the rank of the first that does."""
    rank = min([rank, *(node.rank for node in nodes)])
    nodes = [*dict.fromkeys(node for node in nodes if node.below)][:_READINGS]
    if not nodes or not isinstance(value, dict | list):
        if rank != _UNSELECTED:
            yield from ((rank, *found) for found in _strings(value, path))
    elif isinstance(value, dict):
        for key, item in value.items():
            below = [under for node in nodes for under in node.under(key)]
            if below or rank != _UNSELECTED:
                yield from _selected(item, (path, key), below, rank)
    else:  # a path may name a position, or pass through every element
        for index, item in enumerate(value):
            at_position = [node.below[str(index)] for node in nodes if str(index) in node.below]
            yield from _selected(item, (path, index), [*at_position, *nodes], rank)

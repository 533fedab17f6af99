"""The text of a payload that carries meaning, and where each part of it came from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sembus_core.protocol.passages import Passage, Span


@dataclass(frozen=True, slots=True)
class Text:
    """A payload's strings joined by spaces. Empty when there are none but blank ones."""

    joined: str
    parts: tuple[tuple[str, int, int], ...]  # each string's dotted path, and its start and end in `joined`

    def passage(self, start: int, end: int, chunk: int = 0) -> Passage:
        """Cite `joined[start:end]`."""
        spans = [
            Span(field=field, start=max(start, first) - first, end=min(end, last) - first)
            for field, first, last in self.parts
            if first < end and start < last
        ]
        return Passage(text=self.joined[start:end], spans=spans, chunk=chunk)


def text_of(payload: dict[str, Any], fields: Sequence[str] | None = None) -> Text:
    """Every string at or under the dotted paths `fields` (by default everywhere), in order."""
    strings = []
    parts = []
    start = 0
    for field in ("",) if fields is None else fields:
        for path, string in _strings(payload, field, ""):
            strings.append(string)
            parts.append((path, start, start + len(string)))
            start += len(string) + 1
    return Text(" ".join(strings), tuple(parts))


def _strings(value: Any, rest: str, path: str) -> Iterator[tuple[str, str]]:
    """The strings under `value`, which is at `path`, that the remaining path `rest` selects."""
    if isinstance(value, str):
        if not rest and value and not value.isspace():
            yield path[1:], value
    elif isinstance(value, dict):
        for key, item in value.items():
            # Comparing prefixes rather than splitting lets a key hold dots, as column names do.
            if not rest or rest == key or rest.startswith(f"{key}."):
                yield from _strings(item, rest[len(key) + 1 :], f"{path}.{key}")
    elif isinstance(value, list):
        head, _, tail = rest.partition(".")
        for index, item in enumerate(value):
            yield from _strings(item, tail if head == str(index) else rest, f"{path}.{index}")

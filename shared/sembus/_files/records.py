"""What a reader yields, and how a column is found by name."""

import json
import re
import reprlib
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeAlias, TypeVar

from sembus_core.errors import TooLarge

T = TypeVar("T")

# Receives each remark about a file that was read, such as a skipped title.
Report: TypeAlias = Callable[[str], None]


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    fields: dict[str, Any]

    def value(self, column: str) -> Any:
        """A column that was named to the reader, which may be a dotted path."""
        if column in self.fields:
            return self.fields[column]
        value: Any = self.fields
        for part in column.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        return value

    def text(self, column: str) -> str:
        """The same as trimmed text, which is empty for null."""
        value = self.value(column)
        if value is None:
            return ""
        return value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@dataclass(frozen=True, slots=True)
class BadRow:
    line: int
    reason: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.reason}"


def at_most(items: Iterable[T], limit: int | None) -> list[T]:
    """All the items. With more than `limit`, reading stops at once."""
    taken = list(items if limit is None else islice(items, limit + 1))
    if limit is not None and len(taken) > limit:
        raise TooLarge("it has too many rows; split it")
    return taken


def loose(name: str) -> str:
    """The form in which `Ticket ID`, `ticket_id` and `ticket-id` are one name."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def spellings(wanted: str, names: Iterable[str]) -> list[str]:
    """The names that could be the wanted one. An exact match hides the others."""
    names = list(names)
    return [name for name in names if name == wanted] or [n for n in names if loose(n) == loose(wanted)]


def listed(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(map(reprlib.repr, names[:12])) + (", ..." if len(names) > 12 else "")

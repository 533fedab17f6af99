"""Rows of text with a label each, as `sembus calibrate` reads them."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from sembus._files.records import BadRow, Report, Row, listed, loose
from sembus._files.rows import read_rows
from sembus_core.errors import InvalidInput, TooLarge
from sembus_core.limits import MAX_QUERY_CHARS
from sembus_core.protocol.artifacts import digest
from sembus_core.protocol.names import is_name
from sembus_core.protocol.subscriptions import RESERVED_NAMES


@dataclass(frozen=True, slots=True)
class Labelled:
    line: int
    text: str
    label: str | None  # None: the text belongs to nobody


def read_labelled(
    source: str | Path,
    *,
    text: str = "text",
    label: str = "label",
    nobody: str | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    report: Report = lambda remark: None,
) -> list[Labelled]:
    """Distinct texts with one label each. Labels that differ only in case or separators are one."""
    if loose(text) == loose(label):
        raise InvalidInput(f"the text and the label are both column {text!r}; name two columns")
    rows = read_rows(
        source, format=format, encoding=encoding, columns=[text, label], numbers=False, report=report
    )
    spelling: dict[str, str | None] = {} if nobody is None else {loose(nobody): None}
    found = []
    blank = []
    unlabelled = []
    for row in rows:
        if isinstance(row, BadRow):
            raise InvalidInput(f"{rows.name}: {row}")
        _check(rows.name, row, text, label)
        name = row.text(label)
        if not row.text(text):
            blank.append(row.line)
        elif not name and loose(name) not in spelling:
            unlabelled.append(row.line)
        else:
            found.append(Labelled(row.line, row.text(text), spelling.setdefault(loose(name), name)))
    if blank:
        report(f"{rows.name}: left out for having no text: {spelt_lines(blank)}")
    if unlabelled:
        report(
            f"{rows.name}: left out, having no label (--none '' gives them to nobody): "
            f"{spelt_lines(unlabelled)}"
        )
    labels = [name for name in spelling.values() if name is not None]
    if nobody is not None and labels and all(row.label is not None for row in found):
        raise InvalidInput(
            f"{rows.name}: no row has the label {nobody!r}; give --none one of {listed(labels)}"
        )
    found = _distinct(found, lambda remark: report(f"{rows.name}: {remark}"))
    if all(row.label is None for row in found):
        raise InvalidInput(f"{rows.name}: no row has both a text and a label; give at least one")
    return found


def _check(name: str, row: Row, text: str, label: str) -> None:
    if isinstance(row.value(label), list | dict):
        raise InvalidInput(f"{name}: line {row.line}: the label is a list or an object; give one label a row")
    if len(row.text(text)) > MAX_QUERY_CHARS:
        raise TooLarge(
            f"{name}: line {row.line}: an example has at most {MAX_QUERY_CHARS:,} characters; shorten it"
        )


def _distinct(rows: list[Labelled], report: Report) -> list[Labelled]:
    """A repeated text would be tested against itself, and one with two labels teaches nothing."""
    labels_of = Counter(text for text, _ in {(row.text, row.label) for row in rows})
    torn = [row.line for row in rows if labels_of[row.text] > 1]
    if torn:
        report(f"left out for giving one text different labels: {spelt_lines(torn)}")
    first: dict[str, Labelled] = {}
    agreed = [row for row in rows if labels_of[row.text] == 1]
    repeats = [row.line for row in agreed if first.setdefault(row.text, row) is not row]
    if repeats:
        report(f"left out for repeating an earlier row: {spelt_lines(repeats)}")
    return list(first.values())


def spelt_lines(numbers: list[int]) -> str:
    more = f" and {len(numbers) - 8:,} more" if len(numbers) > 8 else ""
    return f"line{'s' if len(numbers) > 1 else ''} {', '.join(map(str, numbers[:8]))}{more}"


def names_for(labels: list[str]) -> dict[str, str]:
    """A different valid subscription name for each label, which is the label itself where it can be."""
    plain = {label: _plain_name(label) for label in labels}
    uses = Counter(plain.values())
    return {
        label: name
        if name and name not in RESERVED_NAMES and (uses[name] == 1 or name == label)
        else f"{name[:55] or 'label'}-{digest(label)[:8]}"
        for label, name in plain.items()
    }


def _plain_name(label: str) -> str:
    if is_name(label):
        return label
    letters = "".join(c for c in unicodedata.normalize("NFKD", label) if not unicodedata.combining(c))
    return re.sub(r"[^A-Za-z0-9_-]+", "_", letters).strip("_")[:64]


def query_for(label: str) -> str | None:
    """The label as words, unless it is a code such as `3` or `yes`, which says nothing of the texts."""
    words = " ".join(re.sub(r"[_-]+|(?<=[a-z])(?=[A-Z])", " ", label).split())
    wordless = not re.search(r"[^\W\d]{3}", words) or words.casefold() in ("yes", "true", "false")
    return None if wordless else words

"""Labelled rows as `sembus eval` reads them: what `publish` would make of each, and who should get it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sembus._files.records import BadRow, Report, Row, loose
from sembus._files.rows import read_rows
from sembus_core.errors import InvalidInput
from sembus_core.protocol.artifacts import check_payload


@dataclass(frozen=True, slots=True)
class Columns:
    """Those that say something about a row, and so are no part of its payload."""

    label: str = "label"
    thread: str = "thread"
    reply: str = "reply"


@dataclass(frozen=True, slots=True)
class TrialRow:
    line: int
    payload: dict[str, Any]
    labels: tuple[str, ...]  # as they are spelt; several for a message with several requests
    thread: str | None
    reply: str | None


def read_trial_rows(
    source: str | Path,
    columns: Columns,
    text: Sequence[str] = (),
    *,
    format: str | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    report: Report = lambda remark: None,
) -> list[TrialRow]:
    """All the rows. A bad one raises InvalidInput, since a figure without it would be another figure."""
    if loose(columns.label) in map(loose, text):
        raise InvalidInput(f"the text and the label are both column {columns.label!r}; name two columns")
    rows = read_rows(
        source,
        format=format,
        encoding=encoding,
        columns=[columns.label],
        optional=text,
        if_present=[columns.thread, columns.reply],
        decimal=decimal,
        report=report,
    )
    found = []
    for row in rows:
        if isinstance(row, BadRow):
            raise InvalidInput(f"{rows.name}: {row}")
        try:
            found.append(_trial_row(row, columns))
        except InvalidInput as error:
            raise type(error)(f"{rows.name}: line {row.line}: {error}") from None
    return found


def _trial_row(row: Row, columns: Columns) -> TrialRow:
    label = row.value(columns.label)
    if isinstance(label, dict):
        raise InvalidInput("the label is an object; give a member's name, or a list of names")
    labels = [str(each).strip() for each in label] if isinstance(label, list) else [row.text(columns.label)]
    thread = row.text(columns.thread) or None
    payload = row.fields
    for column in (columns.label, columns.thread, columns.reply):
        payload = _without(payload, column)
    check_payload(payload)
    return TrialRow(row.line, payload, tuple(labels), thread, row.text(columns.reply) or None)


def _without(fields: dict[str, Any], column: str) -> dict[str, Any]:
    """The column may be a dotted path."""
    first, _, rest = column.partition(".")
    if column not in fields and rest and isinstance(fields.get(first), dict):
        return fields | {first: _without(fields[first], rest)}
    return {name: value for name, value in fields.items() if name != column}

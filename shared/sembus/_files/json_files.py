"""JSON and JSON Lines, with the line on which each row starts."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sembus._files.records import BadRow, Row, at_most, listed, spellings
from sembus_core.errors import InvalidInput, TooLarge

_SPACE = re.compile(r"[ \t\r\n]*")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_DECODER = json.JSONDecoder()


def _finite(text: str) -> float:
    value = float(text)
    if not math.isfinite(value):
        raise ValueError(f"{text[:20]} is not a number that JSON can hold; write null or text")
    return value


_STRICT = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


def json_lines(lines: Iterable[str]) -> Iterator[Row | BadRow]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            yield _row(number, line)


def json_document(text: str, limit: int | None) -> list[Row | BadRow]:
    """The elements of an array, or else each value that starts a line, as jq prints them."""
    rows = []
    line = 1
    counted = 0
    try:
        for start, end in at_most(_spans(text), limit):
            line += text.count("\n", counted, start)
            counted = start
            rows.append(_row(line, text[start:end]))
    except json.JSONDecodeError as error:
        raise InvalidInput(
            f"line {error.lineno} is not JSON ({error.msg}, column {error.colno}); mend it, or name "
            "another --format"
        ) from None
    except TooLarge:
        raise
    except (RecursionError, ValueError):
        raise InvalidInput(f"a value after line {line} is nested too deep or is too long a number") from None
    return rows


def is_json(line: str) -> bool:
    try:
        _DECODER.decode(line)
    except (RecursionError, ValueError):
        return False
    return True


def _spans(text: str) -> Iterator[tuple[int, int]]:
    def skip(at: int) -> int:
        space = _SPACE.match(text, at)
        assert space
        return space.end()

    at = skip(0)
    while at < len(text):
        if text[at] == "[":
            at = skip(at + 1)
            more = not text.startswith("]", at)
            while more:
                end = _DECODER.raw_decode(text, at)[1]
                yield at, end
                at = skip(end)
                more = text.startswith(",", at)
                if more:
                    at = skip(at + 1)
            if not text.startswith("]", at):
                raise json.JSONDecodeError("Expecting ',' or ']'", text, at)
            end = at + 1
        else:
            end = _DECODER.raw_decode(text, at)[1]
            yield at, end
        at = skip(end)
        if at < len(text) and "\n" not in text[end:at]:
            raise json.JSONDecodeError("Extra data", text, at)


def _row(line: int, text: str) -> Row | BadRow:
    try:
        value = _STRICT.decode(text)
        if _SURROGATE_ESCAPE.search(text):
            json.dumps(value, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        return BadRow(line, f"it is not JSON ({error.msg}, column {error.pos + 1}); mend it")
    except UnicodeEncodeError:
        return BadRow(line, "it has half of a surrogate pair, which is not text; mend the \\u escape")
    except RecursionError:
        return BadRow(line, "it is nested too deep; flatten it")
    except ValueError as error:
        return BadRow(line, str(error))
    if isinstance(value, dict):
        return Row(line, value)
    return Row(line, {"text" if isinstance(value, str) else "value": value})


def with_columns(row: Row, columns: Sequence[str], optional: Sequence[str] = ()) -> Row | BadRow:
    """The row with the named fields spelled as named. It may lack the `optional` ones."""
    for column in columns:
        if column in row.fields:
            continue
        holder: Any = row.fields
        for part in [column] if spellings(column, holder) else column.split("."):
            found = spellings(part, holder) if isinstance(holder, dict) else []
            if len(found) > 1:
                return BadRow(row.line, f"{listed(found)} could each be {column!r}; name one exactly")
            if not found and column in optional:
                break
            if not found:
                return BadRow(row.line, f"it has no field {column!r}, only {listed(row.fields) or 'nothing'}")
            if found[0] != part:
                # Rebuilt in order, since the order of fields is the order of an artifact's text.
                items = [(part if name == found[0] else name, value) for name, value in holder.items()]
                holder.clear()
                holder.update(items)
            holder = holder[part]
    return row

"""Options that several commands take, and the parsing of their values."""

import json
from collections.abc import Iterable
from typing import Annotated, Any

import typer

from sembus_core.errors import InvalidInput

Where = Annotated[
    list[str] | None,
    typer.Option(
        "--where",
        metavar="FILTER",
        help="""A filter as JSON, such as `'{"total": {"$gt": 9}}'`, or FIELD=VALUE. Can be repeated.""",
    ),
]
Owner = Annotated[str | None, typer.Option(metavar="AGENT", help="Another agent's; for operators.")]
Producer = Annotated[str | None, typer.Option(metavar="AGENT", help="Who published it. Default: this agent.")]
Encoding = Annotated[
    str, typer.Option("--encoding", help="The file's encoding, such as cp1252, utf-16 or shift_jis.")
]
Format = Annotated[
    str | None,
    typer.Option(
        "--format", help="csv, tsv, json, jsonl or text. Default: by the file's name or first line."
    ),
]


def duration(flag: str, help: str, panel: str | None = None) -> Any:
    """An option whose value is in seconds, however it was spelt."""
    return typer.Option(flag, metavar="DURATION", parser=_seconds, help=help, rich_help_panel=panel)


def _seconds(text: str) -> float:
    from sembus_core.protocol.durations import seconds

    try:
        value = seconds(text)
        if not value >= 0:
            raise InvalidInput("a duration is 0 or more")
    except InvalidInput as error:
        raise typer.BadParameter(f"{error}.") from None
    return value


def parse_where(values: Iterable[str] | None) -> dict[str, Any] | None:
    """The checked filter that the --where options give together."""
    from sembus_core.filters import compile_filter

    filters = [_one_filter(value) for value in values or ()]
    if not filters:
        return None
    where = filters[0] if len(filters) == 1 else {"$and": filters}
    compile_filter(where)
    return where


def parse_json(text: str, option: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InvalidInput(
            f"{option} is not JSON ({error.msg} at character {error.pos + 1}); put names and text in "
            "double quotes, and the whole in single quotes"
        ) from None
    except (RecursionError, ValueError):
        raise InvalidInput(f"{option} is nested too deep or holds too long a number; simplify it") from None


def parse_payload(text: str) -> Any:
    """A JSON object, or else a plain text."""
    return parse_json(text, "the payload") if text.lstrip().startswith("{") else text


def _one_filter(text: str) -> dict[str, Any]:
    if text.lstrip().startswith("{"):
        where: dict[str, Any] = parse_json(text, "--where")
        return where
    field, equals, value = (part.strip() for part in text.partition("="))
    if not (field and equals) or field[-1] in "<>!~" or value.startswith("="):
        raise InvalidInput("""--where takes FIELD=VALUE, or JSON such as '{"total": {"$gte": 100}}'""")
    try:
        parsed = parse_json(value, "--where")
    except InvalidInput:
        return {field: value}
    # On a command line 42 may mean the number or the text.
    return {field: {"$in": [parsed, value]} if isinstance(parsed, int | float) else parsed}

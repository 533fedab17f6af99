"""The options that say what a subscription wants, for the commands that declare or try one."""

from typing import Annotated, Any

import typer

from sembus._cli import options
from sembus_core.errors import InvalidInput

_MEANING = "Meaning"
_CHECKS = "Cheap checks"


def _option(panel: str, flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, rich_help_panel=panel)


Types = Annotated[list[str] | None, _option(_CHECKS, "--type", "TYPE", "Any of these. Default: all.")]
FromAgents = Annotated[list[str] | None, _option(_CHECKS, "--from", "AGENT", "Any of these producers.")]
Tags = Annotated[list[str] | None, _option(_CHECKS, "--tag", "TAG", "Any of these tags.")]
Where = Annotated[list[str] | None, _option(_CHECKS, "--where", "FILTER", "JSON, or FIELD=VALUE.")]
Match = Annotated[list[str] | None, _option(_MEANING, "--match", "TEXT", "All of these must match.")]
Exclude = Annotated[list[str] | None, _option(_MEANING, "--exclude", "TEXT", "Any of these vetoes.")]
Threshold = Annotated[
    float | None, _option(_MEANING, "--threshold", "0..1", "Default: 0.4, or fitted to the examples.")
]
Field = Annotated[str | None, _option(_MEANING, "--field", "PATH", "The one field that the queries read.")]
Examples = Annotated[list[str] | None, _option(_MEANING, "--example", "TEXT", "One that belongs.")]
CounterExamples = Annotated[
    list[str] | None, _option(_MEANING, "--counter-example", "TEXT", "One that does not.")
]
ExamplesField = Annotated[
    str | None,
    _option(_MEANING, "--examples-field", "PATH", "The one field that examples are compared with."),
]
Group = Annotated[
    str | None, _option(_MEANING, "--group", "NAME", "Compete: only the best member gets an artifact.")
]


def conditions(
    *,
    from_agents: list[str] | None,
    tags: list[str] | None,
    where: list[str] | None,
    match: list[str] | None,
    exclude: list[str] | None,
    threshold: float | None,
    field: str | None,
    examples: list[str] | None,
    counter_examples: list[str] | None,
    group: str | None,
    examples_field: str | None = None,
) -> dict[str, Any]:
    """The options as keywords of `Bus.subscribe` and `Bus.backtest`."""
    if field is not None and not (match or exclude):
        raise InvalidInput("--field has nothing to apply to; add a --match or an --exclude")
    return {
        "from_agents": from_agents or None,
        "tags": tags or None,
        "where": options.parse_where(where),
        "semantic_match": _queries(match, field, "--match"),
        "semantic_exclude": _queries(exclude, field, "--exclude"),
        "semantic_threshold": threshold,
        "examples": examples or None,
        "counter_examples": counter_examples or None,
        "examples_field": examples_field,
        "group": group,
    }


def _queries(texts: list[str] | None, field: str | None, option: str) -> list[dict[str, Any]] | None:
    queries = [
        options.parse_json(text, option) if text.startswith("{") else {"query": text} for text in texts or ()
    ]
    return [{"field": field} | query for query in queries] or None

"""sembus subscribe, apply, subscriptions and unsubscribe"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from sembus._cli import options, output
from sembus._cli.running import asynchronous, connect
from sembus.errors import InvalidInput, SembusError

if TYPE_CHECKING:
    from sembus._files.declarations import Declarations
    from sembus._wire.subscriptions import Query, SubscriptionInfo, SubscriptionSpec

app = typer.Typer()

_MEANING, _CHECKS, _DELIVERY = "Meaning", "Cheap checks", "Delivery"


def _option(panel: str, flag: str, metavar: str | None, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, rich_help_panel=panel)


@app.command()
@asynchronous
async def subscribe(
    name: str,
    type: Annotated[
        list[str] | None, _option(_CHECKS, "--type", "TYPE", "Any of these. Default: all.")
    ] = None,
    from_agents: Annotated[
        list[str] | None, _option(_CHECKS, "--from", "AGENT", "Any of these producers.")
    ] = None,
    tags: Annotated[list[str] | None, _option(_CHECKS, "--tag", "TAG", "Any of these tags.")] = None,
    where: Annotated[list[str] | None, _option(_CHECKS, "--where", "FILTER", "JSON, or FIELD=VALUE.")] = None,
    match: Annotated[
        list[str] | None, _option(_MEANING, "--match", "TEXT", "All of these must match.")
    ] = None,
    exclude: Annotated[
        list[str] | None, _option(_MEANING, "--exclude", "TEXT", "Any of these vetoes.")
    ] = None,
    threshold: Annotated[
        float | None, _option(_MEANING, "--threshold", "0..1", "Default: 0.4, or fitted to the examples.")
    ] = None,
    field: Annotated[
        str | None, _option(_MEANING, "--field", "PATH", "The one field that the queries read.")
    ] = None,
    examples: Annotated[list[str] | None, _option(_MEANING, "--example", "TEXT", "One that belongs.")] = None,
    counter_examples: Annotated[
        list[str] | None, _option(_MEANING, "--counter-example", "TEXT", "One that does not.")
    ] = None,
    group: Annotated[
        str | None, _option(_MEANING, "--group", "NAME", "Compete: only the best member gets an artifact.")
    ] = None,
    start: Annotated[
        str, _option(_DELIVERY, "--start", "WHEN", "now, beginning or an ISO 8601 time.")
    ] = "now",
    on_degraded: Annotated[
        str, _option(_DELIVERY, "--on-degraded", "wait|deliver", "What to do while the embedder is down.")
    ] = "wait",
    ack_wait: Annotated[
        float | None,
        _option(_DELIVERY, "--ack-wait", "SECONDS", "Repeat a delivery after this. Default: 30."),
    ] = None,
    self_trigger: Annotated[
        bool, _option(_DELIVERY, "--self-trigger", None, "Also match what its own handler publishes.")
    ] = False,
) -> None:
    """Declare a durable subscription, or update it.

    `--match` and `--exclude` also take a query with settings of its own, as in
    `'{"query": "refund", "threshold": 0.5, "field": "subject"}'`.
    """
    if field is not None and not (match or exclude):
        raise InvalidInput("--field has nothing to apply to; add a --match or an --exclude")
    conditions: dict[str, Any] = {
        "from_agents": from_agents or None,
        "tags": tags or None,
        "where": options.parse_where(where),
        "semantic_match": _queries(match, field, "--match"),
        "semantic_exclude": _queries(exclude, field, "--exclude"),
        "semantic_threshold": threshold,
        "examples": examples,
        "counter_examples": counter_examples,
        "group": group,
        "start": start,
        "on_degraded": on_degraded,
        "ack_wait": ack_wait,
        "self_trigger": self_trigger,
    }
    async with connect() as bus:
        subscription = await bus.subscribe(name, type or None, **conditions)
    output.say(f"Subscribed {name}. To receive: sembus tail {name}", subscription.spec)


def _queries(texts: list[str] | None, field: str | None, option: str) -> list[dict[str, Any]] | None:
    queries = [
        options.parse_json(text, option) if text.startswith("{") else {"query": text} for text in texts or ()
    ]
    return [{"field": field} | query for query in queries] or None


@app.command()
def apply(
    file: Annotated[str, typer.Argument(metavar="FILE", help="Subscriptions as YAML; - is stdin.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the file, and change nothing.")] = False,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Declare the subscriptions of a YAML file.

    The whole file is checked before anything changes. Subscriptions that it does not name stay.
    """
    from sembus._files.declarations import read_declarations

    declared = read_declarations(file, encoding=encoding)
    if not dry_run:
        _declare(declared)
    what = output.count(len(declared.subscriptions), "subscription")
    if declared.admissions:
        what += f" and {output.count(len(declared.admissions), 'admission')}"
    output.say(
        f"The file is valid, and holds {what}." if dry_run else f"Applied {what}.",
        {"subscriptions": declared.subscriptions, "admissions": declared.admissions, "applied": not dry_run},
    )


@asynchronous
async def _declare(declared: "Declarations") -> None:
    async with connect() as bus:
        with output.progress("Subscribing", len(declared.subscriptions)) as advance:
            for done, spec in enumerate(declared.subscriptions):
                try:
                    await bus.subscribe(**spec.model_dump(exclude_unset=True))
                except SembusError as error:
                    applied = f" (the {done:,} before it are applied)" if done else ""
                    raise type(error)(f"subscription {spec.name!r}: {error}{applied}") from None
                advance(1)
        # These come last, because a group exists only once it has a member.
        for admission in declared.admissions:
            await bus.admit(admission.group, admission.agent)


@app.command()
@asynchronous
async def subscriptions(
    all_agents: Annotated[bool, typer.Option("--all", help="Every agent's; for operators.")] = False,
) -> None:
    """List subscriptions, with the deliveries that wait for each."""
    async with connect() as bus:
        found = await bus.subscriptions(all_agents=all_agents)
    columns: output.Columns[SubscriptionInfo] = {
        **({"agent": "agent"} if all_agents else {}),
        "name": "name",
        "type": lambda info: info.spec.type or "any",
        "meaning": _meaning,
        "checks": lambda info: _checks(info.spec),
        "group": "spec.group",
        "pending": "pending",
    }
    output.show(found, columns, empty=f"{bus.agent} has no subscriptions; add one with `sembus subscribe`.")


def _meaning(info: "SubscriptionInfo") -> list[str]:
    spec = info.spec

    def phrase(query: "Query") -> str:
        threshold = spec.semantic_threshold if query.threshold is None else query.threshold
        place = f" in {query.field}" if query.field else ""
        return f'"{query.query}"{place}' + ("" if threshold is None else f" at {threshold:g}")

    parts = [phrase(query) for query in spec.semantic_match or ()]
    parts += [f"not {phrase(query)}" for query in spec.semantic_exclude or ()]
    if taught := len(spec.examples) + len(spec.counter_examples) + info.taught:
        parts.append(output.count(taught, "example"))
    return parts


def _checks(spec: "SubscriptionSpec") -> list[str]:
    named = {"from": spec.from_agents, "tagged": spec.tags}
    parts = [f"{word} {' or '.join(names)}" for word, names in named.items() if names]
    return [*parts, output.to_json(spec.where)] if spec.where else parts


@app.command()
@asynchronous
async def unsubscribe(names: Annotated[list[str], typer.Argument(metavar="NAME...")]) -> None:
    """End subscriptions, with what they were taught and have not handled."""
    async with connect() as bus:
        for name in names:
            await bus.unsubscribe(name)
            output.say(f"Unsubscribed {name}.", {"unsubscribed": name})

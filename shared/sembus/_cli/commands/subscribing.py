"""sembus subscribe, apply, subscriptions and unsubscribe"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from sembus._cli import conditions, options, output
from sembus._cli.running import asynchronous, connect
from sembus_core.errors import SembusError

if TYPE_CHECKING:
    from sembus._files.declarations import Declarations
    from sembus_core.protocol.subscriptions import Query, SubscriptionInfo, SubscriptionSpec

app = typer.Typer()


def _delivery(flag: str, metavar: str | None, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, rich_help_panel="Delivery")


@app.command()
@asynchronous
async def subscribe(
    name: Annotated[str, typer.Argument(help="Letters, digits, `_` and `-`.")],
    type: conditions.Types = None,
    from_agents: conditions.FromAgents = None,
    tags: conditions.Tags = None,
    where: conditions.Where = None,
    match: conditions.Match = None,
    exclude: conditions.Exclude = None,
    threshold: conditions.Threshold = None,
    field: conditions.Field = None,
    examples: conditions.Examples = None,
    counter_examples: conditions.CounterExamples = None,
    group: conditions.Group = None,
    start: Annotated[str, _delivery("--start", "WHEN", "now, beginning or an ISO 8601 time.")] = "now",
    on_degraded: Annotated[
        str, _delivery("--on-degraded", "wait|deliver", "What to do while the embedder is down.")
    ] = "wait",
    ack_wait: Annotated[
        float | None, _delivery("--ack-wait", "SECONDS", "Repeat a delivery after this. Default: 30.")
    ] = None,
    self_trigger: Annotated[
        bool, _delivery("--self-trigger", None, "Also match what its own handler publishes.")
    ] = False,
) -> None:
    """Declare a durable subscription, or update it.

    Repeat an option to give several values. `--match` and `--exclude` also take a query with settings of
    its own, as in `'{"query": "refund", "threshold": 0.5, "field": "subject"}'`.
    """
    wanted = conditions.conditions(
        from_agents=from_agents,
        tags=tags,
        where=where,
        match=match,
        exclude=exclude,
        threshold=threshold,
        field=field,
        examples=examples,
        counter_examples=counter_examples,
        group=group,
    )
    wanted |= {"start": start, "on_degraded": on_degraded, "ack_wait": ack_wait, "self_trigger": self_trigger}
    async with connect() as bus:
        subscription = await bus.subscribe(name, type or None, **wanted)
    output.say(f"Subscribed {name}. To receive: sembus tail {name}", subscription.spec)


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

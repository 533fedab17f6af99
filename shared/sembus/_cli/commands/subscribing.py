"""sembus subscribe, update, pause, resume, subscriptions and unsubscribe"""

import textwrap
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sembus._cli import declaring, options, output
from sembus._cli.running import asynchronous, connect
from sembus_core.errors import InvalidInput

if TYPE_CHECKING:
    from sembus_core.protocol.subscriptions import Query, SubscriptionInfo, SubscriptionSpec

app = typer.Typer()

_DESCRIPTION_CHARS = 60

Names = Annotated[list[str], typer.Argument(metavar="NAME...", help="The subscriptions.")]
IfRevision = Annotated[
    int | None, typer.Option(metavar="N", help="Only if it is at this revision; 0 if it must be new.")
]


@app.command()
@declaring.declares
@asynchronous
async def subscribe(
    keywords: dict[str, Any],
    name: Annotated[str, typer.Argument(help="Letters, digits, `_` and `-`.")],
    start: Annotated[
        str, declaring.option(declaring.DELIVERY, "--start", "WHEN", "now, beginning or an ISO 8601 time.")
    ] = "now",
    if_revision: IfRevision = None,
) -> None:
    """Declare a durable subscription, or replace its conditions and options. `update` changes a part.

    Examples that are not given stay; `sembus update NAME --clear examples` removes them.

    Repeat an option to give several values. `--match` and `--exclude` also take a query with settings of
    its own, as in `'{"query": "refund", "threshold": 0.5, "field": "subject"}'`.
    """
    from sembus._cli.applying import declare
    from sembus_core.protocol.subscriptions import SubscriptionSpec

    declaring.check_whole(keywords)
    spec = SubscriptionSpec.checked(name=name, start=start, if_revision=if_revision, **keywords)
    async with connect() as bus:
        await declare(bus, spec)
    output.say(f"Subscribed {name}. To receive: sembus tail {name}", spec)


@app.command()
@declaring.declares
@asynchronous
async def update(
    keywords: dict[str, Any],
    name: Annotated[str, typer.Argument(help="The subscription.")],
    clear: Annotated[
        list[str] | None, typer.Option(metavar="FIELD", help="Return this to its default, as in `where`.")
    ] = None,
    owner: options.Owner = None,
    if_revision: IfRevision = None,
) -> None:
    """Change only what is named of a subscription. A list, such as its examples, is replaced whole."""
    from sembus_core.protocol.subscriptions import SUBSCRIPTIONS, UPDATE, ListSubscriptions, UpdateRequest

    cleared = dict.fromkeys(field.replace("-", "_") for field in clear or ())
    both = cleared.keys() & keywords.keys()
    if both:
        raise InvalidInput(f"{min(both)} is both given and cleared; leave one out")
    if not (cleared or keywords):
        raise InvalidInput("nothing to change; give an option, as in --ack-wait 2m, or --clear FIELD")
    async with connect() as bus:
        for key in keywords.keys() & {"join", "batch"}:
            found = await bus._session.call(SUBSCRIPTIONS, ListSubscriptions.checked(name=name, owner=owner))
            keywords[key] = dict(getattr(found.subscriptions[0].spec, key) or {}) | keywords[key]
            if if_revision is None:
                if_revision = found.subscriptions[0].revision
        declaring.check_whole(keywords)
        request = UpdateRequest.checked(
            name=name, owner=owner, if_revision=if_revision, changes=keywords | cleared
        )
        info = await bus._session.call(UPDATE, request)
    output.say(f"Updated {', '.join(request.changes)} of {name}.", info.spec)


@app.command()
@asynchronous
async def pause(names: Names, owner: options.Owner = None) -> None:
    """Let subscriptions go on collecting deliveries, and hand out none."""
    async with connect() as bus:
        for name in names:
            output.say(f"Paused {name}. To go on: sembus resume {name}", await bus.pause(name, owner=owner))


@app.command()
@asynchronous
async def resume(names: Names, owner: options.Owner = None) -> None:
    """Hand out paused subscriptions' deliveries again."""
    async with connect() as bus:
        for name in names:
            output.say(f"Resumed {name}.", await bus.resume(name, owner=owner))


@app.command()
@asynchronous
async def subscriptions(
    all_agents: Annotated[bool, typer.Option("--all", help="Every agent's; for operators.")] = False,
    as_yaml: Annotated[
        bool, typer.Option("--yaml", help="As a file for `sembus apply`, with teachings and schedules.")
    ] = False,
) -> None:
    """List subscriptions, with the deliveries that wait for each, and schedules."""
    from sembus._cli.applying import declarations_of
    from sembus._cli.schedules import show_schedules
    from sembus._files.declarations import as_yaml as written

    if as_yaml and (all_agents or output.wants_json()):
        raise InvalidInput(
            "--yaml writes one agent's file; leave out --all and --json, and choose with --agent"
        )
    async with connect() as bus:
        if as_yaml:
            return output.write(written(await declarations_of(bus)))
        found = await bus.subscriptions(all_agents=all_agents)
        schedules = [] if output.wants_json() else await bus.schedules(all_agents=all_agents)
    columns: output.Columns[SubscriptionInfo] = {
        **({"agent": "agent"} if all_agents else {}),
        "name": "name",
        "type": lambda info: info.spec.type or "any",
        "meaning": _meaning,
        "checks": lambda info: _checks(info.spec),
        "group": "spec.group",
        **({"delivery": _delivery} if any(map(_delivery, found)) else {}),
        **({"open": "open"} if any(info.spec.join or info.spec.batch for info in found) else {}),
        "pending": "pending",
    }
    output.show(found, columns, empty=f"{bus.agent} has no subscriptions; add one with `sembus subscribe`.")
    if schedules:
        output.write("")
        show_schedules(schedules, all_agents)
    return None


def _delivery(info: "SubscriptionInfo") -> list[str]:
    from sembus_core.protocol.durations import spelt

    spec = info.spec
    parts = ["paused"] if info.paused else []
    join = spec.join
    if join:
        within = f" within {spelt(join.within)}" if join.within else ""
        parts.append(f"join by {output.cell(join.by)}{within}")
    batch = spec.batch
    if batch:
        wait = f" or after {spelt(batch.wait)}" if batch.wait else ""
        parts.append(f"batch of {batch.size}{wait}" + (f" by {batch.by}" if batch.by else ""))
    if spec.deadline:
        parts.append(f"to {spec.escalate_to or 'dead'} after {spelt(spec.deadline)}")
    if spec.rate_limit:
        parts.append(f"at most {spec.rate_limit}")
    if spec.max_in_flight:
        parts.append(f"{spec.max_in_flight:,} at a time")
    return parts


def _meaning(info: "SubscriptionInfo") -> list[str]:
    spec = info.spec

    def phrase(query: "Query") -> str:
        threshold = spec.semantic_threshold if query.threshold is None else query.threshold
        place = f" in {query.field}" if query.field else ""
        return f'"{query.query}"{place}' + ("" if threshold is None else f" at {threshold:g}")

    parts = [phrase(query) for query in spec.semantic_match or ()]
    parts += [f"not {phrase(query)}" for query in spec.semantic_exclude or ()]
    if spec.description:
        parts.append(textwrap.shorten(spec.description, _DESCRIPTION_CHARS, placeholder="…"))
    taught = len(spec.examples) + len(spec.counter_examples) + info.taught
    if taught:
        parts.append(
            output.count(taught, "example") + (f" of {spec.examples_field}" if spec.examples_field else "")
        )
    return parts


def _checks(spec: "SubscriptionSpec") -> list[str]:
    named = {"from": spec.from_agents, "tagged": spec.tags}
    parts = [f"{word} {' or '.join(names)}" for word, names in named.items() if names]
    return [*parts, output.to_json(spec.where)] if spec.where else parts


@app.command()
@asynchronous
async def unsubscribe(
    names: Names,
    move_to: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who gets their unfinished deliveries. Default: dead.")
    ] = None,
    owner: options.Owner = None,
) -> None:
    """End subscriptions, with what they were taught."""
    async with connect() as bus:
        for name in names:
            left = await bus.unsubscribe(name, move_to=move_to, owner=owner)
            places = ((left.moved, move_to), (left.dead, "the dead queue"))
            went = [f" {output.count(n, 'delivery', 'deliveries')} went to {to}." for n, to in places if n]
            output.say(f"Unsubscribed {name}.{''.join(went)}", dict(left) | {"unsubscribed": name})

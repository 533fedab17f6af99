"""sembus tail, peek, queue, retry and discard"""

import math
import time
from typing import TYPE_CHECKING, Annotated, cast

import typer

from sembus._cli import options, output
from sembus._cli.running import asynchronous, connect
from sembus_core.errors import InvalidInput

if TYPE_CHECKING:
    from sembus import Bus
    from sembus._client.queues import Selection
    from sembus_core.protocol.deliveries import DeliveryRecord, QueueEntry, QueueName

app = typer.Typer()

Queue = Annotated[str, typer.Argument(metavar="QUEUE", help="unmatched, rejected or dead.")]
Entries = Annotated[list[int] | None, typer.Option("--entry", metavar="SEQUENCE", help="Only this entry.")]
OfSubscription = Annotated[str | None, typer.Option(metavar="NAME", help="In dead: only this one's.")]
OfType = Annotated[str | None, typer.Option("--type", metavar="TYPE", help="Only artifacts of this type.")]

_HEADING = f"{'score':5}  {'type':14}  {'id':24}  text"
_PAGE = 100
_POLL_SECONDS = 0.25


@app.command()
@asynchronous
async def tail(
    name: Annotated[str, typer.Argument(help="A subscription, or unmatched, rejected or dead.")],
    idle: Annotated[
        float | None, options.duration("--idle", "Stop when nothing comes for this long.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Stop after this many.")] = None,
    after: Annotated[
        int, typer.Option(min=0, metavar="SEQUENCE", help="In a built-in queue: start after this entry.")
    ] = 0,
) -> None:
    """Print a subscription's deliveries as they come, or a built-in queue.

    A delivery is acknowledged once it is printed. Reading a built-in queue removes nothing.
    """
    from sembus_core.protocol.subscriptions import RESERVED_NAMES

    patience = math.inf if idle is None else idle
    wanted = math.inf if limit is None else limit
    if after and name not in RESERVED_NAMES:
        raise InvalidInput("--after is for the built-in queues; a subscription keeps its own place")
    async with connect() as bus:
        if name in RESERVED_NAMES:
            await _follow_queue(bus, cast("QueueName", name), after, patience, wanted)
        else:
            await _follow_subscription(bus, name, patience, wanted)


async def _follow_subscription(bus: "Bus", name: str, patience: float, wanted: float) -> None:
    subscription = await bus.subscription(name)
    heading = _HEADING
    while wanted and (deliveries := await subscription.fetch(int(min(wanted, _PAGE)), patience)):
        if heading:
            output.say(heading)
            heading = ""
        for delivery in deliveries:
            _show_delivery(delivery._record)
            await delivery.ack()
        wanted -= len(deliveries)


async def _follow_queue(bus: "Bus", name: "QueueName", after: int, patience: float, wanted: float) -> None:
    import asyncio

    deadline = time.monotonic() + patience
    while wanted:
        entries = await bus.queue(name, after=after, limit=int(min(wanted, _PAGE)))
        for entry in entries:
            _show_entry(entry)
            after = entry.sequence
            deadline = time.monotonic() + patience
        wanted -= len(entries)
        if not entries:
            if time.monotonic() >= deadline:
                return
            await asyncio.sleep(_POLL_SECONDS)


@app.command()
@asynchronous
async def peek(
    name: Annotated[str, typer.Argument(help="The subscription.")],
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many.")] = 100,
    owner: options.Owner = None,
) -> None:
    """Show a subscription's unfinished deliveries, and take none."""
    async with connect() as bus:
        waiting = await bus.peek(name, limit, owner=owner)
    if waiting:
        output.say(_HEADING.replace("  id", f"  {'producer':14}  id"))
    else:
        output.remark(f"Nothing waits for {name}.")
    for record in waiting:
        _show_delivery(record, with_producer=True)


def _show_delivery(record: "DeliveryRecord", with_producer: bool = False) -> None:
    """A line for each artifact. The later members of a join or a batch start with a plus."""
    if output.wants_json():
        output.write(output.to_json(record))
        return
    flag = "(degraded) " if record.degraded else "(partial) " if record.partial else ""
    for position, artifact in enumerate(record.artifacts or [record.artifact]):
        text = output.cell(record.passage.text) if record.passage else output.gist(artifact)
        score = "+" if position else output.cell(record.score) or "-"
        producer = f"{artifact.producer:14}  " if with_producer else ""
        line = f"{score:5}  {artifact.type:14}  {producer}{output.cell(artifact.id):24}  {flag}{text}"
        output.say(line)


def _show_entry(entry: "QueueEntry") -> None:
    artifact = entry.artifact
    if artifact:
        what = f"{artifact.type} {output.cell(artifact.id)} by {artifact.producer}: {output.gist(artifact)}"
    elif entry.members:
        what = f"revisions {output.cell(entry.members)}"
    else:
        what = f"{entry.subject or 'a message'}: {output.cell(entry.body)}"
    output.say(f"{entry.sequence:<5}  {what}", entry)
    place = f"in {entry.subscription} (delivery {entry.delivery_id}): " if entry.subscription else ""
    resolved = f"; resolved, by assigning it to {entry.assigned_to}" if entry.resolved else ""
    output.say(f"{'':5}  {place}{entry.reason}{resolved}")
    for miss in entry.near_misses:
        output.say(f"{'':5}  near {miss.subscription}: {miss.reason}")


@app.command()
@asynchronous
async def queue(
    name: Queue,
    count: Annotated[bool, typer.Option("--count", help="Only say how many there are.")] = False,
    newest_first: Annotated[bool, typer.Option("--newest-first", help="Default: oldest first.")] = False,
    unresolved: Annotated[bool, typer.Option("--unresolved", help="Leave out what was assigned.")] = False,
    subscription: OfSubscription = None,
    type: OfType = None,
    owner: options.Owner = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many to show.")] = 20,
    after: Annotated[int, typer.Option(min=0, metavar="SEQUENCE", help="Only later entries.")] = 0,
    before: Annotated[int | None, typer.Option(min=1, metavar="SEQUENCE", help="Only earlier ones.")] = None,
) -> None:
    """Show or count the entries of a built-in queue."""
    which = cast("QueueName", name)
    selection: Selection = {
        "agent": owner,
        "subscription": subscription,
        "type": type,
        "unresolved": unresolved,
    }
    async with connect() as bus:
        total = await bus.count_queue(which, **selection)
        if count:
            return output.say(str(total), {"queue": name, "count": total})
        entries = await bus.queue(
            which, after=after, before=before, limit=limit, newest_first=newest_first, **selection
        )
    for entry in entries:
        _show_entry(entry)
    if len(entries) == limit < total:
        onward = f"--{'before' if newest_first else 'after'} {entries[-1].sequence}"
        output.remark(f"{limit:,} of {total:,} entries; for more, add {onward}")
    elif not entries:
        output.remark("No entries.")
    return None


@app.command()
@asynchronous
async def retry(
    name: Annotated[
        str | None, typer.Argument(help="One subscription. Default: all of this agent's.")
    ] = None,
    delivery: Annotated[str | None, typer.Option(metavar="ID", help="Only this delivery.")] = None,
    entries: Entries = None,
    owner: options.Owner = None,
) -> None:
    """Send deliveries in the dead queue back to their subscription."""
    async with connect() as bus:
        count = await bus.retry(name, delivery_id=delivery, agent=owner, entries=entries or None)
    output.say(f"Sent back {output.count(count, 'delivery', 'deliveries')}.", {"retried": count})


@app.command()
@asynchronous
async def discard(
    name: Queue,
    entries: Entries = None,
    subscription: OfSubscription = None,
    type: OfType = None,
    owner: options.Owner = None,
    all_agents: Annotated[bool, typer.Option("--all", help="Every agent's; for operators.")] = False,
) -> None:
    """Remove entries of a built-in queue, by default all of this agent's. The artifacts stay."""
    async with connect() as bus:
        count = await bus.discard(
            cast("QueueName", name),
            entries or None,
            agent=owner,
            all_agents=all_agents,
            subscription=subscription,
            type=type,
        )
    output.say(f"Discarded {output.count(count, 'entry', 'entries')}.", {"discarded": count})

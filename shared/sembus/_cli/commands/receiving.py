"""sembus tail, sembus retry"""

import math
import time
from typing import TYPE_CHECKING, Annotated, cast

import typer

from sembus._cli import output
from sembus._cli.running import asynchronous, connect
from sembus_core.errors import InvalidInput

if TYPE_CHECKING:
    from sembus import Artifact, Bus, Delivery
    from sembus_core.protocol.deliveries import QueueEntry, QueueName

app = typer.Typer()

_PAGE = 100
_POLL_SECONDS = 0.25


@app.command()
@asynchronous
async def tail(
    name: Annotated[str, typer.Argument(help="A subscription, or unmatched, rejected or dead.")],
    idle: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="Stop when nothing comes for this long.")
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
    heading = f"{'score':5}  {'type':14}  {'id':24}  text"
    while wanted and (deliveries := await subscription.fetch(int(min(wanted, _PAGE)), patience)):
        for delivery in deliveries:
            if heading:
                output.say(heading)
                heading = ""
            output.say(_delivery_line(delivery), delivery._record)
            await delivery.ack()
        wanted -= len(deliveries)


async def _follow_queue(bus: "Bus", name: "QueueName", after: int, patience: float, wanted: float) -> None:
    import asyncio

    deadline = time.monotonic() + patience
    while wanted:
        entries = await bus.queue(name, after=after, limit=int(min(wanted, _PAGE)))
        for entry in entries:
            _show_entry(entry)
            after, deadline = entry.sequence, time.monotonic() + patience
        wanted -= len(entries)
        if not entries:
            if time.monotonic() >= deadline:
                return
            await asyncio.sleep(_POLL_SECONDS)


def _delivery_line(delivery: "Delivery") -> str:
    artifact = delivery.artifact
    text = output.cell(delivery.passage.text) if delivery.passage else _gist(artifact)
    flag = "(degraded) " if delivery.degraded else ""
    score = output.cell(delivery.score) or "-"
    return f"{score:5}  {artifact.type:14}  {output.cell(artifact.id):24}  {flag}{text}"


def _show_entry(entry: "QueueEntry") -> None:
    if artifact := entry.artifact:
        what = f"{artifact.type} {output.cell(artifact.id)}: {_gist(artifact)}"
    else:
        what = f"{entry.subject or 'a message'}: {output.cell(entry.body)}"
    output.say(f"{entry.sequence:<5}  {what}", entry)
    place = f"in {entry.subscription} (delivery {entry.delivery_id}): " if entry.subscription else ""
    output.say(f"{'':5}  {place}{entry.reason}")
    for miss in entry.near_misses:
        output.say(f"{'':5}  near {miss.subscription}: {miss.reason}")


def _gist(artifact: "Artifact") -> str:
    from sembus_core.text import text_of

    return output.cell(text_of(artifact.payload, artifact.text_fields).joined or artifact.payload)


@app.command()
@asynchronous
async def retry(
    name: Annotated[
        str | None, typer.Argument(help="One subscription. Default: all of this agent's.")
    ] = None,
    delivery: Annotated[str | None, typer.Option(metavar="ID", help="Only this delivery.")] = None,
    owner: Annotated[
        str | None, typer.Option(metavar="AGENT", help="Another agent's; for operators.")
    ] = None,
) -> None:
    """Send deliveries in the dead queue back to their subscription."""
    async with connect() as bus:
        count = await bus.retry(name, delivery_id=delivery, agent=owner)
    output.say(f"Sent back {output.count(count, 'delivery', 'deliveries')}.", {"retried": count})

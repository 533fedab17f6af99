"""sembus trace, sembus assign"""

from typing import Annotated

import typer

from sembus._cli import options, output
from sembus._cli.running import asynchronous, connect

app = typer.Typer()

Id = Annotated[str, typer.Argument(help="The artifact's id.")]


@app.command()
@asynchronous
async def trace(
    id: Id,
    producer: options.Producer = None,
    revision: Annotated[int | None, typer.Option(min=1, help="Default: the current one.")] = None,
    limit: Annotated[
        int, typer.Option(min=0, metavar="N", help="How many artifacts of the chain to open.")
    ] = 50,
) -> None:
    """Draw what led to an artifact, who got it and why, and what it led to.

    This is what was recorded. `explain` says what would happen now.
    """
    from sembus._cli.chain import Chain

    async with connect() as bus:
        found = await bus.trace(id, producer=producer, revision=revision)
        if output.wants_json():
            output.say("", found)
        else:
            output.show_tree(await Chain(bus, limit).around(found))


@app.command()
@asynchronous
async def assign(
    name: Annotated[str, typer.Argument(help="The subscription that is to get it.")],
    id: Id,
    producer: options.Producer = None,
    owner: Annotated[str | None, typer.Option(metavar="AGENT", help="That subscription's agent.")] = None,
    teach: Annotated[bool, typer.Option(help="Also make it an example.")] = True,
) -> None:
    """Deliver an artifact to a subscription, whatever its score, and withdraw it from its group's others."""
    async with connect() as bus:
        done = await bus.assign(name, id, producer=producer, owner=owner, teach=teach)
    parts = [f"Assigned {id} to {name}." if done.delivered else f"{name} already had {id}."]
    parts += [f"Withdrew it from {', '.join(done.withdrawn)}."] if done.withdrawn else []
    parts += [f"Taught {name} an example."] if done.taught else []
    output.say(" ".join(parts), done)

"""sembus cortex, with its verbs"""

import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sembus._cli import output
from sembus._cli.running import asynchronous, connect
from sembus_core.errors import InvalidInput

if TYPE_CHECKING:
    from sembus_core.cortex import AgentState

app = typer.Typer()
verbs = typer.Typer(no_args_is_help=True, help="The shared view of what a team of agents is working on.")
app.add_typer(verbs, name="cortex")

Member = Annotated[str, typer.Argument(metavar="AGENT", help="The agent.")]
Members = Annotated[list[str], typer.Argument(metavar="AGENT...", help="The agents.")]
Aggregation = Annotated[str, typer.Option(help="attention or weighted.")]


@verbs.command()
@asynchronous
async def configure(
    max_instances: Annotated[int | None, typer.Option(help="How many agents may be registered.")] = None,
    enable_feedback: Annotated[
        bool | None,
        typer.Option("--feedback/--no-feedback", help="Blend the others' aggregate into every input."),
    ] = None,
    feedback_strength: Annotated[float | None, typer.Option(help="The length of a feedback vector.")] = None,
    min_coherence_threshold: Annotated[
        float | None, typer.Option(help="An agent under this is drifting.")
    ] = None,
    idle_after: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Seconds without input until an agent is inactive."),
    ] = None,
    beta_global: Annotated[float | None, typer.Option(help="The sharpness of attention's softmax.")] = None,
) -> None:
    """Change the settings that are given, and show them all."""
    changes = {name: value for name, value in locals().items() if value is not None}
    async with connect() as bus:
        settings = (await bus.cortex.settings()).model_dump() | changes
        if changes:
            await bus.cortex.configure(**settings)
    output.show_fields(settings, {name: name for name in settings})


@verbs.command()
@asynchronous
async def register(members: Members) -> None:
    """Have the cortex follow what these agents publish."""
    async with connect() as bus:
        for member in members:
            added = await bus.cortex.register(member)
            message = f"Registered {member}." if added else f"{member} is registered already."
            output.say(message, {"agent": member, "changed": added})


@verbs.command()
@asynchronous
async def remove(members: Members) -> None:
    """Drop agents and their states."""
    async with connect() as bus:
        for member in members:
            removed = await bus.cortex.remove(member)
            message = f"Removed {member}." if removed else f"{member} was not registered."
            output.say(message, {"agent": member, "changed": removed})


@verbs.command()
@asynchronous
async def influence(
    member: Member,
    weight: Annotated[float, typer.Argument(help="Any positive number.")],
) -> None:
    """Set an agent's weight in the global state, and in weighted votes."""
    async with connect() as bus:
        await bus.cortex.set_influence(member, weight)
    output.say(f"The influence of {member} is {weight:g}.", {"agent": member, "influence": weight})


@verbs.command()
@asynchronous
async def observe(text: Annotated[str, typer.Argument(help="The input.")]) -> None:
    """Give this agent an input without publishing it."""
    async with connect() as bus:
        _show_agent(await bus.cortex.observe(text))


@verbs.command()
@asynchronous
async def state(aggregation: Aggregation = "attention") -> None:
    """Show the team's figures, and each agent's."""
    async with connect() as bus:
        found = await bus.cortex.state(aggregation)
    names = ("active_instances", "global_coherence", "network_resonance", "update_count", "beta_global")
    output.show_fields(found, {name: name for name in names})
    if not output.wants_json():
        output.write("")
        rows = [{"agent": name, **dict(agent)} for name, agent in found.agents.items()]
        columns = ("agent", "active", "drifting", "local_coherence", "global_influence", "share")
        output.show(rows, {name: name for name in columns}, "No agent is registered; see `sembus cortex -h`.")


@verbs.command()
@asynchronous
async def feedback(member: Member, aggregation: Aggregation = "attention") -> None:
    """Print the aggregate of the other agents, as JSON."""
    async with connect() as bus:
        output.write(output.to_json(await bus.cortex.feedback(member, aggregation)))


@verbs.command()
@asynchronous
async def context(aggregation: Aggregation = "attention") -> None:
    """Describe the team in a paragraph for a system prompt."""
    async with connect() as bus:
        text = await bus.cortex.context(aggregation)
    output.say(text, {"text": text})


@verbs.command("who-knows")
@asynchronous
async def who_knows(
    query: Annotated[str, typer.Argument(help="The topic.")],
    limit: Annotated[int, typer.Option(help="How many.")] = 10,
) -> None:
    """Rank agents by what they have published on a topic."""
    from sembus_core.text import text_of

    async with connect() as bus:
        experts = await bus.cortex.who_knows(query, limit)
    output.show(
        experts,
        {
            "agent": "agent",
            "score": "score",
            "shown by": lambda each: text_of(each.artifact.payload, each.artifact.text_fields).joined,
        },
        "Nobody has published anything yet.",
    )


@verbs.command()
@asynchronous
async def fit(
    attention_dim: Annotated[int, typer.Option(help="How many directions to keep.")] = 64,
    save: Annotated[Path | None, typer.Option(help="Also write them here.")] = None,
) -> None:
    """Fit attention's projections on the agents' inputs."""
    async with connect() as bus:
        projections = await bus.cortex.fit(attention_dim)
    if save:
        projections.save(save)
    output.say(
        f"Fitted in {projections.attention_dim} dimensions.", {"attention_dim": projections.attention_dim}
    )


@verbs.command()
@asynchronous
async def load(file: Annotated[Path | None, typer.Argument(help="Default: the identity.")] = None) -> None:
    """Use projections that `fit --save` wrote."""
    from sembus_core.cortex import Projections

    async with connect() as bus:
        await bus.cortex.load(Projections.load(file) if file else None)
    output.say(f"Attention uses {file or 'the identity'}.", {"loaded": file})


@verbs.command()
@asynchronous
async def send(
    member: Member,
    transfer_type: Annotated[str, typer.Option("--as", help="The transfer type.")] = "partial_state",
) -> None:
    """Send this agent's state to another, as a packet."""
    from sembus_core.cortex import StateVectorPacket

    async with connect() as bus:
        team = await bus.cortex.state()
        own = team.agents.get(bus.agent)
        if own is None or own.state_vector is None:
            raise InvalidInput(f"{bus.agent} has no state; register it, and have it publish or observe")
        id = secrets.token_hex(8)
        await bus.cortex.send(
            StateVectorPacket(id, bus.agent, member, transfer_type, own.state_vector, team.model)
        )
    output.say(f"Sent packet {id} to {member}.", {"packet_id": id})


@verbs.command()
@asynchronous
async def receive(
    timeout: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Seconds to wait for one.")] = 0,
    apply: Annotated[bool, typer.Option("--apply", help="Apply it, instead of printing it.")] = False,
) -> None:
    """Take this agent's oldest packet, and print it as JSON."""
    async with connect() as bus:
        packet = await bus.cortex.receive(timeout)
        if packet is None:
            output.remark("No packet is waiting.")
        elif apply:
            _show_agent(await bus.cortex.apply(packet))
        else:
            output.write(packet.serialize().decode())


@verbs.command()
@asynchronous
async def apply(file: Annotated[typer.FileBinaryRead, typer.Argument(help="A packet; - is stdin.")]) -> None:
    """Apply a packet to its target's state."""
    from sembus_core.cortex import StateVectorPacket

    async with connect() as bus:
        _show_agent(await bus.cortex.apply(StateVectorPacket.deserialize(file.read())))


def _show_agent(found: "AgentState") -> None:
    output.show_fields(found, {name: name for name in ("interaction_count", "local_coherence", "drifting")})

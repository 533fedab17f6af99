"""sembus voters, propose, vote, proposals"""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sembus._cli import output
from sembus._cli.options import duration, parse_json
from sembus._cli.running import asynchronous, connect
from sembus_core.errors import InvalidInput

if TYPE_CHECKING:
    from sembus_core.protocol.consensus import Proposal

app = typer.Typer()
voters = typer.Typer()
app.add_typer(voters, name="voters")

Wait = Annotated[bool, typer.Option("--wait", help="Wait for the outcome; exit with 0 only if accepted.")]


class Choice(StrEnum):
    YES = "yes"
    NO = "no"


@voters.callback(invoke_without_command=True)
@asynchronous
async def list_voters(context: typer.Context) -> None:
    """List the voters, or add or remove some."""
    if context.invoked_subcommand is None:
        async with connect() as bus:
            found = await bus.consensus.voters()
        output.show(
            found, {"agent": "agent", "weight": "weight"}, "No voters; add one with `sembus voters add`."
        )


@voters.command()
@asynchronous
async def add(
    agents: Annotated[list[str], typer.Argument(metavar="AGENT...", help="The voters.")],
    weight: Annotated[str, typer.Option(metavar="NUMBER", help="Each one's weight.")] = "1",
) -> None:
    """Make agents voters on later proposals, or change their weight."""
    from sembus_core.protocol.consensus import RegisterRequest

    requests = [RegisterRequest.checked(agent=agent, weight=weight) for agent in agents]
    async with connect() as bus:
        for request in requests:
            await bus.consensus.register(request.agent, request.weight)
            output.say(f"{request.agent} votes with weight {request.weight}.", request)


@voters.command()
@asynchronous
async def remove(agent: Annotated[str, typer.Argument(help="The voter.")]) -> None:
    """Leave a voter out of later proposals."""
    async with connect() as bus:
        removed = await bus.consensus.remove(agent)
    output.say(
        f"{agent} is {'no longer' if removed else 'not'} a voter.", {"agent": agent, "removed": removed}
    )


@app.command()
@asynchronous
async def propose(
    kind: Annotated[str, typer.Argument(help="What sort of decision it is, such as rollback.")],
    rationale: Annotated[str, typer.Option(help="Why. Subscriptions and search read this.")] = "",
    state: Annotated[str | None, typer.Option(metavar="JSON", help="The proposed state.")] = None,
    level: Annotated[
        str,
        typer.Option(
            help="simple_majority, qualified_majority, unanimous, weighted_vote or adaptive_threshold."
        ),
    ] = "qualified_majority",
    timeout: Annotated[float, duration("--timeout", "Until it expires, such as 300 or 4h.")] = 300,
    id: Annotated[str | None, typer.Option("--id", help="With an id, a repeat proposes nothing new.")] = None,
    voter: Annotated[
        list[str] | None,
        typer.Option(metavar="AGENT", help="Ask only this registered voter. Can be repeated."),
    ] = None,
    wait: Wait = False,
) -> None:
    """Put a proposal to the voters."""
    proposed_state = None if state is None else parse_json(state, "--state")
    async with connect() as bus:
        proposal = await bus.consensus.propose(
            kind, rationale, proposed_state, level, timeout, id=id, voters=voter or None
        )
        if wait:
            output.remark(f"Waiting for votes on {proposal.id}.")
            proposal = await bus.consensus.wait(proposal.id)
    _show(proposal, wait)


@app.command()
@asynchronous
async def vote(
    id: Annotated[str, typer.Argument(help="The proposal.")],
    choice: Annotated[Choice, typer.Argument(help="yes or no.")],
    reason: Annotated[str | None, typer.Option(help="Why. It is kept with the vote.")] = None,
) -> None:
    """Vote yes or no, as the agent that `--agent` names."""
    async with connect() as bus:
        counted = await bus.consensus.vote(id, choice is Choice.YES, reason)
        proposal = await bus.consensus.get(id)
    record = {"id": id, "counted": counted, "status": proposal.status, "ratio": proposal.ratio}
    if counted:
        output.say(
            f"Counted. The proposal is {proposal.status}, with {proposal.ratio:.0%} in favour.", record
        )
        return
    if output.wants_json():
        output.say("", record)
    voted = bus.agent in proposal.votes
    output.error(
        "not counted: a vote cannot be changed; make a new proposal"
        if voted
        else f"not counted: the proposal is already {proposal.status}; make a new one"
    )
    raise typer.Exit(1)


@app.command()
@asynchronous
async def proposals(
    id: Annotated[str | None, typer.Argument(help="Show this proposal in full.")] = None,
    status: Annotated[str | None, typer.Option(help="open, accepted, rejected or expired.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many.")] = 100,
    wait: Wait = False,
) -> None:
    """List proposals, newest first, or show one."""
    if wait and id is None:
        raise InvalidInput("--wait needs a proposal; give its id")
    async with connect() as bus:
        if id is not None:
            _show(await (bus.consensus.wait(id) if wait else bus.consensus.get(id)), wait)
            return
        wanted: Any = status  # the request checks it
        found = await bus.consensus.list(wanted, limit)
    columns = {name: name for name in ("id", "status", "ratio", "level", "kind", "rationale")}
    output.show(found, columns, "No proposals.")
    if len(found) == limit:
        output.remark(f"These are the newest {limit:,}; raise --limit for more.")


def _show(proposal: "Proposal", must_pass: bool) -> None:
    plain = ("id", "status", "kind", "rationale", "proposer", "level", "ratio", "threshold", "deadline")
    output.show_fields(
        proposal,
        {
            **{name: name for name in plain},
            "yes": lambda p: [voter for voter, approve in p.votes.items() if approve],
            "no": lambda p: [voter for voter, approve in p.votes.items() if not approve],
            "not voted": lambda p: [voter for voter in p.pool if voter not in p.votes],
            **{f"reason of {voter}": f"reasons.{voter}" for voter in proposal.reasons},
        },
    )
    if must_pass and proposal.status != "accepted":
        raise typer.Exit(1)

"""sembus review, reviews, undo-review, learn and unlearn"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

import typer

from sembus._cli import output
from sembus._cli.running import asynchronous, connect
from sembus_core.errors import NotFound

if TYPE_CHECKING:
    from sembus_core.protocol.learning import LearnProgress

app = typer.Typer()

_AllAgents = Annotated[bool, typer.Option("--all-agents", help="For every agent; for operators.")]


@app.command()
@asynchronous
async def review(
    group: Annotated[str | None, typer.Argument(help="Only this group's messages.")] = None,
    sample: Annotated[
        bool, typer.Option("--sample", help="Ask about a random sample, to estimate the group's accuracy.")
    ] = False,
    limit: Annotated[int, typer.Option(min=1, help="How many messages to ask about.")] = 20,
    all_agents: _AllAgents = False,
) -> None:
    """Answer for the messages that lie unmatched or were doubtful, one key for each.

    A digit gives the message to that subscription and teaches it, `o` names another, `n` says nobody, `s`
    skips, `u` takes the last answer back, and `q` ends. With --sample, an answer moves no message.
    """
    from sembus._cli.reviewing import go_through
    from sembus._client.reviewing import cases

    async with connect() as bus:
        answers = await go_through(bus, cases(bus, limit, group, sample=sample, all_agents=all_agents))
    output.say(f"Learnt from {output.count(answers, 'answer')}.", {"answers": answers})


@app.command()
@asynchronous
async def reviews(
    group: Annotated[str | None, typer.Argument(help="Only this group's.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=100, help="How many answers to show.")] = 20,
    all_agents: _AllAgents = False,
) -> None:
    """List who answered what in a review, newest first."""
    async with connect() as bus:
        found = await bus.reviews(group, limit=limit, all_agents=all_agents)
    output.show(
        found,
        {
            "time": "time",
            "reviewer": "reviewer",
            "producer": "artifact.producer",
            "id": "artifact.id",
            "went to": lambda each: [member.name for member in each.went_to] or "(nobody)",
            "belongs to": lambda each: each.belongs_to.name if each.belongs_to else "(nobody)",
            "text": lambda each: output.gist(each.artifact),
        },
        empty="Nobody has answered yet.",
    )


@app.command()
@asynchronous
async def undo_review(
    id: Annotated[str, typer.Argument(help="The artifact's id, as `sembus reviews` shows it.")],
    producer: Annotated[str | None, typer.Option(metavar="AGENT", help="Default: this agent.")] = None,
    group: Annotated[str | None, typer.Option(help="The group that routed it.")] = None,
) -> None:
    """Take back the latest answer about an artifact, with what it taught."""
    from sembus._cli.reviewing import holders_in_words
    from sembus_core.protocol.artifacts import ArtifactName

    async with connect() as bus:
        name = ArtifactName.checked(producer=producer or bus.agent, id=id)
        found = await bus.reviews(group, artifact=name, limit=1)
        if not found:
            raise NotFound(f"nobody has answered for {name.producer}'s {id[:80]!r}; see `sembus reviews`")
        undone = await bus.undo_review(found[0])
    output.say(f"The answer is taken back; {holders_in_words(undone.holders)}.", undone)


@app.command()
@asynchronous
async def learn(group: Annotated[str, typer.Argument(help="The group.")]) -> None:
    """Improve a group from the unlabelled messages that the bus holds."""
    async with connect() as bus:
        with ExitStack() as bars:
            report = await bus.learn(group, progress=_shown_in(bars))
    lines = [f"Read {output.count(report.rows, 'artifact')}, and labelled {report.used:,} surely enough."]
    if report.teacher:
        lines.append(f"The teacher was {report.teacher}.")
    if report.before is not None:
        lines.append(f"Accuracy on left-out examples: {report.before:.3f} before, {report.after:.3f} after.")
    if report.adopted:
        lines.append(f"Adopted: {report.reason}. `sembus unlearn {group}` undoes it.")
    else:
        lines.append(f"Not adopted: {report.reason}. The group routes as before.")
    output.say("\n".join(lines), report)


@app.command()
@asynchronous
async def unlearn(group: Annotated[str, typer.Argument(help="The group.")]) -> None:
    """Undo what a group has learned from traffic. Examples and teachings stay."""
    async with connect() as bus:
        await bus.unlearn(group)
    output.say(f"{group} goes by its examples and teachings alone.", {"group": group})


def _shown_in(bars: ExitStack) -> "Callable[[LearnProgress], None]":
    """A line for each stage, and on a terminal a bar under it."""
    stage = ""
    done = 0
    advance = None

    def show(progress: "LearnProgress") -> None:
        nonlocal stage, done, advance
        if advance is None or progress.stage != stage:
            stage = progress.stage or ""
            done = 0
            bars.close()
            output.remark(f"{stage.capitalize()} ...")
            advance = bars.enter_context(output.progress("", progress.total or None))
        advance(progress.done - done)
        done = progress.done

    return show

"""sembus review, learn and unlearn"""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

import typer

from sembus._cli import output
from sembus._cli.running import asynchronous, connect

if TYPE_CHECKING:
    from sembus_core.protocol.learning import LearnProgress

app = typer.Typer()


@app.command()
@asynchronous
async def review(
    limit: Annotated[int, typer.Option(min=1, help="How many messages to ask about.")] = 20,
) -> None:
    """Answer for the messages that would teach most, one key for each.

    A digit gives the message to that subscription and teaches it, `n` says none of them, `s` skips, and `q`
    ends.
    """
    from sembus._client.reviewing import cases

    taught = 0
    async with connect() as bus:
        async for case in cases(bus, limit):
            output.write(f"\n{output.cell(case.text)}")
            for key, choice in enumerate(case.choices, 1):
                taken = "  (gets it now)" if choice.matched else ""
                output.write(f"  {key}  {choice.subscription}  {output.cell(choice.score)}{taken}")
            output.write("  n  none of these   s  skip   q  quit")
            answer = _key([*map(str, range(1, len(case.choices) + 1)), "n", "s", "q"])
            if answer == "q":
                break
            if answer != "s":
                await case.answer(None if answer == "n" else case.choices[int(answer) - 1].subscription)
                taught += 1
    output.say(f"Learnt from {output.count(taught, 'answer')}.", {"answers": taught})


@app.command()
@asynchronous
async def learn(group: str) -> None:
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
async def unlearn(group: str) -> None:
    """Undo what a group has learned from traffic. Examples and teachings stay."""
    async with connect() as bus:
        await bus.unlearn(group)
    output.say(f"{group} goes by its examples and teachings alone.", {"group": group})


def _shown_in(bars: ExitStack) -> "Callable[[LearnProgress], None]":
    """A line for each stage, and on a terminal a bar under it."""
    stage, done, advance = "", 0, None

    def show(progress: "LearnProgress") -> None:
        nonlocal stage, done, advance
        if advance is None or progress.stage != stage:
            stage, done = progress.stage or "", 0
            bars.close()
            output.remark(f"{stage.capitalize()} ...")
            advance = bars.enter_context(output.progress("", progress.total or None))
        advance(progress.done - done)
        done = progress.done

    return show


def _key(allowed: list[str]) -> str:
    while True:
        key = (typer.getchar() if sys.stdin.isatty() else sys.stdin.read(1)).lower() or "q"
        if key in allowed:
            return key

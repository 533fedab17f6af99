"""sembus chat, thread and cancel"""

import secrets
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from sembus._cli import options, output
from sembus._cli.addressing import type_taken_by
from sembus._cli.running import asynchronous, connect
from sembus_core.errors import NoAnswer, NoMatch, NotFound

if TYPE_CHECKING:
    from collections.abc import Iterable

    from sembus import Part

app = typer.Typer()


@app.command()
def chat(
    group: Annotated[str, typer.Argument(help="The group to talk to.")],
    thread: Annotated[str | None, typer.Option(metavar="NAME", help="Go on with this thread.")] = None,
    type: Annotated[str | None, typer.Option(help="The messages' type. Default: the group's.")] = None,
    timeout: Annotated[float, options.duration("--timeout", "How long an agent may be silent.")] = 120,
) -> None:
    """Hold a conversation with a group's agents, a message a line.

    Ctrl-C stops an answer, and Ctrl-D ends the conversation.
    """
    from sembus import SyncBus

    thread = thread or f"chat-{secrets.token_hex(4)}"
    with SyncBus() as bus:
        groups = bus.groups()
        if all(each.name != group for each in groups):
            raise NotFound(f"there is no group {group!r}; see `sembus groups`")
        type = type or type_taken_by(group, groups) or "Message"
        output.remark(f"This is the thread {thread}.")
        for line in iter(_next_line, None):
            if not line.strip():
                continue
            try:
                _show(bus.stream(line, type=type, thread=thread, to=group, timeout=timeout))
            except (NoMatch, NoAnswer) as error:
                output.error(str(error))
            except KeyboardInterrupt:
                output.remark("\nStopped.")


def _next_line() -> str | None:
    try:
        return input("you: " if sys.stdin.isatty() else "")
    except EOFError:
        return None


def _show(parts: "Iterable[Part]") -> None:
    speaker = None
    for part in parts:
        if output.wants_json():
            output.say("", part)
            continue
        if (part.subscription, part.attempt) != speaker:
            print("\n" if speaker else "", part.subscription, ": ", sep="", end="")
            speaker = part.subscription, part.attempt
        is_structured = part.answer and not isinstance(part.answer.payload.get("text"), str)
        text = output.to_json(part.answer.payload) if part.answer and is_structured else part.text
        lines = [output.inert(line) for line in text.split("\n")]
        print("\n".join(lines), end="\n" if part.answer else "", flush=True)


@app.command()
@asynchronous
async def thread(
    name: Annotated[str, typer.Argument(help="The thread.")],
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many of the latest.")] = 100,
    owner: Annotated[str | None, typer.Option(metavar="AGENT", help="Who named it. Default: you.")] = None,
) -> None:
    """Show a conversation's messages and answers."""
    async with connect() as bus:
        artifacts = await bus.thread(name, limit=limit, owner=owner)
    for artifact in artifacts:
        output.say(f"{artifact.origin or artifact.producer}: {output.gist(artifact)}", artifact)
    if not artifacts:
        output.remark(f"There is nothing in {name}.")


@app.command()
@asynchronous
async def cancel(
    id: Annotated[str, typer.Argument(help="The artifact's id.")], producer: options.Producer = None
) -> None:
    """Withdraw an artifact's unfinished deliveries, and stop the handlers that work on it."""
    async with connect() as bus:
        cancelled = await bus.cancel(id, producer=producer)
    if cancelled.routing:
        output.say("It is still being routed, and is cancelled after that.", cancelled)
    else:
        output.say(f"Withdrawn from {', '.join(cancelled.withdrawn) or 'nobody'}.", cancelled)

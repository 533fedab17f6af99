"""sembus ask, reply, schedule, schedules and unschedule"""

from typing import Annotated

import typer

from sembus._cli import options, output
from sembus._cli.addressing import type_taken_by
from sembus._cli.running import asynchronous, connect
from sembus_core.errors import InvalidInput

app = typer.Typer()

Payload = Annotated[str, typer.Argument(metavar="TEXT", help="A text, or a JSON object.")]
Tags = Annotated[list[str] | None, typer.Option("--tag", help="A label.")]
VisibleTo = Annotated[
    list[str] | None, typer.Option(metavar="AGENT", help="Who else may see it. Default: all.")
]


@app.command()
@asynchronous
async def ask(
    question: Payload,
    type: Annotated[str | None, typer.Option(help="Default: what --to takes, or Question.")] = None,
    timeout: Annotated[float, options.duration("--timeout", "When to give up.")] = 30,
    id: Annotated[str | None, typer.Option(help="Asking again with this id gives the stored answer.")] = None,
    thread: Annotated[str | None, typer.Option(metavar="NAME", help="The conversation.")] = None,
    to: Annotated[str | None, typer.Option(metavar="NAME", help="A group, or one of its members.")] = None,
    tags: Tags = None,
    visible_to: VisibleTo = None,
) -> None:
    """Ask whoever subscribes to such questions, and print the first answer."""
    payload = options.parse_payload(question)
    async with connect() as bus:
        if to and not type:
            type = type_taken_by(to, await bus.groups())
        answer = await bus.ask(
            payload,
            type=type or "Question",
            timeout=timeout,
            id=id,
            thread=thread,
            to=to,
            tags=tags,
            visible_to=visible_to or None,
        )
    text = answer.payload.get("text") if len(answer.payload) == 1 else None
    lines = text.splitlines() if isinstance(text, str) else [output.to_json(answer.payload)]
    for position, line in enumerate(lines or [""]):
        output.say(line, None if position else answer)
    output.remark(f"Answered by {'/'.join(filter(None, [answer.producer, answer.origin]))}.")


@app.command()
@asynchronous
async def reply(
    id: Annotated[str, typer.Argument(help="The question's id, as `sembus peek` shows it.")],
    answer: Payload,
    producer: options.Producer = None,
    type: Annotated[str, typer.Option(help="The answer's type.")] = "Answer",
) -> None:
    """Answer a question. The answer is for those who may see the question."""
    from sembus import Artifact
    from sembus._client.inheritance import readers_of

    async with connect() as bus:
        question = await bus.get(id, producer=producer)
        if not question.question:
            raise InvalidInput(
                f"{id!r} was published, not asked, so nobody waits for an answer; use `publish`"
            )
        owner = question.thread and (question.thread_owner or question.producer)
        payload = options.parse_payload(answer)
        receipt = await bus.publish(
            Artifact.checked(type=type, payload=payload, thread=question.thread, thread_owner=owner),
            reply_to=question,
            caused_by=question,
            correlation_id=question.correlation_id,
            visible_to=readers_of([question]),
        )
    output.say(f"Answered {question.producer}.", receipt)


@app.command()
@asynchronous
async def schedule(
    name: Annotated[str, typer.Argument(help="Letters, digits, `_` and `-`.")],
    type: Annotated[str, typer.Option(help="The type of each tick's artifact.")],
    payload: Payload = "{}",
    cron: Annotated[str | None, typer.Option(metavar="LINE", help="Such as `'0 3 * * *'`.")] = None,
    timezone: Annotated[
        str, typer.Option(metavar="ZONE", help="The cron line's, such as Europe/Berlin.")
    ] = "UTC",
    every: Annotated[float | None, options.duration("--every", "In place of a cron line.")] = None,
    tags: Tags = None,
    visible_to: VisibleTo = None,
) -> None:
    """Publish an artifact at each tick of a schedule. Declaring it again replaces it."""
    async with connect() as bus:
        info = await bus.schedule(
            name,
            options.parse_payload(payload),
            type=type,
            cron=cron,
            timezone=timezone,
            every=every,
            tags=tags,
            visible_to=visible_to or None,
        )
    output.say(f"Scheduled {name}. Its next tick is at {output.cell(info.next_tick)} UTC.", info)


@app.command()
@asynchronous
async def schedules(
    all_agents: Annotated[bool, typer.Option("--all", help="Every agent's; for operators.")] = False,
) -> None:
    """List schedules, with the next tick of each."""
    from sembus._cli.schedules import show_schedules

    async with connect() as bus:
        show_schedules(await bus.schedules(all_agents=all_agents), all_agents)


@app.command()
@asynchronous
async def unschedule(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="The schedules.")],
    owner: options.Owner = None,
) -> None:
    """End schedules."""
    async with connect() as bus:
        for name in names:
            await bus.unschedule(name, owner=owner)
            output.say(f"Unscheduled {name}.", {"unscheduled": name})

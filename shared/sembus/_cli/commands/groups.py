"""sembus groups, configure-group and judge"""

import os
from contextlib import aclosing
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sembus._cli import output
from sembus._cli.running import asynchronous, connect
from sembus_core.errors import InvalidInput, Unavailable

if TYPE_CHECKING:
    from sembus._judge.judging import ModelJudge
    from sembus_core.protocol.groups import GroupInfo

app = typer.Typer()

MAX_WRITTEN_EXAMPLES = 100


def _setting(metavar: str, meaning: str) -> Any:
    return typer.Option(metavar=metavar, help=meaning)


@app.command()
@asynchronous
async def groups(name: Annotated[str | None, typer.Argument(help="Only this group.")] = None) -> None:
    """List the groups, with their members and settings."""
    async with connect() as bus:
        found = await bus.groups(name)
    columns: output.Columns[GroupInfo] = {
        "group": "name",
        "creator": "creator",
        "types": lambda group: group.types or "any",
        "members": lambda group: [member.name for member in group.members],
        "settings": _changed_settings,
    }
    output.show(found, columns, "There is no group. Make one with `sembus subscribe NAME --group GROUP`.")


@app.command("configure-group")
@asynchronous
async def configure_group(
    name: Annotated[str, typer.Argument(metavar="GROUP", help="The group.")],
    fallback: Annotated[str | None, _setting("SUBSCRIPTION", "Gets what no member takes.")] = None,
    winners: Annotated[str | None, _setting("N", "How many members a message's requests may reach.")] = None,
    judge: Annotated[str | None, _setting("SUBSCRIPTION", "Is asked when the group is unsure.")] = None,
    judge_share: Annotated[str | None, _setting("SHARE", "The most that is judged, such as 0.2.")] = None,
    judge_timeout: Annotated[str | None, _setting("DURATION", "How long the judge may take.")] = None,
    thread_idle: Annotated[str | None, _setting("DURATION", "When an idle thread starts afresh.")] = None,
) -> None:
    """Change a group's settings. Those that are not named stay, and `none` clears one."""
    given = {
        "fallback": fallback,
        "winners": winners,
        "judge": judge,
        "judge_share": judge_share,
        "judge_timeout": judge_timeout,
        "thread_idle": thread_idle,
    }
    settings: dict[str, Any] = {
        setting: None if text.lower() == "none" else text
        for setting, text in given.items()
        if text is not None
    }
    if settings.get("winners") is not None:
        try:
            settings["winners"] = int(settings["winners"])
        except ValueError:
            raise InvalidInput("--winners takes a whole number from 1, or none") from None
    async with connect() as bus:
        group = await bus.configure_group(name, **settings)
    output.say(f"{name} has {_changed_settings(group) or 'the default settings'}.", group)


@app.command()
@asynchronous
async def judge(
    name: Annotated[str, typer.Argument(metavar="GROUP", help="The group.")],
    llm_url: Annotated[str, _setting("URL", "An OpenAI-compatible API. Its key is SEMBUS_LLM_API_KEY.")],
    llm_model: Annotated[str, _setting("NAME", "The model that it is asked for.")],
    write_examples: Annotated[
        int,
        typer.Option(
            metavar="N", min=0, max=MAX_WRITTEN_EXAMPLES, help="First write so many from each description."
        ),
    ] = 0,
    concurrency: Annotated[int, typer.Option(min=1, help="Questions at a time.")] = 8,
) -> None:
    """Let a language model decide a group's hard cases, which the group then learns from."""
    if find_spec("httpx") is None:
        raise Unavailable("this needs httpx; run `pip install httpx`")
    import stamina

    from sembus._judge.chat import KEY_VARIABLE, ChatModel
    from sembus._judge.judging import ModelJudge

    stamina.instrumentation.set_on_retry_hooks([])
    model = ChatModel(llm_url, llm_model, os.environ.get(KEY_VARIABLE))
    async with aclosing(model), connect() as bus:
        [group] = await bus.groups(name)
        judge = ModelJudge(bus, group, model, output.warn)
        if write_examples:
            await _write_examples(judge, group, write_examples)
        await judge.appoint(f"judge-{name}"[:64], concurrency)
        output.remark(f"Judging at most {group.judge_share:.0%} of {name}'s messages. Ctrl-C stops it.")
        await judge.serve()


async def _write_examples(judge: "ModelJudge", group: "GroupInfo", count: int) -> None:
    for member in group.members:
        if member.description:
            written = await judge.write_examples(member, count)
            record = {"agent": member.agent, "subscription": member.name, "written": written}
            output.say(f"Wrote {output.count(written, 'example')} for {member.name}.", record)


def _changed_settings(group: "GroupInfo") -> str:
    from sembus._cli.applying import settings_of

    return ", ".join(f"{setting} {value}" for setting, value in settings_of(group).items())

"""sembus groups and configure-group"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from sembus._cli import output
from sembus._cli.running import asynchronous, connect
from sembus_core.errors import InvalidInput

if TYPE_CHECKING:
    from sembus_core.protocol.groups import GroupInfo

app = typer.Typer()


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
    name: Annotated[str, typer.Argument(metavar="GROUP")],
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


def _changed_settings(group: "GroupInfo") -> str:
    from sembus._cli.applying import settings_of

    return ", ".join(f"{setting} {value}" for setting, value in settings_of(group).items())

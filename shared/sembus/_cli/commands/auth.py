"""sembus auth"""

from pathlib import Path
from typing import Annotated

import typer

from sembus._cli import output
from sembus_core.errors import InvalidInput

app = typer.Typer()

_FIRST_OPERATOR = "admin"


@app.command()
def auth(
    agents: Annotated[list[str] | None, typer.Argument(metavar="[AGENT]...", help="Agents to admit.")] = None,
    operator: Annotated[
        list[str] | None, typer.Option(metavar="AGENT", help="Admit an agent who sees all. Repeatable.")
    ] = None,
    revoke: Annotated[
        list[str] | None, typer.Option(metavar="AGENT", help="Withdraw an agent's password. Repeatable.")
    ] = None,
    setup: Annotated[
        bool, typer.Option("--setup", help="Write the files anew. On a new bus, admit the operator `admin`.")
    ] = False,
    env: Annotated[bool, typer.Option("--env", help="Print the settings of the one agent named.")] = False,
    data: Annotated[
        Path | None, typer.Option(help="The bus's data folder. Default: SEMBUS_DATA_DIR, or .sembus.")
    ] = None,
) -> None:
    """Give agents passwords, and write the NATS configuration that holds each to its own name.

    Those admitted earlier stay, with their passwords. From then on `sembus up` on that data folder asks
    everyone for a password, and follows later changes within a second. Without arguments,
    lists the agents.
    """
    from sembus._auth.files import agent_file, as_env, auth_folder, load_roster, save_roster
    from sembus._auth.roster import Roster
    from sembus_core.settings import Settings

    settings = Settings.load(data_dir=data, auth_file="")  # that file may be yet to write
    data = settings.data_dir
    roster = load_roster(data)
    named = [*(agents or ()), *(operator or ())]
    if env and len(named) != 1:
        raise InvalidInput("--env prints one agent's settings; name one, as in `sembus auth alice --env`")
    if env and roster and not operator and named[0] in roster.passwords:
        agents = None  # printing an operator's settings must not demote it
    if agents or operator or revoke or setup:
        first = roster is None
        if first and setup and not named:
            operator = [_FIRST_OPERATOR]
        roster = roster or Roster(settings.namespace)
        roster.require_namespace(settings)
        roster = roster.changed(agents or (), operator or (), revoke or ())
        save_roster(data, roster)
        advice = " If `sembus up` runs on this folder, restart it." if first and not setup else ""
        output.remark(f"Wrote {auth_folder(data)}.{advice}")
    elif roster is None:
        raise InvalidInput(f"{data} has no agents yet; name some, as in `sembus auth alice --operator root`")
    if env:
        output.write(as_env(roster.agent_settings(named[0])).strip())
        return
    output.show(
        [
            {"agent": name, "operator": name in roster.operators, "file": str(agent_file(data, name))}
            for name in roster.passwords
        ],
        {"agent": "agent", "operator": "operator", "settings": "file"},
        empty="No agent is admitted.",
    )

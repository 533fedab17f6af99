"""sembus auth"""

from pathlib import Path
from typing import Annotated

import typer

from sembus._cli import output
from sembus_core.errors import InvalidInput

app = typer.Typer()


@app.command()
def auth(
    agents: Annotated[list[str] | None, typer.Argument(metavar="[AGENT]...", help="Agents to admit.")] = None,
    operator: Annotated[
        list[str] | None, typer.Option(metavar="AGENT", help="Admit an agent who sees all. Repeatable.")
    ] = None,
    revoke: Annotated[
        list[str] | None, typer.Option(metavar="AGENT", help="Withdraw an agent's password. Repeatable.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(help="The bus's data folder. Default: SEMBUS_DATA_DIR, or .sembus.")
    ] = None,
) -> None:
    """Give agents passwords, and write the NATS configuration that holds each to its own name.

    Those admitted earlier stay, with their passwords. From then on `sembus up` on that data folder asks
    everyone for a password. Without arguments, lists the agents.
    """
    from sembus._auth.files import agent_file, auth_folder, load_roster, save_roster
    from sembus._auth.roster import Roster
    from sembus_core.settings import Settings

    settings = Settings.load(data_dir=data)
    data = settings.data_dir
    roster = load_roster(data)
    if agents or operator or revoke:
        roster = roster or Roster(settings.namespace)
        roster.require_namespace(settings)
        roster = roster.changed(agents or (), operator or (), revoke or ())
        save_roster(data, roster)
        output.remark(
            f"Wrote {auth_folder(data)}. Restart `sembus up`; or give accounts.conf to your own NATS servers "
            "and services.env to the services."
        )
    elif roster is None:
        raise InvalidInput(f"{data} has no agents yet; name some, as in `sembus auth alice --operator root`")
    output.show(
        [
            {"agent": name, "operator": name in roster.operators, "file": str(agent_file(data, name))}
            for name in roster.passwords
        ],
        {"agent": "agent", "operator": "operator", "settings": "file"},
        empty="No agent is admitted.",
    )

"""The `auth` folder. `roster.json` is its source, and every other file is written from that.

`accounts.conf` is for the NATS server, `services.env` for the services, and `agents/NAME.env` for each agent.
The containers' servers also read `one-account.conf` and `route-password`; see `deploy/nats/start.sh`.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from sembus._auth.accounts import one_account, secured_accounts
from sembus._auth.roster import Roster
from sembus_core.errors import InvalidInput
from sembus_core.protocol.base import describe

_ROSTER = TypeAdapter(Roster)


def auth_folder(data: Path) -> Path:
    return data / "auth"


def accounts_file(data: Path) -> Path:
    return auth_folder(data) / "accounts.conf"


def services_file(data: Path) -> Path:
    return auth_folder(data) / "services.env"


def agent_file(data: Path, agent: str) -> Path:
    return auth_folder(data) / "agents" / f"{agent}.env"


def load_roster(data: Path) -> Roster | None:
    """None for a bus that is not secured. A damaged roster is an error, so the bus never starts unsecured."""
    folder = auth_folder(data)
    if not folder.exists():
        return None
    try:
        return _ROSTER.validate_json((folder / "roster.json").read_bytes())
    except (OSError, ValidationError) as error:
        cause = describe(error) if isinstance(error, ValidationError) else error.strerror
        raise InvalidInput(
            f"cannot read {folder / 'roster.json'} ({cause}); restore it, or delete {folder} and run "
            "`sembus auth` again"
        ) from None


def save_roster(data: Path, roster: Roster) -> None:
    folder = auth_folder(data)
    for path in (data, folder, folder / "agents"):
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    _write_secret(folder / "roster.json", _ROSTER.dump_json(roster, indent=2).decode() + "\n")
    _write_secret(accounts_file(data), secured_accounts(roster))
    _write_secret(folder / "one-account.conf", one_account(roster))
    _write_secret(folder / "route-password", roster.route_password)
    _write_secret(services_file(data), as_env(roster.services_settings()))
    for agent in roster.passwords:
        _write_secret(agent_file(data, agent), as_env(roster.agent_settings(agent)))
    for path in (folder / "agents").glob("*.env"):
        if path.stem not in roster.passwords:  # the agent was revoked
            path.unlink()


def as_env(settings: Mapping[str, str]) -> str:
    # No value needs quotes, so shells, compose and kubectl all read the file alike.
    return "".join(f"{name}={value}\n" for name, value in settings.items())


def _write_secret(path: Path, text: str) -> None:
    """An unchanged file is left alone, since servers reload what changes."""
    if path.exists() and path.read_bytes() == text.encode():
        return
    draft = path.with_name(f".{path.name}.new")
    draft.touch(mode=0o600)
    with draft.open("wb") as file:
        file.write(text.encode())
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)

"""Who may reach a local bus, and how its own services get in."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path

from sembus._auth.accounts import open_accounts
from sembus._auth.files import accounts_file, load_roster, save_roster, services_file
from sembus._local.ports import LOOPBACK
from sembus._local.server import quoted
from sembus_core.errors import InvalidInput
from sembus_core.settings import Settings, is_loopback


@dataclass(frozen=True)
class Access:
    host: str = LOOPBACK
    secured: bool = False
    server_config: str = field(default_factory=open_accounts, repr=False)
    services_env: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def exposed(self) -> bool:
        return not is_loopback(self.host)


def access_for(settings: Settings, host: str, cert: Path | None, key: Path | None, ca: Path | None) -> Access:
    """Passwords if `sembus auth` has been run on the data folder, and TLS if there is a certificate."""
    roster = load_roster(settings.data_dir)
    if roster:
        roster.require_namespace(settings)
    elif not is_loopback(host):
        raise InvalidInput(
            f"on {host} anyone could act as any agent; run `sembus auth` first, or leave out --host"
        )
    config = open_accounts()
    env = {}
    if roster:
        data = settings.data_dir
        save_roster(data, roster)  # the permissions are this release's
        config = f'include "{accounts_file(data).relative_to(data)}"\n'
        # The roster alone says who is admitted.
        env = {
            "SEMBUS_AUTH_FILE": str(services_file(data).resolve()),
            "SEMBUS_HTTP_TOKENS": "",
            "SEMBUS_OPERATORS": "",
        }
    if cert and key:
        _require_usable(cert, key)
        config += f"tls {{ cert_file: {quoted(cert)}, key_file: {quoted(key)} }}\n"
        env["SEMBUS_TLS_CA"] = str((ca or cert).resolve())
    elif cert or key or ca:
        raise InvalidInput("TLS needs both --tls-cert and --tls-key; add what is missing")
    return Access(host, roster is not None, config, env)


def _require_usable(cert: Path, key: Path) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password="")
    except OSError as error:
        raise InvalidInput(
            f"cannot use {cert} with {key} ({error.strerror}); give a PEM certificate and its unencrypted key"
        ) from None

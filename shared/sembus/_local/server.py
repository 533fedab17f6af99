"""The local nats-server."""

import json
import os
import shutil
import sys
from functools import partial
from pathlib import Path

from sembus._local.ports import LOOPBACK
from sembus._local.probes import server_problem
from sembus._local.processes import Process, ProcessGroup
from sembus_core.errors import Unavailable

_MAX_PAYLOAD = 8 * 1024 * 1024


def find_server() -> str:
    # Debian installs it in /usr/sbin, which only root has on PATH.
    path = os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/usr/local/sbin"])
    if found := shutil.which("nats-server", path=path):
        return found
    install = "brew install nats-server" if sys.platform == "darwin" else "sudo apt-get install nats-server"
    raise Unavailable(
        f"nats-server is not installed; run `{install}`, or get it from https://nats.io/download"
    )


def server_process(
    name: str,
    folder: Path,
    group: ProcessGroup,
    port: int,
    *,
    host: str = LOOPBACK,
    max_store: int | None = None,
    extra: str = "",
) -> Process:
    """A server whose configuration, store and log lie under `folder`. `extra` is more configuration."""
    store_limit = f", max_file_store: {max_store}" if max_store else ""
    config = folder / f"{name}.conf"
    config.touch(mode=0o600)
    config.write_text(
        "# Written afresh at every start.\n"
        f"server_name: {json.dumps(name)}\n"
        f"host: {json.dumps(host)}\n"
        f"port: {port}\n"
        f"max_payload: {_MAX_PAYLOAD}\n"
        f"jetstream {{ store_dir: {quoted(folder / name)}{store_limit} }}\n"
        f"{extra}\n",
        encoding="utf-8",
    )
    return Process(
        name,
        [find_server(), "--config", str(config)],
        env=dict(os.environ),
        log=folder / "logs" / f"{name}.log",
        probe=partial(server_problem, port, reachable(host)),
        group=group,
    )


def without_store(server: Process) -> list[str]:
    """The command for the same server without JetStream. Its file is written now, while the disk has room."""
    *program, path = server.command
    lines = Path(path).read_text(encoding="utf-8").splitlines(keepends=True)
    config = Path(path).with_suffix(".full.conf")
    config.touch(mode=0o600)
    config.write_text("".join(line for line in lines if not line.startswith("jetstream {")), encoding="utf-8")
    return [*program, str(config)]


def reachable(host: str) -> str:
    """The address at which this machine reaches a server that listens on `host`."""
    return LOOPBACK if host in ("0.0.0.0", "::") else host


def quoted(path: Path) -> str:
    """A path as the configuration writes it: the server knows JSON's escapes, except for Unicode."""
    return json.dumps(str(path.resolve()), ensure_ascii=False)

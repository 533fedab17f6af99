"""The local nats-server."""

import json
import os
import shutil
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

from sembus._local.ports import LOOPBACK
from sembus._local.probes import server_problem
from sembus._local.processes import Process, ProcessGroup
from sembus_core.errors import Unavailable
from sembus_core.nats.versions import OLDEST_SERVER, is_at_least

_MAX_PAYLOAD_BYTES = 8 * 1024 * 1024
_SHARE_OF_FREE_DISK = 0.75
_LEAST_ROOM_BYTES = 64 * 1024 * 1024


@cache
def find_server() -> str:
    """The first nats-server that is new enough."""
    # `make setup` puts one beside Python. Debian's is in /usr/sbin, which only root has on PATH.
    folders = [*os.get_exec_path(), os.path.dirname(sys.executable), "/usr/sbin", "/usr/local/sbin"]
    problem = "nats-server is not installed"
    for folder in folders:
        program = shutil.which("nats-server", path=folder)
        if program is None:
            continue
        said = subprocess.run([program, "--version"], capture_output=True, text=True).stdout.strip()
        if is_at_least(said, OLDEST_SERVER):
            return program
        problem = f"{program} is too old ({said})"
    raise Unavailable(
        f"{problem}, and sembus needs {OLDEST_SERVER} or newer; run `make setup` in the checkout, "
        "or put a release from https://nats.io/download on PATH"
    )


def server_process(
    name: str,
    folder: Path,
    group: ProcessGroup,
    port: int,
    *,
    host: str = LOOPBACK,
    max_store: int | None = None,
    sync_seconds: float | None = None,
    extra: str = "",
) -> Process:
    """A server whose configuration, store and log lie under `folder`.

    Args:
        max_store: The store's limit in bytes. By default, most of the room on its disk.
        sync_seconds: The time between syncs. By default each write is synced before it is acknowledged.
        extra: More configuration.
    """
    store = folder / name
    limit = max_store or _room_for(store)
    sync = "always" if sync_seconds is None else f"{sync_seconds:f}s"
    config = folder / f"{name}.conf"
    config.touch(mode=0o600)
    config.write_text(
        "# Written afresh at every start.\n"
        f"server_name: {json.dumps(name)}\n"
        f"host: {json.dumps(host)}\n"
        f"port: {port}\n"
        f"max_payload: {_MAX_PAYLOAD_BYTES}\n"
        f'jetstream {{ store_dir: {quoted(store)}, max_file_store: {limit}, sync_interval: "{sync}" }}\n'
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


def _room_for(store: Path) -> int:
    """The server's own default leaves out what is stored, so after a restart it is full with room left."""
    store.mkdir(exist_ok=True)
    stored = sum(path.stat().st_size for path in store.rglob("*"))
    room = int(shutil.disk_usage(store).free * _SHARE_OF_FREE_DISK)
    return stored + max(room, _LEAST_ROOM_BYTES)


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

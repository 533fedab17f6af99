"""The Dockerfile's own lines, run in a Debian root that stands in for its base image."""

import ast
import shlex
import shutil
import ssl
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlparse

TOP = Path(__file__).resolve().parents[2]
_PACKAGES = "busybox,ca-certificates,python3,python3-venv"  # the NATS image has BusyBox for its commands
_PATH = "/opt/python/bin:/usr/local/bin:/usr/sbin:/usr/bin"


@dataclass
class Image:
    root: Path
    env: dict[str, str] = field(default_factory=lambda: {"PATH": _PATH})
    user: str = "0:0"


def run(*command: object, env: dict[str, str] | None = None) -> None:
    subprocess.run([str(part) for part in command], check=True, env=env)


def build(root: Path) -> Image:
    """In a mount namespace of the caller's own."""
    image = Image(root)
    run("debootstrap", "--variant=minbase", f"--include={_PACKAGES}", "bookworm", root)
    run("chroot", root, "python3", "-m", "venv", "/opt/python")
    with ExitStack() as mounts:
        arguments = _pip_settings(root, mounts)
        text = (TOP / "deploy/Dockerfile").read_text().replace("\\\n", "")
        for line in text.splitlines():
            print(line, flush=True)
            word, _, rest = line.partition(" ")
            if word in ("ARG", "ENV"):
                pairs = dict(pair.split("=", 1) for pair in shlex.split(rest))
                (arguments if word == "ARG" else image.env).update(pairs)
            elif word == "COPY":
                _copy(root, *rest.split())
            elif word == "RUN":
                run("chroot", root, "sh", "-c", rest, env=arguments | image.env)
            elif word == "USER":
                image.user = rest
            elif word not in ("", "#", "FROM", "CMD"):
                raise SystemExit(f"error: {__file__} does not know the instruction {word}")
    return image


def _copy(root: Path, *paths: str) -> None:
    *sources, target = paths
    destination = root / target.lstrip("/")
    for source in (TOP / each for each in sources):
        if source.is_dir():
            shutil.copytree(source, destination, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            destination.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, destination)


def _pip_settings(root: Path, mounts: ExitStack) -> dict[str, str]:
    """The build fetches packages as this machine's pip does, with its index, wheels and certificates."""
    listed = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    settings = {"PIP_CERT": ssl.get_default_verify_paths().cafile or ""}
    for line in listed.splitlines():
        name, _, value = line.partition("=")
        settings[f"PIP_{name.rpartition('.')[2].upper().replace('-', '_')}"] = ast.literal_eval(value)
    named = (urlparse(word) for value in settings.values() for word in value.split())
    # An index on disk keeps its files beside it.
    local = {
        Path(url.path).parent if url.scheme else Path(url.path)
        for url in named
        if url.scheme in ("", "file") and url.path.startswith("/")
    }
    for path in (*sorted(local), Path("/etc/resolv.conf")):
        if path.exists():
            inside = root / path.relative_to("/")
            (inside if path.is_dir() else inside.parent).mkdir(parents=True, exist_ok=True)
            inside.touch()
            run("mount", "--bind", "--read-only", path, inside)
            mounts.callback(run, "umount", inside)
    return settings

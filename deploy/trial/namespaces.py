"""The containers of compose.yaml without an engine: each in its own root and network, on a private bridge."""

import shutil
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from deploy.trial.bridge import Bridge, on
from deploy.trial.image import TOP, Image, run
from sembus._local.server import find_server

_START_SECONDS = 300


def declared() -> dict[str, dict[str, Any]]:
    found = {}
    for name, own in yaml.safe_load((TOP / "compose.yaml").read_text())["services"].items():
        base = yaml.safe_load((TOP / own["extends"]["file"]).read_text())["services"][
            own["extends"]["service"]
        ]
        found[name] = base | own | {"volumes": base.get("volumes", []) + own.get("volumes", [])}
    return found


class Containers:
    """Use it in a mount and a network namespace of the caller's own, with which all that it makes ends."""

    def __init__(self, image: Image, work: Path, env: Mapping[str, str]) -> None:
        self._image, self._work, self._env = image, work, env
        self._declared = declared()
        bridge = Bridge()
        self.addresses = {name: bridge.host(name) for name in self._declared}
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._starts = 0

    def volume(self, name: str, covered: str) -> Path:
        """A new volume takes the owner of the folder that it covers."""
        path = self._work / "volumes" / name
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            run("cp", "-a", self._image.root / covered.lstrip("/"), path)
        return path

    def up(self) -> None:
        """New containers over the same volumes. Returns when all pass their health checks."""
        self._starts += 1
        for name, container in self._declared.items():
            self._mount(name)
            command = container["command"] if "build" in container else ["nats-server", *container["command"]]
            with (self._work / f"{name}.log").open("ab") as log:
                self._processes[name] = subprocess.Popen(self._inside(name, command), stdout=log, stderr=log)
        deadline = time.monotonic() + _START_SECONDS
        for name, container in self._declared.items():
            check = self._inside(name, container["healthcheck"]["test"][1:])
            while subprocess.run(check, capture_output=True).returncode:
                if time.monotonic() > deadline or self._processes[name].poll() is not None:
                    raise SystemExit(
                        f"error: {name} is not healthy:\n{(self._work / f'{name}.log').read_text()}"
                    )
                time.sleep(1)
            print(f"{name} is healthy", flush=True)

    def down(self) -> None:
        while self._processes:
            _, process = self._processes.popitem()
            process.terminate()
            process.wait(30)

    def _root(self, name: str) -> Path:
        return self._work / f"{name}-{self._starts}" / "root"

    def _mount(self, name: str) -> None:
        root = self._root(name)
        upper, work = root.with_name("upper"), root.with_name("work")
        for folder in (root, upper, work):
            folder.mkdir(parents=True)
        run(
            "mount",
            "-t",
            "overlay",
            "overlay",
            "-o",
            f"lowerdir={self._image.root},upperdir={upper},workdir={work}",
            root,
        )
        run("mount", "-t", "proc", "proc", root / "proc")
        run("mount", "-t", "tmpfs", "tmpfs", root / "dev/shm")
        hosts = {"localhost": "127.0.0.1", **self.addresses}
        (root / "etc/hosts").write_text("".join(f"{address} {host}\n" for host, address in hosts.items()))
        (root / "etc/resolv.conf").write_text("")
        if "build" not in self._declared[name]:
            shutil.copy(find_server(), root / "usr/local/bin")
        for volume in self._declared[name]["volumes"]:
            source, target, *_ = volume.split(":")
            inside = root / target.lstrip("/")
            if source.startswith("."):
                inside.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(TOP / "deploy" / source, inside)
            else:
                run("mount", "--bind", self.volume(source, target), inside)

    def _inside(self, name: str, command: list[str]) -> list[str]:
        container = self._declared[name]
        env = {**self._image.env, "HOME": "/home/sembus", **self._env, **container.get("environment", {})}
        named = ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', name]
        rooted = ["chroot", f"--userspec={container.get('user', '0:0')}", str(self._root(name))]
        settings = ["env", "-i", *(f"{key}={value}" for key, value in env.items())]
        return [*on(name), *named, *rooted, *settings, *command]

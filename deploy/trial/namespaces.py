"""The containers of compose.yaml without an engine: each in its own root and network, on a private bridge."""

import itertools
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from deploy.trial.bridge import Bridge, on
from deploy.trial.image import TOP, Image, run
from sembus._local.server import find_server

_START_SECONDS = 300


def declared(file: Path = TOP / "compose.yaml") -> dict[str, dict[str, Any]]:
    """Each container, merged with the one that it extends."""
    found = {}
    for name, own in yaml.safe_load(file.read_text())["services"].items():
        extends = own["extends"]
        base = yaml.safe_load((file.parent / extends["file"]).read_text())["services"][extends["service"]]
        found[name] = base | own
        found[name]["volumes"] = base.get("volumes", []) + own.get("volumes", [])
        found[name]["environment"] = base.get("environment", {}) | own.get("environment", {})
    return found


class Containers:
    """Use it in a mount and a network namespace of the caller's own, with which all that it makes ends."""

    def __init__(self, image: Image, work: Path, env: Mapping[str, str]) -> None:
        self._image, self._work, self._env = image, work, env
        self._declared = declared()
        bridge = Bridge()
        self.addresses = {name: bridge.host(name) for name in self._declared}
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._numbers = itertools.count()
        self.url = f"nats://{self.addresses['nats']}:4222"
        self.http_url = f"http://{self.addresses['gateway']}:8470"

    def volume(self, name: str, covered: str) -> Path:
        """A new volume takes the owner of the folder that it covers."""
        path = self._work / "volumes" / name
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            run("cp", "-a", self._image.root / covered.lstrip("/"), path)
        return path

    def up(self) -> None:
        """New containers over the same volumes. Returns when all pass their health checks."""
        self.down()
        checks = {}
        for name, container in self._declared.items():
            inside = self._create(name)
            with (self._work / f"{name}.log").open("ab") as log:
                process = subprocess.Popen([*inside, *container["command"]], stdout=log, stderr=log)
            if "healthcheck" in container:
                self._processes[name] = process
                checks[name] = [*inside, *container["healthcheck"]["test"][1:]]
            elif process.wait():  # the others depend on its success
                raise SystemExit(f"error: {name} failed:\n{self.log(name)}")
        deadline = time.monotonic() + _START_SECONDS
        for name, check in checks.items():
            while subprocess.run(check, capture_output=True).returncode:
                if time.monotonic() > deadline or self._processes[name].poll() is not None:
                    raise SystemExit(f"error: {name} is not healthy:\n{self.log(name)}")
                time.sleep(1)
            print(f"{name} is healthy", flush=True)

    def down(self) -> None:
        while self._processes:
            _, process = self._processes.popitem()
            process.terminate()
            process.wait(30)

    def log(self, name: str) -> str:
        return (self._work / f"{name}.log").read_text()

    def run(self, name: str, command: Sequence[str]) -> str:
        return subprocess.check_output([*self._create(name), *command], text=True)

    @contextmanager
    def running(self, name: str, command: Sequence[str]) -> Iterator[None]:
        with subprocess.Popen([*self._create(name), *command], stderr=subprocess.DEVNULL) as process:
            try:
                yield
            finally:
                process.terminate()

    def _create(self, name: str) -> list[str]:
        """A new container, as what goes before a command to run it there."""
        root = self._work / f"{name}-{next(self._numbers)}" / "root"
        self._mount(name, root)
        container = self._declared[name]
        env = {**self._image.env, "HOME": "/home/sembus", **self._env, **container["environment"]}
        named = ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', name]
        rooted = ["chroot", f"--userspec={container.get('user', '0:0')}", str(root)]
        settings = ["env", "-i", *(f"{key}={value}" for key, value in env.items())]
        return [*on(name), *named, *rooted, *settings]

    def _mount(self, name: str, root: Path) -> None:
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
            run("chroot", root, "busybox", "--install", "-s", "/usr/local/bin")
        for volume in self._declared[name]["volumes"]:
            source, target, *mode = volume.split(":")
            inside = root / target.lstrip("/")
            inside.mkdir(parents=True, exist_ok=True)
            outside = TOP / "deploy" / source if source.startswith(".") else self.volume(source, target)
            run("mount", "--bind", "--read-only" if mode == ["ro"] else "--rw", outside, inside)

"""The containers of compose.yaml, in a Docker engine."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

_COMPOSE = ("docker", "compose", "--project-name", "sembus-trial")


class Compose:
    url = "nats://127.0.0.1:4222"
    http_url = "http://127.0.0.1:8470"

    def up(self) -> None:
        _compose("up", "--build", "--force-recreate", "--wait")

    def remove(self) -> None:
        _compose("down", "--volumes")

    def log(self, name: str) -> str:
        return _compose("logs", "--no-log-prefix", name)

    def run(self, name: str, command: Sequence[str]) -> str:
        return _compose("run", "--rm", "-T", name, *command)

    @contextmanager
    def running(self, name: str, command: Sequence[str]) -> Iterator[None]:
        container = _compose("run", "--rm", "--detach", "--no-deps", "--service-ports", name, *command)
        try:
            yield
        finally:
            subprocess.run(["docker", "stop", container.split()[-1]], check=True)


def _compose(*arguments: str) -> str:
    return subprocess.check_output([*_COMPOSE, *arguments], text=True)

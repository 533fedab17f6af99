import json
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.cli import environment
from tests.support.stack import SEMBUS, SERVICES, free_port


@pytest.fixture(scope="session")
def up():
    """`with up(folder, *flags) as (process, ready)` runs the real `sembus up`."""

    @contextmanager
    def running(folder, *flags, **env):
        ports = ["--port", free_port(), "--http-port", free_port(len(SERVICES) + 1)]
        command = [SEMBUS, "up", "--json", *map(str, ["--data", folder, *ports, *flags])]
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment(**env)) as process:
            try:
                yield process, json.loads(process.stdout.readline())
            finally:
                process.terminate()

    return running

import json
import os
import secrets
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import structlog
from hypothesis import HealthCheck, settings

from tests.support.cli import environment
from tests.support.provider import serving
from tests.support.stack import SEMBUS, SERVICES, Stack, free_port

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# The tests start hundreds of processes, and each would compile the source anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# A service in this process must not log into the output of a command that runs beside it.
structlog.configure(logger_factory=structlog.PrintLoggerFactory(sys.__stderr__))

# macOS does not let its system libraries be used after a fork.
Stack.forks = sys.platform == "linux"

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """The bus that tests share, and so never stop. TEST_SERVICES=router,embedder starts only those."""
    chosen = os.environ.get("TEST_SERVICES")
    services = chosen.split(",") if chosen else SERVICES
    env = {} if "embedder" in services else {"SEMBUS_EMBEDDER": "none"}
    with Stack(tmp_path_factory.mktemp("stack"), services, env, sync_seconds=120) as stack:
        yield stack


@pytest.fixture
def nats_stack(tmp_path):
    """A server of this test's own, with no service until `nats_stack.start(name)`."""
    with Stack(tmp_path / "stack", services=()) as stack:
        yield stack


@pytest.fixture
def provider():
    with serving() as provider:
        yield provider


@pytest.fixture
def unique():
    """`unique("Ticket")` is a name that no other test uses."""
    return lambda prefix="name": f"{prefix}_{secrets.token_hex(5)}"


@pytest.fixture
def kind(unique):
    """An artifact type of this test's own."""
    return unique("Ticket")


@pytest.fixture
async def bus(stack, unique):
    """A client of the shared bus, as an agent that is new to it."""
    async with stack.bus(unique("agent")) as bus:
        yield bus


@pytest.fixture(scope="session")
def shared_data():
    """The folder with the public data sets (data/) and the reference cases (cases/)."""
    if not (SHARED / "data").is_dir():
        pytest.skip("the public data in ../shared is absent")
    return SHARED


@pytest.fixture(scope="session")
def up():
    """`with up(folder, *flags) as (process, ready)` runs the real `sembus up`."""

    @contextmanager
    def running(folder, *flags, **env):
        ports = ["--port", free_port(), "--http-port", free_port(len(SERVICES) + 1)]
        command = [SEMBUS, "up", "--json", *map(str, ["--data", folder, *ports, *flags])]
        env.setdefault("SEMBUS_COMPANION_MODEL", "none")
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment(**env)) as process:
            try:
                yield process, json.loads(process.stdout.readline())
            finally:
                process.terminate()

    return running

"""Every `sh` block of the manual runs, line by line. These start a bus, or need an empty one."""

import itertools
import re
import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from sembus import SyncBus
from sembus_embedder.settings import DEFAULT_MODEL
from tests.docs.test_snippets import BLOCK, PAGES, ROOT
from tests.support.cli import environment

NO_BUS = "nats://127.0.0.1:1"
TEXT = "I was charged twice"
BLOCKS = [
    pytest.param(block, id=f"{page.stem}-{number}", marks=[pytest.mark.slow] * ("--model" in block))
    for page in PAGES
    for number, (language, _, block) in enumerate(BLOCK.findall(page.read_text()))
    if language == "sh"
]


class Shell:
    """Each bus gets a folder and ports of its own, so that it meets none that runs on this machine."""

    def __init__(self, up):
        self._up = up
        self._folders = (f"bus-{number}" for number in itertools.count())
        self._env = environment(SEMBUS_URL=NO_BUS) | {
            "PATH": f"{Path(sys.executable).parent}:{environment()['PATH']}"
        }

    def run(self, line):
        match shlex.split(line, comments=True):
            case ["export" | "source", *_]:
                variables = self._bash(f"{line}\nenv -0").split("\0")
                self._env = dict(each.split("=", 1) for each in variables if each)
            case ["sembus", "up", *flags]:
                with self._bus(*flags) as (bus, _):
                    bus.publish(TEXT, type="Ticket")
                    assert bus.search("charged").hits[0].artifact.payload == {"text": TEXT}
            case ["sembus", "restore" | "import" as command, path]:
                with self._bus("--embedder", "none") as (bus, url):
                    bus.publish(TEXT, type="Ticket", id="kept")
                    self._bash(f"sembus {'backup' if command == 'restore' else 'export'} {path}", url)
                with self._bus("--embedder", "none") as (bus, url):
                    self._bash(line, url)
                    bus.settle(timeout=120)
                    assert bus.get("kept").payload == {"text": TEXT}
            case ["make", target]:  # one of them is what runs this test
                self._bash(f"make --directory {ROOT} --dry-run {target}")
            case ["docker" | "kubectl", *_]:  # they need an engine, and `make test-deploy` stands in
                assert all((ROOT / path).exists() for path in re.findall(r"deploy/\S+", line))
            case _:
                self._bash(line)

    @contextmanager
    def _bus(self, *flags):
        settings = {name: value for name, value in self._env.items() if name.startswith("SEMBUS_")}
        del settings["SEMBUS_URL"]
        with self._up(next(self._folders), *flags, **settings) as (_, ready), SyncBus(ready["url"]) as bus:
            yield bus, ready["url"]

    def _bash(self, script, url=NO_BUS):
        command = ["bash", "-e", "-c", f"export SEMBUS_URL={url}\n{script}"]
        done = subprocess.run(command, env=self._env, capture_output=True, text=True)
        assert done.returncode == 0, f"$ {script}\n{done.stdout}{done.stderr}"
        return done.stdout


@pytest.mark.parametrize("block", BLOCKS)
def test_the_block_runs(block, up, provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(".venv").symlink_to(sys.prefix)
    if "./my-model" in block:
        Path("my-model").symlink_to(Path(snapshot_download(DEFAULT_MODEL, allow_patterns="modules.json")))
    shell = Shell(up)
    for line in block.replace("http://127.0.0.1:11434/v1", provider.url).splitlines():
        shell.run(line)

"""Run one benchmark's code against another commit, with that commit's own client and services."""

import asyncio
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

from benchmarks.common import ROOT

RELEASE = "8830f54"
WORKING_TREE = "."


@contextmanager
def checkout(revision):
    """A folder with the commit's source and test support, and today's benchmarks."""
    if revision == WORKING_TREE:
        yield ROOT
        return
    command = ["git", "archive", revision, "shared", "services", "tests/support"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    if archive.returncode:
        sys.exit(f"this clone has no commit {revision}; run `git fetch --unshallow`, or name another")
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
        shutil.copytree(ROOT / "benchmarks", Path(folder, "benchmarks"))
        yield Path(folder)


def python_path(tree):
    return os.pathsep.join(map(str, [tree / "shared", *(tree / "services").iterdir()]))


class Side:
    """A process in a checkout. `side.name(*arguments)` calls a method of the object that it serves."""

    def __init__(self, process):
        self._process = process

    def __getattr__(self, name):
        def call(*arguments):
            print(json.dumps([name, arguments]), file=self._process.stdin, flush=True)
            return json.loads(self._process.stdout.readline() or sys.exit(f"{name} failed; see above"))

        return call


@contextmanager
def side(revision, module, *arguments):
    """Start `python -m MODULE ARGUMENTS` in that commit. The module must call `serve`."""
    with checkout(revision) as tree:
        command = [sys.executable, "-m", module, *map(str, arguments)]
        env = os.environ | {"PYTHONPATH": python_path(tree)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, cwd=tree, env=env, text=True, **pipes) as process:
            yield Side(process)


async def serve(target):
    """Answer a `Side` until it is closed."""
    while line := await asyncio.to_thread(sys.stdin.readline):
        name, arguments = json.loads(line)
        print(json.dumps(await getattr(target, name)(*arguments)), flush=True)

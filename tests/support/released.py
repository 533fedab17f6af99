"""The first release, taken from git history, to leave work unfinished in its format."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

RELEASE = "4200ea7"


def released_env(folder):
    """Unpack the release into `folder`, and return the variables under which a process imports it."""
    command = ["git", "archive", RELEASE, "shared", "services"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this clone's history lacks the release {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return {"PYTHONPATH": os.pathsep.join(map(str, [folder / "shared", *(folder / "services").iterdir()]))}


def run_python(env, *arguments):
    done = subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout

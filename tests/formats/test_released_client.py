"""A program on the released client, taken from git history, works against today's services."""

import io
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

RELEASE = "4200ea7"
HERE = Path(__file__).parent


def test_the_released_client_works(stack, unique, tmp_path):
    archive = subprocess.run(["git", "archive", RELEASE, "shared"], cwd=HERE.parents[1], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this clone's history lacks the release {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path, filter="data")
    done = subprocess.run(
        [sys.executable, HERE / "released_program.py", unique("agent"), unique("Ticket")],
        env=stack.client_env() | {"PYTHONPATH": str(tmp_path / "shared")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert Path(done.stdout.strip()).is_relative_to(tmp_path)

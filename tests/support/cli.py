"""Runs the real `sembus` command."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass

COMMAND = [sys.executable, "-m", "sembus"]


@dataclass(frozen=True)
class Ran:
    status: int
    out: str
    err: str

    @property
    def records(self):
        """The output of --json."""
        return [json.loads(line) for line in self.out.splitlines()]


def environment(**variables):
    """This process's environment without its SEMBUS_* settings, plus these."""
    return {name: value for name, value in os.environ.items() if not name.startswith("SEMBUS_")} | variables


def sembus(*args, url=None, agent=None, stdin="", status=0, env=None, timeout=120):
    """Run a command and check its exit status. A failure must never show a traceback."""
    settings = {name: value for name, value in (("SEMBUS_URL", url), ("SEMBUS_AGENT", agent)) if value}
    done = subprocess.run(
        [*COMMAND, *map(str, args)],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        env=environment(**settings, **(env or {})),
        timeout=timeout,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return Ran(done.returncode, done.stdout, done.stderr)

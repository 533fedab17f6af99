"""Runs the real `sembus` command."""

import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from unittest import mock

from sembus._cli.root import run

COMMAND = [sys.executable, "-m", "sembus"]
# These handle signals or take over their process.
_NEED_A_PROCESS = {"up", "serve", "demo", "mcp"}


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


def sembus(*args, url=None, agent=None, stdin="", status=0, env=None, timeout=120, process=False):
    """Run a command and check its exit status. A failure must never show a traceback.

    It runs in a thread, which saves the half second that imports take, unless `process` is true.
    """
    settings = {name: value for name, value in (("SEMBUS_URL", url), ("SEMBUS_AGENT", agent)) if value}
    args = [str(arg) for arg in args]
    launch = _in_process if process or _NEED_A_PROCESS.intersection(args[:2]) else _in_thread
    ran = launch(args, environment(**settings, **(env or {})), stdin, timeout)
    assert "Traceback" not in ran.err, ran.err
    assert ran.status == status, ran.out + ran.err
    return ran


def _in_process(args, env, stdin, timeout):
    done = subprocess.run(
        [*COMMAND, *args], input=stdin, capture_output=True, encoding="utf-8", env=env, timeout=timeout
    )
    return Ran(done.returncode, done.stdout, done.stderr)


def _in_thread(args, env, stdin, timeout):
    outcome = Future()

    def command():
        try:
            outcome.set_result(run(args))
        except BaseException as error:  # noqa: BLE001 - raised again in the test's thread
            outcome.set_exception(error)

    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as piped,
        mock.patch.dict(os.environ, env, clear=True),
        mock.patch.object(sys, "stdin", piped),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        piped.write(stdin)
        piped.seek(0)
        threading.Thread(target=command, daemon=True).start()
        status = outcome.result(timeout)
    return Ran(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())

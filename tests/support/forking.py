"""Services that start as forks of a process which has imported them already.

Imports take most of a second, and the tests start hundreds of services. Each fork is a process of its own,
which is stopped, paused and killed like any other.
"""

import ast
import functools
import json
import os
import runpy
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from importlib.util import find_spec


class Fork:
    """As much of `Popen` as `Process` uses."""

    def __init__(self, module, env, log, group):
        self._parent = _parent(module, _read_at_start(env))
        self.pid = self._parent.ask(env=dict(env), log=str(log), group=group, cwd=os.getcwd())
        self._status = None

    def poll(self):
        if self._status is None:
            self._status = self._parent.ask(poll=self.pid)
        return self._status

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def wait(self, timeout=None):
        started = time.monotonic()
        while self.poll() is None:
            if timeout is not None and time.monotonic() - started > timeout:
                raise subprocess.TimeoutExpired(str(self.pid), timeout)
            time.sleep(0.002)


def _read_at_start(env):
    """The variables that Python and the libraries read before a service's own code runs."""
    own = ("SEMBUS_", "PYTEST_")
    return frozenset((name, value) for name, value in env.items() if not name.startswith(own))


class _Parent:
    def __init__(self, module, env):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen([sys.executable, "-P", __file__, module], env=dict(env), **pipes)
        self._turn = threading.Lock()

    def ask(self, **request):
        with self._turn:
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
            return json.loads(self._process.stdout.readline())


_parent = functools.cache(_Parent)


def prepare(module, env):
    """Let the imports begin, so that those of several services overlap."""
    _parent(module, _read_at_start(env))


def _serve(module):
    """Answer until the tests end. Returns only in a fork, with what that is to become."""
    with open(find_spec(f"{module}.__main__").origin, encoding="utf-8") as source:
        imports = [
            each for each in ast.parse(source.read()).body if isinstance(each, ast.Import | ast.ImportFrom)
        ]
    with suppress(Exception):  # the fork meets the same error, and has a log for it
        exec(compile(ast.Module(imports, []), module, "exec"), {})
    for line in sys.stdin:
        request = json.loads(line)
        if "poll" in request:
            ended, status = os.waitpid(request["poll"], os.WNOHANG)
            answer = os.waitstatus_to_exitcode(status) if ended else None
        else:
            answer = os.fork()
            if not answer:
                return request
        print(json.dumps(answer), flush=True)
    os._exit(0)


def _become(module, env, log, group, cwd):
    os.setpgid(0, group)
    os.chdir(cwd)
    with open(os.devnull) as nothing, open(log, "ab") as output:
        for source, target in ((nothing, 0), (output, 1), (output, 2)):
            os.dup2(source.fileno(), target)
    os.environ.update(env)
    sys.orig_argv = [sys.executable, "-P", "-m", module]  # for a service that starts itself anew
    del sys.argv[1:]
    runpy.run_module(module, run_name="__main__")


if __name__ == "__main__":
    _become(sys.argv[1], **_serve(sys.argv[1]))

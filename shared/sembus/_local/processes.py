"""Child processes that cannot outlive their parent."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sembus_core.errors import Unavailable

_MAX_LOG_BYTES = 16 * 1024 * 1024
_LAST_WORDS_BYTES = 4096
_GRACE_SECONDS = 15.0
_SHORTEST_POLL_SECONDS = 0.005
_LONGEST_POLL_SECONDS = 0.1
_POLL_SHARE_OF_WAIT = 0.05


class ProcessGroup:
    """A process group that is killed as a whole when this process ends, even by SIGKILL.

    Its leader is a shell that waits for the end of a pipe which only this process holds open. Being a
    group of its own also keeps Ctrl-C from the members, so that they can be stopped in order.
    """

    def __init__(self) -> None:
        self._leader = subprocess.Popen(
            ["/bin/sh", "-c", "trap '' HUP INT TERM; read -r line; kill -s KILL 0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self.id = self._leader.pid

    def close(self) -> None:
        self._leader.communicate()


@dataclass
class Process:
    """A program that can be started any number of times, appending to one log."""

    name: str
    command: Sequence[str]
    env: Mapping[str, str] = field(repr=False)
    log: Path
    probe: Callable[[], str | None]
    group: ProcessGroup
    _child: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as output:
            self._child = subprocess.Popen(
                self.command,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                process_group=self.group.id,
            )

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def pid(self) -> int | None:
        return self._child.pid if self._child else None

    @property
    def ending(self) -> str:
        """How the last run ended, as a predicate: "was killed by signal 9"."""
        code = self._child.poll() if self._child else None
        if code is None:
            return "has not ended"
        return f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"

    def signal(self, number: signal.Signals) -> None:
        if self._child:
            self._child.send_signal(number)

    def kill(self) -> None:
        if self._child:
            self._child.kill()
            self._child.wait()

    def wait(self, timeout: float) -> None:
        if self._child:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(timeout)

    def last_words(self) -> str:
        with self.log.open("rb") as log:
            size = log.seek(0, os.SEEK_END)
            log.seek(max(0, size - _LAST_WORDS_BYTES))
            lines = log.read().decode(errors="replace").strip().splitlines()
        return lines[-1] if lines else "no output"

    def rotate_log(self) -> None:
        """Keep one older log. The file is cut in place, because the child holds it open."""
        with contextlib.suppress(OSError):
            if self.log.stat().st_size > _MAX_LOG_BYTES:
                shutil.copyfile(self.log, self.log.with_suffix(".log.1"))
                os.truncate(self.log, 0)


def stop_all(processes: Iterable[Process], grace: float = _GRACE_SECONDS) -> None:
    """Ask all to end at once, and kill those that have not after `grace` seconds."""
    processes = list(processes)
    for process in processes:
        process.signal(signal.SIGTERM)
        process.signal(signal.SIGCONT)
    deadline = time.monotonic() + grace
    for process in processes:
        process.wait(max(0.0, deadline - time.monotonic()))
        process.kill()


def wait_ready(
    processes: Iterable[Process],
    timeout: float | None,
    on_wait: Callable[[str, str], None] = lambda name, reason: None,
) -> None:
    """Wait until every probe passes. One process that ends meanwhile fails the wait at once."""
    processes = list(processes)
    started = time.monotonic()
    for process in processes:
        while True:
            reason = process.probe()
            if reason is None:
                break
            _require_running(processes)
            waited = time.monotonic() - started
            if timeout is not None and waited > timeout:
                raise Unavailable(
                    f"{process.name} is not ready after {timeout:g} s: {reason} (see {process.log})"
                )
            on_wait(process.name, reason)
            time.sleep(min(_SHORTEST_POLL_SECONDS + waited * _POLL_SHARE_OF_WAIT, _LONGEST_POLL_SECONDS))


def _require_running(processes: list[Process]) -> None:
    for process in processes:
        if not process.running:
            raise Unavailable(
                f"{process.name} {process.ending} while starting: {process.last_words()} (see {process.log})"
            )

"""What the supervisor does about a full disk.

A server that has once failed to write stays silent until it is restarted. So while the disk is full, the
server runs without its store, and every write is answered with the error that a full store gives.
"""

import asyncio
import json
import re
import shutil
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from nats.aio.msg import Msg

from sembus._local.processes import Process, stop_all
from sembus._local.server import without_store
from sembus._local.services import CONNECTION_SETTINGS
from sembus_core.errors import SembusError
from sembus_core.nats import Connection
from sembus_core.nats.refusals import STORE_FAILED
from sembus_core.settings import Settings

MIN_FREE_BYTES = 16 * 1024 * 1024
_STOP_SECONDS = 0.5
# The first line can be lost with the log's own disk full, and the second comes with each later write.
_FAILED_WRITE = re.compile(rb"critical write error|failed to store a msg.*no space left", re.IGNORECASE)
_WRITES = ("$JS.API.>", *(f"*.{kind}.>" for kind in ("publish", "stage", "commit", "forget", "event")))
_REFUSAL = json.dumps(
    {"error": {"code": 503, "err_code": STORE_FAILED, "description": "no space is left on the disk"}}
).encode()


class DiskGuard:
    def __init__(
        self, server: Process, folder: Path, env: Mapping[str, str], report: Callable[[str], None]
    ) -> None:
        """`env` has the services' settings, with which the guard connects."""
        self._server = server
        self._folder = folder
        self._report = report
        self._commands = {False: server.command, True: without_store(server)}
        # Each is given, since this process's own variables may be meant for another server.
        given: dict[str, Any] = {
            name.removeprefix("SEMBUS_").lower(): env.get(name) for name in CONNECTION_SETTINGS
        }
        given["replicas"] = 1
        self._settings = Settings(**given)
        self._refusing: threading.Thread | None = None
        self._done = threading.Event()
        self._log_read = self._log_size()

    def check(self) -> None:
        try:
            usage = shutil.disk_usage(self._folder)
        except OSError:
            return
        floor = min(MIN_FREE_BYTES, usage.total // 32)
        if not self._refusing and usage.free < floor:
            self._restart(full=True)
            self._done.clear()
            self._refusing = threading.Thread(target=lambda: asyncio.run(self._refuse()), daemon=True)
            self._refusing.start()
            self._report(f"the disk of {self._folder} is full; the bus waits until there is room")
        elif self._refusing and usage.free >= 2 * floor:
            self.close()
            self._restart(full=False)
            self._report("the disk has room again")
        elif not self._refusing and self._has_failed_to_write():  # the disk was full between two checks
            self._restart(full=False)
            self._report("the server failed to write, and was restarted")

    def close(self) -> None:
        if self._refusing:
            self._done.set()
            self._refusing.join()
            self._refusing = None

    def _restart(self, *, full: bool) -> None:
        stop_all([self._server], _STOP_SECONDS)
        self._server.command = self._commands[full]
        self._log_read = self._log_size()
        self._server.start()

    def _log_size(self) -> int:
        return self._server.log.stat().st_size if self._server.log.exists() else 0

    def _has_failed_to_write(self) -> bool:
        size = self._log_size()
        if size == self._log_read:
            return False
        with self._server.log.open("rb") as log:
            log.seek(self._log_read if self._log_read < size else 0)  # a shorter log was rotated
            news = log.read()
            self._log_read = log.tell()
        return _FAILED_WRITE.search(news) is not None

    async def _refuse(self) -> None:
        async def refuse(request: Msg) -> None:
            with suppress(SembusError):
                await connection.send(request.reply, _REFUSAL)

        while not self._done.is_set():
            with suppress(SembusError):
                connection = await Connection.connect(self._settings, "sembus-up")
                try:
                    for subject in _WRITES:
                        await connection.subscribe(subject, refuse)
                    await asyncio.to_thread(self._done.wait)
                finally:
                    await connection.close()
            await asyncio.sleep(0.02)

"""Noticing that the log has lost its end, as after a power loss. What was made of that end is then void."""

import asyncio
import shutil
from contextlib import suppress
from pathlib import Path

from sembus_core.nats import Connection, StreamReplaced
from sembus_core.position import Mark, Position

_SAVE_INTERVAL_SECONDS = 1.0


class RewindCheck:
    """Keeps, in the replica's folder, which record of the log was read last."""

    def __init__(self, connection: Connection, folder: Path) -> None:
        self._connection = connection
        self._folder = folder
        self._file = folder / "last-read"
        self._saved: Mark | None = None
        self._checked = connection.reconnects
        self._position = Position("")

    async def clear_if_void(self) -> None:
        """Before anything in the folder is opened."""
        with suppress(FileNotFoundError, ValueError):
            sequence, time_ns = map(int, self._file.read_text().split())
            self._saved = Mark(sequence, time_ns)
        await self._connection.ensure_stream(self._connection.streams.log)
        try:
            await self._connection.jetstream.require_mark(self._connection.streams.log, self._saved)
        except StreamReplaced:
            self._saved = None
            shutil.rmtree(self._folder)
            self._folder.mkdir()

    def watch(self, position: Position) -> None:
        self._position = position
        position.mark = self._saved

    async def check(self) -> None:
        """Before a request or a write: after a reconnect the reader may not have looked yet."""
        reconnects = self._connection.reconnects
        if reconnects != self._checked:
            await self._connection.jetstream.require_mark(self._connection.streams.log, self._position.mark)
            self._checked = reconnects

    async def keep_saved(self) -> None:
        while True:
            self.save()
            await asyncio.sleep(_SAVE_INTERVAL_SECONDS)

    def save(self) -> None:
        mark = self._position.mark
        if mark and mark != self._saved:
            with suppress(OSError):  # a full disk is reported by what writes more
                draft = self._file.with_suffix(".new")
                draft.write_text(f"{mark.sequence} {mark.time_ns}")
                draft.replace(self._file)
                self._saved = mark

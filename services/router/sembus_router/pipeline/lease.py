"""One replica routes at a time: the one that last wrote the checkpoint, and keeps writing it."""

import asyncio
import time
from contextlib import suppress

from sembus_core.errors import SembusError
from sembus_core.log import LogReader
from sembus_core.nats import Connection, Outgoing
from sembus_core.nats.jetstream import Conflict
from sembus_core.position import Position
from sembus_core.protocol.base import check_version
from sembus_router.pipeline.checkpoint import Checkpoint, Cursor

_TAKEOVER = 5.0
_HEARTBEAT = 1.0
_INTERVAL = 0.2  # so much work is done again after a crash


class Lease:
    def __init__(self, connection: Connection, log: LogReader, identity: str) -> None:
        self.state = Checkpoint(epoch=log.epoch)  # a standby's copy follows the stored one
        self._connection = connection
        self._log = log
        self._identity = identity
        self._subject = connection.subjects.checkpoint("router")
        self._sequence = 0
        self._saved = b""
        self._saving = asyncio.Lock()
        self.position = Position("routing")

    async def acquire(self) -> None:
        await self._connection.ensure_stream(self._connection.streams.checkpoints)
        heard = time.monotonic()
        while True:
            before = self._sequence
            await self._load()
            if self._sequence != before:
                heard = time.monotonic()
            if self.state.holder in (None, self._identity) or time.monotonic() - heard > _TAKEOVER:
                # After a power loss the log may end before what was routed.
                end = await self._log.end()
                self.state.lanes = {name: min(at, Cursor(end)) for name, at in self.state.lanes.items()}
                self.state.erased = min(self.state.erased, end)
                self.state.holder, self.state.waiting = self._identity, {}
                with suppress(Conflict):
                    return await self.save()
            await asyncio.sleep(_INTERVAL)

    async def keep(self) -> None:
        """Save progress. Raises Conflict once another replica has taken over."""
        saved = time.monotonic()
        while True:
            await asyncio.sleep(_INTERVAL)
            if time.monotonic() - saved > _HEARTBEAT or self._encoded() != self._saved:
                await self.save()
                saved = time.monotonic()

    async def release(self) -> None:
        """Let another replica take over at once."""
        self.state.holder = None
        with suppress(SembusError, TimeoutError):
            async with asyncio.timeout(1):
                await self.save()

    async def save(self) -> None:
        async with self._saving:
            # The stream's sequence and not the subject's: in a cluster, old servers check only that in order.
            guard = "Nats-Expected-Last-Sequence" if self._sequence else "Nats-Expected-Last-Subject-Sequence"
            body = self._encoded()
            message = Outgoing(
                self._connection.streams.checkpoints, self._subject, body, {guard: str(self._sequence)}
            )
            self._sequence, self._saved = await self._connection.store(message), body

    def _encoded(self) -> bytes:
        return self.state.model_dump_json().encode()

    async def _load(self) -> None:
        stored = await self._connection.jetstream.last(self._connection.streams.checkpoints, self._subject)
        self._sequence = stored.sequence if stored else 0
        state = Checkpoint.model_validate_json(stored.body) if stored else None
        if state:
            check_version(str(state.version))
        epoch = self._log.epoch
        self.state = state if state and state.epoch == epoch else Checkpoint(epoch=epoch)
        self.position.advance()

"""Removing messages. Only overwriting takes their bytes off the disk at once, and that rewrites a block."""

import asyncio
import time
from collections.abc import Sequence

from sembus_core.nats import Connection, Stream

_OVERWRITING_SHARE = 0.01  # of the time, of which one second can be saved up
_DELETED_AT_ONCE = 128


class Remover:
    def __init__(self, connection: Connection) -> None:
        self._jetstream = connection.jetstream
        self._spent_until = float("-inf")  # the time up to which the share is used up

    async def overwrite(self, stream: Stream, sequences: Sequence[int]) -> None:
        """One at a time, because the stream takes no writes during a rewrite."""
        for sequence in sequences:
            await self._jetstream.erase(stream, sequence)

    async def overwrite_some(self, stream: Stream, sequences: Sequence[int]) -> Sequence[int]:
        """As many as the share of the time allows. Return the others."""
        for done, sequence in enumerate(sequences):
            started = time.monotonic()
            if started < self._spent_until:
                return sequences[done:]
            await self._jetstream.erase(stream, sequence)
            spent = (time.monotonic() - started) / _OVERWRITING_SHARE
            self._spent_until = max(self._spent_until, started - 1 / _OVERWRITING_SHARE) + spent
        return ()

    async def delete(self, stream: Stream, sequences: Sequence[int]) -> None:
        """Their bytes go when their block does."""
        for start in range(0, len(sequences), _DELETED_AT_ONCE):
            part = sequences[start : start + _DELETED_AT_ONCE]
            await asyncio.gather(*(self._jetstream.erase(stream, each, overwrite=False) for each in part))

    async def purge(self, stream: Stream, before: int) -> None:
        """A stream that is left empty keeps none of the bytes."""
        await self._jetstream.request(f"STREAM.PURGE.{stream.name}", {"seq": before})

"""Fetching chosen messages of the log, each lot in the way that costs least."""

import asyncio
from collections.abc import Iterable, Sequence

from sembus_core.limits import MAX_PAYLOAD_BYTES
from sembus_core.log.database import Row
from sembus_core.nats import Connection, Stored, StreamReader

# A message costs about four times as much by its own request as through a consumer, which costs 32 to make.
_SPARSEST = 4
_FEWEST = 32
_PARALLEL = 64
_LARGEST_REPLY_BYTES = MAX_PAYLOAD_BYTES * 4 // 3  # it comes in base64


class LogMessages:
    """Messages come by their sequences. One that is erased is left out."""

    def __init__(self, connection: Connection, epoch: str) -> None:
        self._connection = connection
        self._epoch = epoch

    def reader(self, after: int, subject: str | None = None) -> StreamReader:
        connection = self._connection
        return StreamReader(
            connection, connection.streams.log, after=after, subject=subject, epoch=self._epoch
        )

    async def at(self, sequences: Iterable[int]) -> dict[int, Stored]:
        wanted = sorted(set(sequences))
        if _is_dense(wanted):
            return await self._read(wanted, None)
        found: list[Stored | None] = []
        for start in range(0, len(wanted), _PARALLEL):
            found += await asyncio.gather(*map(self._get, wanted[start : start + _PARALLEL]))
        return {message.sequence: message for message in found if message}

    async def of(self, rows: Sequence[Row]) -> dict[int, Stored]:
        """For rows that are most of their types' in their range. The server then leaves out other types."""
        if _is_dense(sorted(row.sequence for row in rows)):
            return await self.at(row.sequence for row in rows)
        subjects = self._connection.subjects
        lots: dict[str | None, list[int]] = {}
        for row in rows:
            direct = row.state >= 0 and row.position == row.sequence
            lots.setdefault(subjects.publish("*", row.type) if direct else None, []).append(row.sequence)
        found: dict[int, Stored] = {}
        for subject, sequences in lots.items():
            filtered = subject and len(sequences) >= _FEWEST
            found |= await (self._read(sorted(sequences), subject) if filtered else self.at(sequences))
        return found

    async def _get(self, sequence: int) -> Stored | None:
        connection = self._connection
        async with connection.budget.hold(_LARGEST_REPLY_BYTES):
            return await connection.jetstream.get(connection.streams.log, sequence)

    async def _read(self, sequences: list[int], subject: str | None) -> dict[int, Stored]:
        wanted, found = set(sequences), dict[int, Stored]()
        async with self.reader(sequences[0] - 1, subject) as reader:
            async for messages in reader.drain(sequences[-1]):
                found |= {message.sequence: message for message in messages if message.sequence in wanted}
        return found


def _is_dense(sequences: list[int]) -> bool:
    return len(sequences) >= _FEWEST and sequences[-1] - sequences[0] < _SPARSEST * len(sequences)

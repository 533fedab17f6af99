"""Fetching chosen messages of the log, each lot in the way that costs least."""

import asyncio
from collections.abc import Iterable, Sequence

from sembus_core.limits import MAX_PAYLOAD_BYTES
from sembus_core.log.database import Row
from sembus_core.nats import Connection, Stored, StreamReader

# A message costs about four times as much by its own request as through a consumer, which costs 32 to make.
_SPARSEST = 4
_FEWEST = 32
_FEWEST_BYTES = 512 * 1024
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
        if len(wanted) >= _FEWEST and _is_dense(wanted):
            return await self._read(wanted, None)
        found: list[Stored | None] = []
        for start in range(0, len(wanted), _PARALLEL):
            found += await asyncio.gather(*map(self._get, wanted[start : start + _PARALLEL]))
        return {message.sequence: message for message in found if message}

    async def of(self, rows: Sequence[Row]) -> dict[int, Stored]:
        """For rows that are most of their types' in their range. The server then leaves out other types."""
        sequences = sorted(row.sequence for row in rows)
        if _pays_a_consumer(rows) and _is_dense(sequences):
            return await self._read(sequences, None)
        subjects = self._connection.subjects
        lots: dict[str | None, list[Row]] = {}
        for row in rows:
            direct = row.state >= 0 and row.position == row.sequence
            lots.setdefault(subjects.publish("*", row.type) if direct else None, []).append(row)
        found: dict[int, Stored] = {}
        for subject, lot in lots.items():
            sequences = sorted(row.sequence for row in lot)
            found |= await (
                self._read(sequences, subject) if subject and _pays_a_consumer(lot) else self.at(sequences)
            )
        return found

    async def _get(self, sequence: int) -> Stored | None:
        connection = self._connection
        async with connection.budget.hold(_LARGEST_REPLY_BYTES):
            return await connection.jetstream.get(connection.streams.log, sequence)

    async def _read(self, sequences: list[int], subject: str | None) -> dict[int, Stored]:
        wanted, found = set(sequences), dict[int, Stored]()
        async with self.reader(sequences[0] - 1, subject) as reader:
            reader.pending = len(sequences)  # which spares it fetching the first to see that there is one
            async for messages in reader.drain(sequences[-1]):
                found |= {message.sequence: message for message in messages if message.sequence in wanted}
        return found


def _pays_a_consumer(rows: Sequence[Row]) -> bool:
    return len(rows) >= _FEWEST or sum(row.size for row in rows) >= _FEWEST_BYTES


def _is_dense(sequences: list[int]) -> bool:
    return sequences[-1] - sequences[0] < _SPARSEST * len(sequences)

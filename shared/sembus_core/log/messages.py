"""The messages of the log: making an artifact's, and fetching chosen ones in the way that costs least."""

import asyncio
from collections.abc import Iterable, Sequence

from sembus_core.limits import MAX_PAYLOAD_BYTES
from sembus_core.log.codec import encode_artifact, payload_limit
from sembus_core.log.database import Row, State
from sembus_core.nats import Connection, Outgoing, Stored, StreamReader
from sembus_core.protocol.artifacts import Artifact

# A request for one message costs as much as reading four through a consumer.
_READS_PER_REQUEST = 4
# Making a consumer pays from this many messages on, or from this many bytes.
_CONSUMER_MESSAGES = 32
_CONSUMER_BYTES = 512 * 1024
_PARALLEL_REQUESTS = 64
_LARGEST_REPLY_BYTES = MAX_PAYLOAD_BYTES * 4 // 3  # it comes in base64


def artifact_message(connection: Connection, producer: str, artifact: Artifact) -> Outgoing:
    body, headers = encode_artifact(artifact, payload_limit(connection.nc.max_payload))
    subject = connection.subjects.publish(producer, artifact.type)
    return Outgoing(connection.streams.log, subject, body, headers)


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
        if len(wanted) >= _CONSUMER_MESSAGES and _is_dense(wanted):
            return await self._read(wanted, None)
        found: list[Stored | None] = []
        for start in range(0, len(wanted), _PARALLEL_REQUESTS):
            found += await asyncio.gather(*map(self._get, wanted[start : start + _PARALLEL_REQUESTS]))
        return {message.sequence: message for message in found if message}

    async def of(self, rows: Sequence[Row]) -> dict[int, Stored]:
        """For rows that follow each other within their types. The server can then leave out other types."""
        sequences = sorted(row.sequence for row in rows)
        if _pays_a_consumer(rows) and _is_dense(sequences):
            return await self._read(sequences, None)
        subjects = self._connection.subjects
        by_subject: dict[str | None, list[Row]] = {}
        for row in rows:
            published_singly = row.state >= State.CURRENT and row.position == row.sequence
            subject = subjects.publish("*", row.type) if published_singly else None
            by_subject.setdefault(subject, []).append(row)
        found: dict[int, Stored] = {}
        for subject, its_rows in by_subject.items():
            sequences = sorted(row.sequence for row in its_rows)
            if subject and _pays_a_consumer(its_rows):
                found |= await self._read(sequences, subject)
            else:
                found |= await self.at(sequences)
        return found

    async def _get(self, sequence: int) -> Stored | None:
        connection = self._connection
        async with connection.budget.hold(_LARGEST_REPLY_BYTES):
            return await connection.jetstream.get(connection.streams.log, sequence)

    async def _read(self, sequences: list[int], subject: str | None) -> dict[int, Stored]:
        wanted = set(sequences)
        found: dict[int, Stored] = {}
        async with self.reader(sequences[0] - 1, subject) as reader:
            reader.pending = len(sequences)  # so that `drain` does not first look for a gap
            async for messages in reader.drain(sequences[-1]):
                found |= {message.sequence: message for message in messages if message.sequence in wanted}
        return found


def _pays_a_consumer(rows: Sequence[Row]) -> bool:
    return len(rows) >= _CONSUMER_MESSAGES or sum(row.size for row in rows) >= _CONSUMER_BYTES


def _is_dense(sequences: list[int]) -> bool:
    return sequences[-1] - sequences[0] < _READS_PER_REQUEST * len(sequences)

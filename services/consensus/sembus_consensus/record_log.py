"""The stream of records: appending to it, and folding it into the history."""

import asyncio

import prometheus_client
import structlog
from pydantic import TypeAdapter, ValidationError

from sembus_consensus.state import ConsensusState
from sembus_core.errors import InvalidInput
from sembus_core.nats import Connection, Outgoing, Stored, StreamReader
from sembus_core.position import Position
from sembus_core.protocol.base import FORMAT_VERSION, VERSION_HEADER, check_version
from sembus_core.protocol.consensus import AnyRecord

_RECORDS: TypeAdapter[AnyRecord] = TypeAdapter(AnyRecord)
_FOLDED = prometheus_client.Counter("sembus_consensus_records", "Records read", ["record"])

logger = structlog.get_logger()


class RecordLog:
    """`follow` must be running for the history to advance."""

    def __init__(self, connection: Connection) -> None:
        self.state = ConsensusState()
        self.position = Position("the consensus service")
        self._connection = connection
        self._subject = connection.subjects.consensus()
        self._stream = connection.streams.consensus
        self._epoch: str | None = None
        self._endings: dict[str, asyncio.Event] = {}

    async def open(self) -> None:
        state = await self._connection.ensure_stream(self._stream)
        self._epoch, self.position.end = state.epoch, state.end

    async def append(self, *records: AnyRecord) -> None:
        """Store records, and return once the history includes them."""
        headers = {VERSION_HEADER: str(FORMAT_VERSION)}
        messages = [Outgoing(self._stream, self._subject, each.encode(), dict(headers)) for each in records]
        await self.position.reach(max(await self._connection.store_many(messages), default=0))

    async def catch_up(self) -> None:
        """Return once the history includes all that any replica has written so far."""
        await self.position.reach((await self._connection.jetstream.state(self._stream)).end)

    async def ended(self, id: str) -> None:
        if id in self.state.open:
            await self._endings.setdefault(id, asyncio.Event()).wait()

    async def follow(self) -> None:
        async with StreamReader(
            self._connection, self._stream, after=self.position.value, epoch=self._epoch
        ) as reader:
            while True:
                for message in await reader.follow(self.position) or ():
                    self._take_in(message)
                self.position.advance(reader.position)

    def _take_in(self, message: Stored) -> None:
        # Skipping a newer record would give other outcomes than a newer replica finds, so this one waits.
        check_version(message.headers.get(VERSION_HEADER))
        self.position.value = message.sequence
        try:
            record = _RECORDS.validate_json(message.body)
        except (ValidationError, InvalidInput):
            logger.warning("record_unreadable", sequence=message.sequence)
            return
        self.state.apply(record, message.time)
        _FOLDED.labels(record.record).inc()
        id = getattr(record, "id", None)
        if id in self._endings and id not in self.state.open:
            self._endings.pop(id).set()

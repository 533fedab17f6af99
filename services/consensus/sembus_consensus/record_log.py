"""The stream of records: appending to it, and folding it into the state."""

from collections.abc import Callable

import prometheus_client
from pydantic import AliasChoices, AliasPath, BaseModel, Field, TypeAdapter, ValidationError

from sembus_consensus.state import ConsensusState
from sembus_core.errors import Unavailable
from sembus_core.nats import Connection, Outgoing, Stored, StreamReader
from sembus_core.position import Position
from sembus_core.protocol.consensus_records import LATEST, AnyRecord

_RECORDS: TypeAdapter[AnyRecord] = TypeAdapter(AnyRecord)
_FOLDED = prometheus_client.Counter("sembus_consensus_records", "Records read", ["record"])


class _AnyVersion(BaseModel):
    version: int = 1
    id: str | None = Field(default=None, validation_alias=AliasChoices("id", AliasPath("request", "id")))


class RecordLog:
    """`follow` must be running for the state to advance."""

    def __init__(self, connection: Connection, unreadable: Callable[[str, str], None]) -> None:
        self.state = ConsensusState()
        self.position = Position("the consensus service")
        self._connection = connection
        self._unreadable = unreadable
        self._stream = connection.streams.consensus
        self._epoch: str | None = None

    async def open(self) -> None:
        state = await self._connection.ensure_stream(self._stream)
        self._epoch = state.epoch
        self.position.end = state.end

    async def append(self, *records: AnyRecord) -> None:
        """Store records, and return once the state includes them."""
        subject = self._connection.subjects.consensus()
        messages = [Outgoing(self._stream, subject, each.encode(), each.headers) for each in records]
        sequences = await self._connection.store_many(messages)
        await self.position.reach(max(sequences, default=0))

    async def catch_up(self, id: str | None = None) -> None:
        """Return once the state includes all that any replica has written so far."""
        stream = await self._connection.jetstream.state(self._stream)
        await self.position.reach(stream.end)
        self.refuse_withheld(id)

    def refuse_withheld(self, id: str | None) -> None:
        if id in self.state.withheld or None in self.state.withheld:  # None stands for all proposals
            raise Unavailable("a newer release wrote records that this needs; upgrade the consensus service")

    async def follow(self) -> None:
        async with StreamReader(
            self._connection, self._stream, after=self.position.value, epoch=self._epoch
        ) as reader:
            while True:
                for message in await reader.follow(self.position) or ():
                    self._apply(message)
                self.position.advance(reader.position)

    def _apply(self, message: Stored) -> None:
        name = f"consensus record {message.sequence}"
        try:
            head = _AnyVersion.model_validate_json(message.body)
            if head.version > LATEST:
                self.state.withhold(head.id)
                self._unreadable(name, f"it has version {head.version}; upgrade this service")
                return
            record = _RECORDS.validate_json(message.body)
        except ValidationError:
            self._unreadable(name, "it is damaged, so every replica skips it")
            return
        self.state.apply(record, message.time)
        _FOLDED.labels(record.record).inc()

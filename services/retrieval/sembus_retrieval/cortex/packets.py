"""Packets on their way. They wait in a stream of their own, for as long as deliveries do."""

from sembus_core.cortex import StateVectorPacket
from sembus_core.errors import InvalidInput
from sembus_core.nats import Connection, Outgoing
from sembus_core.nats.streams import Stream
from sembus_core.protocol import cortex as wire
from sembus_core.protocol.base import Empty
from sembus_core.protocol.names import check_name

# Tells the sequences of the two streams apart, and is exact in any reader of JSON.
_OFFSET = 2**48


class PacketApi:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        subjects = connection.subjects
        streams = connection.streams
        self._prefix = f"{subjects.namespace}.packet."
        self._stream = Stream(subjects.stream("packets"), (f"{self._prefix}*",), streams.queues.max_age)

    async def send(self, request: wire.Packet, caller: str) -> Empty:
        packet = StateVectorPacket.deserialize(request.packet)
        if not packet.verify_integrity():
            raise InvalidInput("the packet is corrupt (wrong checksum); make it again")
        if packet.source_instance != caller:
            self._connection.settings.require_operator(caller, "name another agent as a packet's source")
        subject = self._prefix + check_name(packet.target_instance)
        await self._connection.ensure_stream(self._stream)
        await self._connection.store(Outgoing(self._stream, subject, request.packet.encode()))
        return Empty()

    async def receive(self, _request: Empty, caller: str) -> wire.Received:
        for stream, subject, offset in self._places(caller):
            message = await self._connection.jetstream.next(stream, 0, subject)
            if message:
                return wire.Received(packet=message.body.decode(), sequence=offset + message.sequence)
        return wire.Received()

    async def acknowledge(self, request: wire.AckRequest, caller: str) -> Empty:
        stream, subject, offset = self._places(caller)[request.sequence > _OFFSET]
        message = await self._connection.jetstream.get(stream, request.sequence - offset)
        if message and message.subject == subject:
            await self._connection.jetstream.erase(stream, message.sequence)
        return Empty()

    def _places(self, agent: str) -> list[tuple[Stream, str, int]]:
        """The first release kept packets with the built-in queues. Those are the oldest, and come first."""
        earlier = self._connection.streams.queues, self._connection.subjects.queue("packets", agent), 0
        return [earlier, (self._stream, self._prefix + agent, _OFFSET)]

"""Packets on their way. They wait beside the built-in queues, and as long."""

import secrets

from sembus_core.cortex import StateVectorPacket
from sembus_core.errors import Forbidden, InvalidInput
from sembus_core.nats import MESSAGE_ID, Connection, Outgoing
from sembus_core.protocol import cortex as wire
from sembus_core.protocol.base import Empty
from sembus_core.protocol.names import check_name


class PacketApi:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._stream = connection.streams.queues

    async def send(self, request: wire.Packet, caller: str) -> Empty:
        packet = StateVectorPacket.deserialize(request.packet)
        if not packet.verify_integrity():
            raise InvalidInput("the packet is corrupt (wrong checksum); make it again")
        if packet.source_instance != caller and not self._connection.settings.is_operator(caller):
            raise Forbidden(f"{caller} cannot send as {packet.source_instance}; name yourself as the source")
        # Every message of this stream has an id that starts with a ref and a revision.
        headers = {MESSAGE_ID: f"{secrets.token_hex(16)}-0-packet"}
        subject = self._subject(check_name(packet.target_instance))
        await self._connection.store(Outgoing(self._stream, subject, request.packet.encode(), headers))
        return Empty()

    async def receive(self, _request: Empty, caller: str) -> wire.Received:
        message = await self._connection.jetstream.next(self._stream, 0, self._subject(caller))
        return (
            wire.Received(packet=message.body.decode(), sequence=message.sequence)
            if message
            else wire.Received()
        )

    async def acknowledge(self, request: wire.AckRequest, caller: str) -> Empty:
        message = await self._connection.jetstream.get(self._stream, request.sequence)
        if message and message.subject == self._subject(caller):
            await self._connection.jetstream.erase(self._stream, request.sequence)
        return Empty()

    def _subject(self, agent: str) -> str:
        return self._connection.subjects.queue("packets", agent)

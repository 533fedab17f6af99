"""Room that is set aside, so that in a full store `forget` and `unsubscribe` still work and can make more.

The reserve is a stream of filler. Releasing it first closes the log to all but tombstones, by the size of a
message, or publishers would take the room. A limit on the log's bytes would not do: one that turns out to be
below the log's size makes the server delete the oldest records.
"""

from collections.abc import Sequence
from contextlib import suppress

from sembus_core.errors import Conflict, NotFound, StoreFull
from sembus_core.nats.jetstream import JetStream
from sembus_core.nats.store import store_all
from sembus_core.nats.streams import Outgoing, Stream, subject_parts
from sembus_core.protocol.names import Subjects

_SIZES_KIB = (2048, 1024, 512, 256, 128, 64, 32)  # the reserve is the first that the store has room for
_PARTS = 16  # messages of filler
_PROBE = bytes(1024)  # written to see whether the store is full
_NO_LIMIT = -1
_TOMBSTONE_BYTES = 96
_TRIES = 5


def makes_room(message: Outgoing) -> bool:
    """Tombstones, and the events that end subscriptions or bound a type."""
    kind, topic, _ = subject_parts(message.subject)
    return kind == "forget" or (kind == "event" and topic != "cortex")


class Reserve:
    def __init__(self, jetstream: JetStream, log: Stream) -> None:
        subjects = Subjects(jetstream.channel.settings.namespace)
        self._jetstream = jetstream
        self._log = log
        self._prefix = f"{subjects.namespace}.reserve"
        self._stream = Stream(subjects.stream("reserve"), (f"{self._prefix}.*",), last_only=True)

    async def keep(self) -> None:
        """Fill the reserve if it is not whole, and then open the log; or raise StoreFull."""
        try:
            info = await self._jetstream.info(self._stream)
        except NotFound:
            await self._create()
            return
        if info["state"]["messages"] <= _PARTS:
            part = bytes(info["config"]["max_bytes"] // 2 // _PARTS)
            filler = {str(number): part for number in range(_PARTS)}
            try:
                await self._write(filler | {"probe": _PROBE})
            except StoreFull:
                await self._purge()
                raise
        await self._write({"probe": _PROBE})
        with suppress(NotFound):
            await self._jetstream.update(self._log, max_msg_size=_NO_LIMIT)

    async def release(self) -> None:
        """Only if the store is full, since any agent may ask for it."""
        try:
            await self._write({"probe": _PROBE})
        except StoreFull:
            await self._jetstream.update(self._log, max_msg_size=_TOMBSTONE_BYTES)
            await self._purge()

    async def store(self, messages: Sequence[Outgoing]) -> list[int]:
        """Write to the log what a full store has refused."""
        await self.release()
        largest = max(len(message.body) + message.header_size for message in messages)
        try:
            for _ in range(_TRIES):  # another writer may close the log in between
                with suppress(StoreFull):
                    return await store_all(self._jetstream, messages)
                await self._jetstream.update(self._log, max_msg_size=largest)
            return await store_all(self._jetstream, messages)
        finally:
            await self._jetstream.update(self._log, max_msg_size=_TOMBSTONE_BYTES)

    async def _create(self) -> None:
        """At most a quarter of the store. The server tells its limit only by refusing a larger stream."""
        config = await self._jetstream.new_config(self._stream)
        for kib in _SIZES_KIB:
            size = kib * 1024
            with suppress(StoreFull):
                with suppress(Conflict):
                    create = f"STREAM.CREATE.{self._stream.name}"
                    await self._jetstream.request(create, config | {"max_bytes": 4 * size})
                    await self._jetstream.update(self._stream, max_bytes=2 * size)
                return await self.keep()
        raise StoreFull("the store is full, and has no reserve; give the NATS server more room")

    async def _write(self, bodies: dict[str, bytes]) -> None:
        messages = [Outgoing(self._stream, f"{self._prefix}.{name}", body) for name, body in bodies.items()]
        await store_all(self._jetstream, messages)

    async def _purge(self) -> None:
        await self._jetstream.request(f"STREAM.PURGE.{self._stream.name}")

"""JetStream's snapshots of streams, which nats-py does not offer."""

import asyncio
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from sembus_core.errors import NotFound, Unavailable
from sembus_core.nats.channel import LOST, status_of
from sembus_core.nats.connection import Connection
from sembus_core.nats.refusals import error_from
from sembus_core.nats.streams import Stream

CHUNK_BYTES = 128 * 1024
STOPPED = b"stopped"
_SILENCE_SECONDS = 30.0
_UNPACKING_SECONDS = 3600.0
_FIRST_ANSWER_SECONDS = 2.0
_TRIES = 20
_RETRY_SECONDS = 0.1
_END_OF_SNAPSHOT = "204"
_NO_RESPONDERS = "503"


async def snapshot(connection: Connection, name: str, write: Callable[[bytes], object]) -> dict[str, Any]:
    """Copy a stream with its consumers. The result is what `restore` needs beside the bytes."""
    with connection.inbox(name, connection.nc.new_inbox()) as box:
        subscription = await connection.subscribe(box.address, box.put)
        try:
            request = {"deliver_subject": box.address, "chunk_size": CHUNK_BYTES}
            info = await connection.jetstream.request(f"STREAM.SNAPSHOT.{name}", request, _SILENCE_SECONDS)
            while True:
                chunks = await box.take(_SILENCE_SECONDS)
                if not chunks:
                    raise connection.lost()
                for chunk in chunks:
                    if not chunk.data:
                        if status_of(chunk) not in (None, _END_OF_SNAPSHOT):
                            raise Unavailable(f"the server gave up the copy of {name}; see its log")
                        return {"config": info["config"], "state": info["state"]}
                    write(chunk.data)
                    if chunk.reply:
                        await connection.send(chunk.reply, b"")
        finally:
            with suppress(*LOST):
                await subscription.unsubscribe()


async def restore(connection: Connection, info: dict[str, Any], chunks: Iterable[bytes]) -> None:
    name = info["config"]["name"]
    accepted = await connection.jetstream.request(f"STREAM.RESTORE.{name}", info, _SILENCE_SECONDS)
    subject = accepted["deliver_subject"]

    async def send(chunk: bytes, timeout: float) -> None:
        # In a cluster, this server may hear of the subject before it hears who listens to it.
        for _ in range(_TRIES):
            with connection.inbox(subject) as box:
                await connection.send(subject, chunk, box.address)
                replies = await box.take(timeout)
            if not replies or status_of(replies[0]) != _NO_RESPONDERS:
                break
            await asyncio.sleep(_RETRY_SECONDS)
        if not replies or status_of(replies[0]) or replies[0].data.startswith(b"-ERR"):
            raise Unavailable(f"the server gave up restoring {name}; see its log")
        reply = json.loads(replies[0].data or b"{}")
        if "error" in reply:
            raise error_from(reply["error"])

    for chunk in chunks:
        await send(chunk, _SILENCE_SECONDS)
    await send(b"", _UNPACKING_SECONDS)


class RestoreLock:
    """An empty stream that exists during a restore. Services touch no other stream meanwhile."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        namespace = connection.subjects.namespace
        self.subject = f"{namespace}.restore.begin"
        self.stream = Stream(connection.subjects.stream("restoring"), (f"{namespace}.restore.lock",))

    async def is_held(self) -> bool:
        try:
            await self._connection.jetstream.info(self.stream)
        except NotFound:
            return False
        return True

    async def acquire(self) -> set[str]:
        """Return the services that were at work, once they have stopped. Each sends its name and STOPPED."""
        await self._connection.ensure_stream(self.stream)
        heard: list[bytes] = []
        with self._connection.inbox(self.subject) as box:
            await self._connection.send(self.subject, b"", box.address)
            while True:
                stopped = heard.count(STOPPED)
                named = len(heard) - stopped
                stopping = named > stopped
                replies = await box.take(_SILENCE_SECONDS if stopping else _FIRST_ANSWER_SECONDS)
                if not replies and stopping:
                    raise Unavailable("a service does not stop for the restore; stop it, and try again")
                if not replies or status_of(replies[0]):
                    return {name.decode() for name in heard if name != STOPPED}
                heard += [reply.data for reply in replies]

    async def release(self) -> None:
        await self._connection.jetstream.delete(self.stream.name)

"""The JetStream consumer from which a subscription's workers pull."""

import asyncio
import time
from contextlib import suppress
from functools import lru_cache
from typing import Any

from sembus_core.errors import InvalidInput, NotFound, StoreFull, Unavailable
from sembus_core.nats import Connection, Stream
from sembus_core.nats.streams import nanoseconds
from sembus_core.protocol.names import shard_of
from sembus_router.subscriptions.state import Key

_REPORT_ACKS = {"sample_freq": "100%"}
# Older servers cannot pause a consumer. These limits make them refuse every pull instead.
_PAUSED = {"max_expires": nanoseconds(0.001), "max_bytes": 1}
_LONGEST_PULL = 6.0
_LATE_ANSWERS = 3600  # seconds
_NO_NAME = "~"  # no subscription's name has it
_FEW = 16  # deliveries; a count above it is not checked


class Consumers:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._request = connection.jetstream.request
        self.address = lru_cache(100_000)(self._address)

    def _address(self, key: Key) -> tuple[Stream, str]:
        """The stream and the subject of a subscription's deliveries."""
        (agent, name), shard = key, shard_of(key[1])
        connection = self._connection
        return connection.streams.deliveries(agent, shard), connection.subjects.delivery(agent, shard, name)

    async def ensure(self, key: Key, ack_wait: float, paused: bool = False) -> None:
        stream, subject = self.address(key)
        wanted = {"ack_wait": nanoseconds(ack_wait), **_REPORT_ACKS}
        wanted |= _PAUSED if paused else dict.fromkeys(_PAUSED, 0)
        if (info := await self._info(key)) is None:
            config = {
                "durable_name": key[1],
                "filter_subject": subject,
                # An earlier subscription of this name may have left deliveries.
                "deliver_policy": "by_start_sequence",
                "opt_start_seq": (await self._connection.ensure_stream(stream)).end + 1,
                "ack_policy": "explicit",
                "max_ack_pending": -1,
            }
            try:
                return await self._write(stream, config | wanted)
            except (InvalidInput, Unavailable):
                if (info := await self._info(key)) is None:  # else another worker came first
                    raise
        return await self._adjust(stream, info, wanted)

    async def upgrade(self, key: Key) -> None:
        """Bring what an earlier release, or other settings, made up to date."""
        stream, _ = self.address(key)
        if info := await self._info(key):
            await self._connection.ensure_stream(stream)
            await self._adjust(stream, info, _REPORT_ACKS)

    async def outlast_pulls(self, key: Key) -> None:
        """The server still serves the pulls that were waiting when a consumer was paused."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_PULL):
                while (info := await self._info(key)) and info["num_waiting"]:  # noqa: ASYNC110
                    await asyncio.sleep(0.05)

    async def delete(self, key: Key) -> None:
        stream, subject = self.address(key)
        if (info := await self._info(key)) and info["num_ack_pending"]:
            # A worker may still answer, and in a new stream that sequence would be another delivery's.
            # So the stream is kept in use, by a consumer that gets nothing and ends by itself.
            placeholder = {
                "durable_name": f"{_NO_NAME}{int(time.time()) // 60}",
                "filter_subject": subject.removesuffix(key[1]) + _NO_NAME,
                "deliver_policy": "new",
                "ack_policy": "explicit",
                "inactive_threshold": nanoseconds(_LATE_ANSWERS),
            }
            with suppress(InvalidInput, StoreFull, Unavailable):  # ending it matters more
                await self._write(stream, placeholder)
        with suppress(NotFound):
            await self._request(f"CONSUMER.DELETE.{stream.name}.{key[1]}")

    async def delete_if_unused(self, stream: str) -> None:
        """One that only has placeholders is emptied, which makes as much room."""
        with suppress(NotFound):
            state = (await self._request(f"STREAM.INFO.{stream}"))["state"]
            if not state["consumer_count"]:
                await self._request(f"STREAM.DELETE.{stream}")
            elif state["messages"]:
                names = (await self._request(f"CONSUMER.NAMES.{stream}"))["consumers"]
                if all(name.startswith(_NO_NAME) for name in names):
                    await self._request(f"STREAM.PURGE.{stream}", {"seq": state["last_seq"] + 1})

    async def withdraw(self, key: Key, sequence: int) -> None:
        """Take a delivery back. A worker that holds it finishes, but it never comes again."""
        await self._connection.jetstream.erase(self.address(key)[0], sequence)
        # Some servers take an answer to what they have not handed out for one to all before it too.
        if (info := await self._info(key)) and sequence <= info["delivered"]["stream_seq"]:
            await self._terminate(key, sequence)

    async def pending(self, key: Key) -> int | None:
        """A server that was killed can go on counting a delivery that had been removed."""
        if (info := await self._info(key)) is None:
            return None
        (stream, subject), jetstream = self.address(key), self._connection.jetstream
        waiting: int = info["num_pending"]
        working: int = info["num_ack_pending"]
        handed: int = info["delivered"]["stream_seq"]
        if 0 < waiting < _FEW and not await jetstream.next(stream, handed, subject):
            waiting = 0
        if 0 < working < _FEW:
            floor = info["ack_floor"]["stream_seq"]
            if not (oldest := await jetstream.next(stream, floor, subject)):
                return waiting
            # Nothing of this subscription's is left in between, so the next count is right.
            for sequence in range(floor + 1, min(oldest.sequence, floor + _FEW, handed + 1)):
                await self._terminate(key, sequence)
        return waiting + working

    async def _terminate(self, key: Key, sequence: int) -> None:
        stream, _ = self.address(key)
        await self._connection.send(f"$JS.ACK.{stream.name}.{key[1]}.1.{sequence}.0.0.0", b"+TERM")

    async def sequences(self, key: Key) -> tuple[int, int, int]:
        """The oldest that is kept, and those up to which all are finished, and handed out."""
        with suppress(NotFound):
            state = await self._connection.jetstream.state(self.address(key)[0])
            if info := await self._info(key):
                handed = info["delivered"]["stream_seq"]
                floor = info["ack_floor"]["stream_seq"] if info["num_ack_pending"] else handed
                return state.first, floor, handed
        return 0, 0, 0

    async def _adjust(self, stream: Stream, info: dict[str, Any], wanted: dict[str, Any]) -> None:
        if any(info["config"].get(name, 0) != value for name, value in wanted.items()):
            await self._write(stream, info["config"] | wanted)

    async def _write(self, stream: Stream, config: dict[str, Any]) -> None:
        operation = f"CONSUMER.DURABLE.CREATE.{stream.name}.{config['durable_name']}"
        await self._request(operation, {"stream_name": stream.name, "config": config})

    async def _info(self, key: Key) -> dict[str, Any] | None:
        try:
            return await self._request(f"CONSUMER.INFO.{self.address(key)[0].name}.{key[1]}")
        except NotFound:
            return None

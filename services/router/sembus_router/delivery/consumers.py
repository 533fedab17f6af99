"""The JetStream consumer from which a subscription's workers pull."""

import time
from contextlib import suppress
from functools import lru_cache
from typing import Any

from sembus_core.errors import InvalidInput, NotFound, StoreFull, Unavailable
from sembus_core.nats import Connection, Stream
from sembus_core.nats.streams import nanoseconds
from sembus_core.protocol.names import shard_of
from sembus_core.protocol.subscriptions import SubscriptionSpec
from sembus_router.delivery.states import ConsumerView
from sembus_router.subscriptions.state import Key

_FOR_EVER = "2200-01-01T00:00:00Z"
_LATE_ANSWER_SECONDS = 3600
_NO_NAME = "~"  # no subscription's name has it
_MOST_CHECKED_DELIVERIES = 16  # a larger count of waiting ones is believed
_MOST_KEPT_ALIVE = 10_000  # sequences


def is_limited(spec: SubscriptionSpec) -> bool:
    return bool(spec.rate_limit or spec.max_in_flight)


def view_of(info: dict[str, Any]) -> ConsumerView:
    handed = info["delivered"]["stream_seq"]
    return ConsumerView(
        floor=info["ack_floor"]["stream_seq"] if info["num_ack_pending"] else handed,
        handed=handed,
        waiting=info["num_pending"],
        working=info["num_ack_pending"],
        repeated=info["num_redelivered"],
    )


def _settings_of(spec: SubscriptionSpec) -> dict[str, Any]:
    return {
        "ack_wait": nanoseconds(spec.ack_wait),
        # Past this the server returns a copy to the router. Under a limit, every attempt waits for its turn.
        "max_deliver": 1 if is_limited(spec) else spec.max_attempts,
        "sample_freq": "100%",  # report every acknowledgement
        # Stored format: version 2 paused a consumer by these two limits.
        "max_expires": 0,
        "max_bytes": 0,
    }


class Consumers:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._request = connection.jetstream.request
        self.address = lru_cache(100_000)(self._address)

    def _address(self, key: Key) -> tuple[Stream, str]:
        """The stream and the subject of a subscription's deliveries."""
        agent, name = key
        connection = self._connection
        shard = shard_of(name)
        return connection.streams.deliveries(agent, shard), connection.subjects.delivery(agent, shard, name)

    def _path(self, key: Key) -> str:
        """STREAM.CONSUMER, as the server's subjects name a consumer."""
        _, name = key
        stream, _ = self.address(key)
        return f"{stream.name}.{name}"

    async def ensure(self, key: Key, spec: SubscriptionSpec, paused: bool = False) -> None:
        """Make the consumer if it is missing, and have it follow the declaration."""
        info = await self._info(key) or await self._create(key, spec)
        await self._adjust(key, info, spec, paused)

    async def adjust(self, key: Key, spec: SubscriptionSpec, paused: bool) -> None:
        """Bring what an earlier release, or other settings, made up to date."""
        info = await self._info(key)
        if info:
            stream, _ = self.address(key)
            await self._connection.ensure_stream(stream)
            await self._adjust(key, info, spec, paused)

    async def delete(self, key: Key) -> None:
        _, name = key
        stream, subject = self.address(key)
        if (await self.view(key)).working:
            # A worker may still answer, and in a new stream that sequence would be another delivery's.
            # So the stream is kept in use, by a consumer that gets nothing and ends by itself.
            placeholder = {
                "durable_name": f"{_NO_NAME}{int(time.time()) // 60}",
                "filter_subject": subject.removesuffix(name) + _NO_NAME,
                "deliver_policy": "new",
                "ack_policy": "explicit",
                "inactive_threshold": nanoseconds(_LATE_ANSWER_SECONDS),
            }
            with suppress(InvalidInput, StoreFull, Unavailable):  # ending it matters more
                await self._write(stream, placeholder)
        with suppress(NotFound):
            await self._request(f"CONSUMER.DELETE.{self._path(key)}")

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

    async def answer(self, key: Key, token: str, answer: bytes) -> None:
        """Answer the server as the worker that holds `token` would."""
        await self._connection.send(f"$JS.ACK.{self._path(key)}.{token}", answer)

    async def pending(self, key: Key) -> int:
        """A server that was killed can go on counting a delivery that had been removed."""
        view = await self.view(key)
        stream, subject = self.address(key)
        jetstream = self._connection.jetstream
        is_checked = 0 < view.waiting < _MOST_CHECKED_DELIVERIES
        if is_checked and not await jetstream.next(stream, view.handed, subject):
            return view.working
        return view.waiting + view.working

    async def view(self, key: Key) -> ConsumerView:
        info = await self._info(key)
        return view_of(info) if info else ConsumerView()

    async def _create(self, key: Key, spec: SubscriptionSpec) -> dict[str, Any]:
        _, name = key
        stream, subject = self.address(key)
        config = {
            "durable_name": name,
            "filter_subject": subject,
            # An earlier subscription of this name may have left deliveries.
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": (await self._connection.ensure_stream(stream)).end + 1,
            "ack_policy": "explicit",
            "max_ack_pending": -1,
        }
        try:
            return await self._write(stream, config | _settings_of(spec))
        except (InvalidInput, Unavailable):
            info = await self._info(key)
            if info:  # another worker came first
                return info
            raise

    async def _adjust(self, key: Key, info: dict[str, Any], spec: SubscriptionSpec, paused: bool) -> None:
        stream, _ = self.address(key)
        config = info["config"]
        wanted = _settings_of(spec)
        if wanted["ack_wait"] < config["ack_wait"]:
            await self._keep_alive(key, view_of(info))
        if any(config.get(name, 0) != value for name, value in wanted.items()):
            await self._write(stream, config | wanted)
        if info.get("paused", False) != paused:
            until = {"pause_until": _FOR_EVER} if paused else None
            await self._request(f"CONSUMER.PAUSE.{self._path(key)}", until)

    async def _keep_alive(self, key: Key, view: ConsumerView) -> None:
        """What workers hold starts its `ack_wait` again, so that a shorter one uses no attempt."""
        for sequence in range(max(view.floor, view.handed - _MOST_KEPT_ALIVE) + 1, view.handed + 1):
            token = f"1.{sequence}.0.0.0"  # the second number is the stream's sequence
            await self.answer(key, token, b"+WPI")  # "work in progress"

    async def _write(self, stream: Stream, config: dict[str, Any]) -> dict[str, Any]:
        operation = f"CONSUMER.DURABLE.CREATE.{stream.name}.{config['durable_name']}"
        return await self._request(operation, {"stream_name": stream.name, "config": config})

    async def _info(self, key: Key) -> dict[str, Any] | None:
        try:
            return await self._request(f"CONSUMER.INFO.{self._path(key)}")
        except NotFound:
            return None

"""The JetStream consumer from which a subscription's workers pull."""

from contextlib import suppress
from typing import Any

from sembus_core.errors import InvalidInput, NotFound, Unavailable
from sembus_core.nats import Connection, Stream
from sembus_core.nats.streams import nanoseconds
from sembus_core.protocol.subscriptions import SubscriptionSpec


class Consumers:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def ensure(self, stream: Stream, subject: str, spec: SubscriptionSpec) -> None:
        end = (await self._connection.ensure_stream(stream)).end
        info = await self._info(stream, spec.name)
        if info is None:
            config = {
                "durable_name": spec.name,
                "filter_subject": subject,
                # An earlier subscription of this name may have left deliveries.
                "deliver_policy": "by_start_sequence",
                "opt_start_seq": end + 1,
                "ack_policy": "explicit",
                "ack_wait": nanoseconds(spec.ack_wait),
                "max_ack_pending": -1,
            }
            try:
                return await self._write(stream, config)
            except (InvalidInput, Unavailable):
                if (info := await self._info(stream, spec.name)) is None:  # else another worker came first
                    raise
        if info["config"]["ack_wait"] != nanoseconds(spec.ack_wait):
            await self._write(stream, info["config"] | {"ack_wait": nanoseconds(spec.ack_wait)})
        return None

    async def delete(self, stream: Stream, name: str) -> None:
        with suppress(NotFound):
            await self._connection.jetstream.request(f"CONSUMER.DELETE.{stream.name}.{name}")

    async def pending(self, stream: Stream, name: str) -> int | None:
        info = await self._info(stream, name)
        return info["num_pending"] + info["num_ack_pending"] if info else None

    async def _write(self, stream: Stream, config: dict[str, Any]) -> None:
        operation = f"CONSUMER.DURABLE.CREATE.{stream.name}.{config['durable_name']}"
        await self._connection.jetstream.request(operation, {"stream_name": stream.name, "config": config})

    async def _info(self, stream: Stream, name: str) -> dict[str, Any] | None:
        try:
            return await self._connection.jetstream.request(f"CONSUMER.INFO.{stream.name}.{name}")
        except NotFound:
            return None

"""A replica's endpoints, and its answers to NATS service discovery.

nats.micro's own service can neither withdraw an endpoint nor count the errors of requests that run in tasks.
"""

import asyncio
import json
import re
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.micro.service import (
    DEFAULT_QUEUE_GROUP,
    EndpointInfo,
    EndpointStats,
    ServiceInfo,
    ServicePing,
    ServiceStats,
)

from sembus_core.errors import Unavailable
from sembus_core.nats import Connection
from sembus_core.nats.channel import LOST

Receive = Callable[[Msg], Awaitable[None]]

_DRAIN_SECONDS = 2.0


def semantic_version(version: str) -> str:
    """Discovery demands SemVer, where Python writes 0.2.0rc1 or 1.0.dev3."""
    found = re.match(r"(?:\d+!)?(\d+)\.?(\d*)\.?(\d*)([^+]*)", version)
    assert found
    *numbers, rest = found.groups()
    release = ".".join(str(int(number or 0)) for number in numbers)
    suffix = re.sub(r"\W", "", rest)
    return f"{release}-{suffix}" if suffix else release


class Discovery:
    def __init__(self, connection: Connection, service: str, version: str) -> None:
        self._connection = connection
        self._service = service
        self._name = f"sembus-{service}"
        self._id = secrets.token_hex(11)
        self._version = semantic_version(version)
        self._started = datetime.now(UTC)
        self._stats: dict[str, EndpointStats] = {}
        self._subscriptions: dict[str, Subscription] = {}

    async def start(self) -> None:
        for verb in ("PING", "INFO", "STATS"):
            tell = partial(self._tell, verb)
            to_all = f"$SRV.{verb}"
            for subject in (to_all, f"{to_all}.{self._name}", f"{to_all}.{self._name}.{self._id}"):
                self._subscriptions[subject] = await self._connection.subscribe(subject, tell)

    def stats(self, endpoint: str) -> EndpointStats:
        subject = self._connection.subjects.api(self._service, endpoint, "*")
        return self._stats.setdefault(
            endpoint, EndpointStats(endpoint, subject, DEFAULT_QUEUE_GROUP, 0, 0, 0, 0)
        )

    async def offer(self, endpoint: str, receive: Receive, *, to_all: bool = False) -> None:
        """Take a share of the endpoint's requests, or with `to_all` each of them."""
        if endpoint not in self._subscriptions:
            stats = self.stats(endpoint)
            stats.queue_group = "" if to_all else stats.queue_group
            self._subscriptions[endpoint] = await self._connection.subscribe(
                stats.subject, receive, stats.queue_group
            )

    async def withdraw(self, endpoint: str) -> None:
        """Requests that are under way are still taken."""
        subscription = self._subscriptions.pop(endpoint, None)
        if subscription is None:
            return
        if self._connection.nc.is_connected:
            with suppress(*LOST):  # a timeout is among these
                async with asyncio.timeout(_DRAIN_SECONDS):
                    await subscription.drain()  # type: ignore[no-untyped-call]
                return
        with suppress(*LOST):
            await subscription.unsubscribe()

    async def stop(self) -> None:
        await asyncio.gather(*map(self.withdraw, list(self._subscriptions)))

    async def _tell(self, verb: str, request: Msg) -> None:
        metadata = {"namespace": self._connection.settings.namespace}
        stats = list(self._stats.values())
        answer: ServicePing | ServiceInfo | ServiceStats
        if verb == "STATS":
            answer = ServiceStats(self._id, self._name, self._version, self._started, stats, metadata)
        elif verb == "INFO":
            endpoints = [EndpointInfo(each.name, each.subject, each.queue_group) for each in stats]
            answer = ServiceInfo(self._name, self._id, self._version, None, endpoints, metadata)
        else:
            answer = ServicePing(self._id, self._name, self._version, metadata)
        with suppress(Unavailable):
            await self._connection.send(request.reply, json.dumps(answer.to_dict()).encode())

"""Answering requests: concurrently, fairly between agents, and with errors as stable codes."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import prometheus_client
import structlog
from nats.aio.msg import Msg
from nats.micro.service import EndpointStats

from sembus_core.errors import Overloaded, SembusError, TooLarge, Unavailable
from sembus_core.limits import MAX_REQUESTS_IN_FLIGHT
from sembus_core.nats.connection import ERROR_HEADER, HEADER_ROOM, MORE_HEADER, NO_OPERATOR_HEADER, Connection
from sembus_core.nats.streams import nanoseconds
from sembus_core.protocol.base import VERSION_HEADER, Endpoint, Failure, Message, check_version
from sembus_core.protocol.names import check_name
from sembus_core.settings import no_operator
from sembus_service.logging import frames, summary

Handler = Callable[[Any, str], Awaitable[Message]]
Guard = Callable[[], Awaitable[None]]

_SIGN_OF_LIFE = 1.0
_REQUESTS = prometheus_client.Counter("sembus_requests", "Requests answered", ["endpoint", "code"])
_SECONDS = prometheus_client.Histogram("sembus_request_seconds", "Time to answer a request", ["endpoint"])

logger = structlog.get_logger()


@dataclass(frozen=True)
class Offer:
    endpoint: Endpoint[Any, Any]
    handler: Handler
    concurrency: int = 64
    when_ready: bool = False


class Dispatcher:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._in_flight: dict[asyncio.Task[None], Msg] = {}
        self._per_agent: Counter[str] = Counter()

    def receiver(
        self, offer: Offer, stats: EndpointStats, guards: Sequence[Guard]
    ) -> Callable[[Msg], Awaitable[None]]:
        """Each agent has `concurrency` turns of its own, so that one agent's flood waits behind itself."""
        turns: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

        async def answer(request: Msg, caller: str) -> None:
            turn = turns.setdefault(caller, asyncio.Semaphore(offer.concurrency))
            try:
                async with turn:
                    await self._answer(offer, stats, guards, request, caller)
            finally:
                self._per_agent -= Counter([caller])

        async def receive(request: Msg) -> None:
            stats.num_requests += 1
            caller = request.subject.rpartition(".")[2]
            if self._per_agent[caller] >= MAX_REQUESTS_IN_FLIGHT:
                refusal = f"more than {MAX_REQUESTS_IN_FLIGHT} requests are in flight; wait for some to end"
                await self._fail(stats, request, Overloaded(refusal))
                return
            self._per_agent[caller] += 1
            task = asyncio.create_task(answer(request, caller))
            self._in_flight[task] = request
            task.add_done_callback(self._in_flight.pop)

        return receive

    async def show_life(self) -> None:
        """Tell callers whose requests take long that they are not forgotten."""
        while True:
            before = set(self._in_flight)
            await asyncio.sleep(_SIGN_OF_LIFE)
            for request in [request for task, request in self._in_flight.items() if task in before]:
                if MORE_HEADER in (request.headers or {}):
                    await self._send(request, b"", {MORE_HEADER: "1"})

    async def finish(self, grace: float) -> None:
        if self._in_flight:
            _, late = await asyncio.wait(list(self._in_flight), timeout=grace)
            for task in late:
                task.cancel()
            await asyncio.gather(*late, return_exceptions=True)

    async def _answer(
        self, offer: Offer, stats: EndpointStats, guards: Sequence[Guard], request: Msg, caller: str
    ) -> None:
        endpoint = offer.endpoint
        started = time.perf_counter()
        headers = request.headers or {}
        no_operator.set(NO_OPERATOR_HEADER in headers)
        structlog.contextvars.bind_contextvars(
            endpoint=endpoint.name, agent=caller[:64], correlation_id=headers.get("Sembus-Correlation-Id")
        )
        try:
            check_version(headers.get(VERSION_HEADER))
            for guard in guards:
                await guard()
            response = await offer.handler(endpoint.request.decode(request.data), check_name(caller))
            await self._reply(request, response.encode())
        except SembusError as error:
            await self._fail(stats, request, error)
        except asyncio.CancelledError:
            await self._fail(stats, request, Unavailable(f"the {endpoint.service} is stopping; try again"))
            raise
        except Exception as error:  # noqa: BLE001 - the caller is told, and the service goes on
            logger.error("request_failed", error=summary(error), frames=frames(error))
            await self._fail(stats, request, SembusError(f"the {endpoint.service} failed; see its log"))
        else:
            _REQUESTS.labels(endpoint.name, "ok").inc()
        taken = time.perf_counter() - started
        _SECONDS.labels(endpoint.name).observe(taken)
        stats.processing_time += nanoseconds(taken)
        stats.average_processing_time = stats.processing_time // stats.num_requests

    async def _reply(self, request: Msg, body: bytes) -> None:
        size = self._connection.nc.max_payload - HEADER_ROOM
        if len(body) > size and MORE_HEADER not in (request.headers or {}):
            raise TooLarge(f"the reply does not fit in one message; ask for less, or send {MORE_HEADER}: 1")
        for start in range(0, len(body), size):
            more = start + size < len(body)
            await self._send(request, body[start : start + size], {MORE_HEADER: "1"} if more else None)

    async def _fail(self, stats: EndpointStats, request: Msg, error: SembusError) -> None:
        _REQUESTS.labels(stats.name, error.code).inc()
        stats.num_errors += 1
        stats.last_error = error.code
        logger.debug("request_refused", code=error.code)
        body = Failure(code=error.code, message=str(error)[:4000]).encode()
        await self._send(request, body, {ERROR_HEADER: error.code, "Nats-Service-Error": error.code})

    async def _send(self, request: Msg, body: bytes, headers: dict[str, str] | None) -> None:
        # A caller that cannot be reached learns it from the silence.
        with suppress(Unavailable):
            if request.reply:
                await self._connection.send(request.reply, body, headers=headers)

"""Answering requests: concurrently, fairly between agents, and with errors as stable codes."""

import asyncio
import time
from collections import Counter, OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast
from weakref import WeakValueDictionary

import prometheus_client
import structlog
from nats.aio.msg import Msg
from nats.micro.service import EndpointStats

from sembus_core.errors import Overloaded, SembusError, TooLarge, Unavailable
from sembus_core.limits import MAX_REQUESTS_IN_FLIGHT
from sembus_core.nats.channel import status_of
from sembus_core.nats.connection import (
    ERROR_HEADER,
    HEADER_ROOM,
    MORE_HEADER,
    NO_OPERATOR_HEADER,
    REQUEST_HEADER,
    Connection,
)
from sembus_core.nats.jetstream import StreamReplaced
from sembus_core.nats.streams import nanoseconds
from sembus_core.protocol.base import VERSION_HEADER, Endpoint, Failure, Message, check_version
from sembus_core.protocol.names import check_name
from sembus_core.settings import no_operator
from sembus_service.logging import frames, summary

Handler = Callable[[Any, str], Awaitable[Message]]
Guard = Callable[[], Awaitable[None]]

_SIGN_OF_LIFE_SECONDS = 1.0
_REMEMBERED_GIVE_UPS = 4096
_LONGEST_REQUEST_ID = 256  # bytes
_LONGEST_ERROR_CHARACTERS = 4000
# The server gives a reply subject this prefix when the caller is in another account.
_CROSSES_ACCOUNTS = "_R_."
_REQUESTS = prometheus_client.Counter("sembus_requests", "Requests answered", ["endpoint", "code"])
_SECONDS = prometheus_client.Histogram("sembus_request_seconds", "Time to answer a request", ["endpoint"])

logger = structlog.get_logger()


@dataclass(frozen=True)
class Offer:
    endpoint: Endpoint[Any, Any]
    handler: Handler
    concurrency: int = 64
    when_ready: bool = False
    only_reads: bool = False
    to_all: bool = False  # every replica answers


@dataclass(eq=False)
class _Call:
    """One request, from its arrival to its answer."""

    offer: Offer
    request: Msg
    caller: str
    id: str | None
    started: bool = False
    awaited: bool = False  # admitted, and its caller still waits


class Dispatcher:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._in_flight: dict[asyncio.Task[None], _Call] = {}
        self._by_id: dict[tuple[str, str | None], asyncio.Task[None]] = {}
        self._awaited: Counter[str] = Counter()
        # A give-up comes by another subscription than its request, and can overtake it.
        self._given_up: OrderedDict[tuple[str, str | None], None] = OrderedDict()

    def receiver(
        self, offer: Offer, stats: EndpointStats, guards: Sequence[Guard]
    ) -> Callable[[Msg], Awaitable[None]]:
        """Each agent has `concurrency` turns of its own, so that one agent's flood waits behind itself."""
        turns: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

        async def answer(call: _Call) -> None:
            key = call.caller, call.id
            if key in self._given_up:
                return
            if self._awaited[call.caller] >= MAX_REQUESTS_IN_FLIGHT:
                refusal = f"more than {MAX_REQUESTS_IN_FLIGHT} requests are in flight; wait for some to end"
                await self._fail(stats, call, Overloaded(refusal))
                return
            call.awaited = True
            self._awaited[call.caller] += 1
            self._by_id[key] = cast(asyncio.Task[None], asyncio.current_task())
            try:
                async with turns.setdefault(call.caller, asyncio.Semaphore(offer.concurrency)):
                    call.started = True
                    await self._answer(stats, guards, call)
            finally:
                self._stop_counting(call)
                self._by_id.pop(key, None)

        async def receive(request: Msg) -> None:
            stats.num_requests += 1
            headers = request.headers or {}
            call = _Call(offer, request, _caller_of(request), headers.get(REQUEST_HEADER))
            task = asyncio.create_task(answer(call))
            self._in_flight[task] = call
            task.add_done_callback(self._in_flight.pop)

        return receive

    async def give_up(self, message: Msg) -> None:
        """Hear that a caller no longer waits for the request that the message names."""
        key = _caller_of(message), message.data[:_LONGEST_REQUEST_ID].decode(errors="replace")
        if key in self._by_id:
            self._abandon(self._by_id[key])
            return
        self._given_up[key] = None
        if len(self._given_up) > _REMEMBERED_GIVE_UPS:
            self._given_up.popitem(last=False)

    async def show_life(self) -> None:
        """Tell callers whose requests take long that they are not forgotten, and learn who is gone."""
        slow: list[asyncio.Task[None]] = []
        while True:
            earlier = list(self._in_flight)
            with self._connection.inbox("") as box:
                for number, task in enumerate(slow):
                    call = self._in_flight.get(task)
                    if call and call.awaited and MORE_HEADER in (call.request.headers or {}):
                        await self._send(call, b"", {MORE_HEADER: "1"}, f"{box.address}.{number}")
                await asyncio.sleep(_SIGN_OF_LIFE_SECONDS)
            # The server answers in place of a caller whose connection has ended.
            for bounced in filter(status_of, box.messages):
                number = int(bounced.subject.rpartition(".")[2])
                self._abandon(slow[number])
            slow = earlier  # those that are still in flight have now taken a whole interval

    def _abandon(self, task: asyncio.Task[None]) -> None:
        """A write that has begun runs to its end, so that it is never left half done."""
        call = self._in_flight.get(task)
        if call and call.awaited:
            self._stop_counting(call)
            if call.offer.only_reads or not call.started:
                task.cancel()

    def _stop_counting(self, call: _Call) -> None:
        if call.awaited:
            call.awaited = False
            self._awaited -= Counter([call.caller])  # unlike `-= 1`, this drops a caller that has none left

    async def finish(self, grace: float) -> None:
        if self._in_flight:
            _, late = await asyncio.wait(list(self._in_flight), timeout=grace)
            for task in late:
                task.cancel()
            await asyncio.gather(*late, return_exceptions=True)

    async def _answer(self, stats: EndpointStats, guards: Sequence[Guard], call: _Call) -> None:
        offer = call.offer
        request = call.request
        caller = call.caller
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
            asked = endpoint.request.decode(request.data)
            response = await offer.handler(asked, check_name(caller))
            await self._reply(call, response.encode())
        except StreamReplaced as error:  # the service starts again by itself
            await self._fail(stats, call, Unavailable(f"{error}; try again in a moment"))
        except SembusError as error:
            await self._fail(stats, call, error)
        except asyncio.CancelledError:
            if call.awaited:
                await self._fail(stats, call, Unavailable(f"the {endpoint.service} is stopping; try again"))
            raise
        except Exception as error:  # noqa: BLE001 - the caller is told, and the service goes on
            logger.error("request_failed", error=summary(error), frames=frames(error))
            await self._fail(stats, call, SembusError(f"the {endpoint.service} failed; see its log"))
        else:
            _REQUESTS.labels(endpoint.name, "ok").inc()
        taken = time.perf_counter() - started
        _SECONDS.labels(endpoint.name).observe(taken)
        stats.processing_time += nanoseconds(taken)
        stats.average_processing_time = stats.processing_time // stats.num_requests

    async def _reply(self, call: _Call, body: bytes) -> None:
        size = self._connection.nc.max_payload - HEADER_ROOM
        if len(body) > size and MORE_HEADER not in (call.request.headers or {}):
            raise TooLarge(f"the reply does not fit in one message; ask for less, or send {MORE_HEADER}: 1")
        for start in range(0, len(body), size):
            more = start + size < len(body)
            await self._send(call, body[start : start + size], {MORE_HEADER: "1"} if more else None)
        await self._end(call)

    async def _fail(self, stats: EndpointStats, call: _Call, error: SembusError) -> None:
        _REQUESTS.labels(stats.name, error.code).inc()
        stats.num_errors += 1
        stats.last_error = error.code
        logger.debug("request_refused", code=error.code)
        body = Failure(code=error.code, message=str(error)[:_LONGEST_ERROR_CHARACTERS]).encode()
        await self._send(call, body, {ERROR_HEADER: error.code, "Nats-Service-Error": error.code})
        await self._end(call)

    async def _end(self, call: _Call) -> None:
        """Between accounts the server keeps a way back for ten minutes, unless an empty message ends it."""
        if call.request.reply.startswith(_CROSSES_ACCOUNTS) and not call.offer.to_all:
            await self._send(call, b"", None)

    async def _send(self, call: _Call, body: bytes, headers: dict[str, str] | None, reply: str = "") -> None:
        # A caller that cannot be reached learns it from the silence.
        with suppress(Unavailable):
            if call.request.reply:
                await self._connection.send(call.request.reply, body, reply, headers)


def _caller_of(request: Msg) -> str:
    return request.subject.rpartition(".")[2]

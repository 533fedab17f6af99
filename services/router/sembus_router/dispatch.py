"""The dispatcher is the router that holds the first share. It alone changes the life of a delivery.

Any router takes a request about one, and passes it on if it is not the dispatcher.
"""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from sembus_core.errors import NotFound, Unavailable
from sembus_core.position import DEADLINE
from sembus_core.protocol.base import Endpoint, Message, RequestT, ResponseT
from sembus_router.parts import Pipeline
from sembus_service import Service

_SILENCE_SECONDS = 3.0  # a service at work shows a sign of life at least every two
_PAUSE_SECONDS = 0.2

Duty = Callable[[], Awaitable[None]]


class _Passed(Message):
    """A request or a reply, on its way between two routers."""

    endpoint: str = ""
    body: str


class Dispatch:
    def __init__(self, service: Service, pipeline: Pipeline) -> None:
        self.duties: dict[str, Duty] = {}  # what runs for as long as this router is the dispatcher
        self._service = service
        self._pipeline = pipeline
        self._lease = pipeline.lease
        self._served: dict[str, tuple[Endpoint[Any, Any], Callable[[Any, str], Awaitable[Message]]]] = {}
        service.handle(_endpoint_of(self._lease.identity), self._take, concurrency=256)

    def serve(
        self,
        endpoint: Endpoint[RequestT, ResponseT],
        handler: Callable[[RequestT, str], Awaitable[ResponseT]],
        *,
        concurrency: int = 64,
    ) -> None:
        """As `Service.handle`, for a handler that may only run on the dispatcher."""

        async def answer(request: RequestT, caller: str) -> ResponseT:
            deadline = time.monotonic() + DEADLINE
            while not self._is_here():
                passed = await self._pass_on(endpoint, request, caller)
                if passed is not None:
                    return passed
                if time.monotonic() > deadline:
                    raise Unavailable("no router hands out deliveries now; see `sembus status`")
                await self._pipeline.progress.until(self._is_here, _PAUSE_SECONDS)
            return await handler(request, caller)

        self._served[endpoint.name] = endpoint, handler
        self._service.handle(endpoint, answer, concurrency=concurrency)

    def _is_here(self) -> bool:
        return self._pipeline.gates.is_open and self._lease.is_fresh()

    async def _pass_on(
        self, endpoint: Endpoint[RequestT, ResponseT], request: RequestT, caller: str
    ) -> ResponseT | None:
        """None while no other router answers as the dispatcher."""
        holder = self._lease.checkpoint.shares[0].holder
        if holder is None or holder == self._lease.identity:
            return None
        connection = self._pipeline.connection.acting_as(caller)
        passed = _Passed(endpoint=endpoint.name, body=request.encode().decode())
        with suppress(Unavailable):
            reply = await connection.call(_endpoint_of(holder), passed, silence=_SILENCE_SECONDS)
            return endpoint.response.decode(reply.body.encode())
        return None

    async def _take(self, passed: _Passed, caller: str) -> _Passed:
        if passed.endpoint not in self._served:
            raise NotFound("the dispatcher has no such request; run the same release on every router")
        if not self._is_here():
            raise Unavailable("this router is not the dispatcher")
        endpoint, handler = self._served[passed.endpoint]
        reply = await handler(endpoint.request.decode(passed.body.encode()), caller)
        return _Passed(body=reply.encode().decode())


def _endpoint_of(router: str) -> Endpoint[_Passed, _Passed]:
    return Endpoint("router", f"dispatch-{router}", _Passed, _Passed, "Pass a request to the dispatcher.")

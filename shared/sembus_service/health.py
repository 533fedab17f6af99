"""The HTTP side of a service: /healthz, /readyz and /metrics."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from sembus_core.errors import SembusError, Unavailable
from sembus_core.protocol.progress import ServiceStatus

_MEASURING_SECONDS = 5.0

# Longer than clients and proxies keep an idle connection, or a request could meet its closing.
_KEEP_ALIVE_SECONDS = 75


def health_app(
    status: Callable[[], ServiceStatus], before_metrics: Sequence[Callable[[], Awaitable[None]]] = ()
) -> Starlette:
    async def healthz(_: Request) -> Response:
        return JSONResponse({"alive": True})

    async def readyz(_: Request) -> Response:
        now = status()
        return JSONResponse(now.model_dump(), status_code=200 if now.ready else 503)

    async def metrics(_: Request) -> Response:
        for measure in before_metrics:
            with suppress(SembusError, TimeoutError):  # the other metrics matter most when NATS is away
                async with asyncio.timeout(_MEASURING_SECONDS):
                    await measure()
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    return Starlette(
        routes=[Route("/healthz", healthz), Route("/readyz", readyz), Route("/metrics", metrics)]
    )


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the service decides when to stop


@asynccontextmanager
async def serving(app: Starlette, host: str, port: int) -> AsyncIterator[None]:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        raise Unavailable(
            f"cannot listen on {host}:{port} ({error}); choose another port with --http-port"
        ) from None
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=1,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
    )
    server = _Server(config)
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await task

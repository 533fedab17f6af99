"""The HTTP application: the API, MCP, A2A and the console's files."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.routing import Route

from sembus import Bus
from sembus_core.nats import Connection
from sembus_gateway.access import API, MAX_BODY_BYTES, AccessMiddleware, Policy
from sembus_gateway.failures import DOCUMENTED, answer_errors
from sembus_gateway.lazy import LazyApp
from sembus_gateway.routes import artifacts, deliveries, health, questions, relayed, working

_CONSOLE = Path(__file__).with_name("console")
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cache-Control": "no-cache",  # or after an upgrade a browser would mix old files with new
}


class _ConsoleFiles(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers.update(_PAGE_HEADERS)
        return response


def application(connection: Connection | None, policy: Policy, bus: Bus | None = None) -> FastAPI:
    # The interactive documentation pages would load scripts from a CDN.
    app = FastAPI(title="sembus", version=version("sembus"), docs_url=None, redoc_url=None)
    app.state.connection = connection
    app.state.policy = policy
    app.state.bus = bus
    for routes in (artifacts, health, questions, deliveries, working, relayed):
        app.include_router(routes.router, prefix=API, responses=DOCUMENTED)
    app.router.routes.append(Route("/mcp", LazyApp("sembus_gateway.mcp")))
    app.mount("/a2a", LazyApp("sembus_gateway.a2a.routes"))
    answer_errors(app)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    app.add_middleware(AccessMiddleware, policy=policy)

    @app.get("/", include_in_schema=False)
    async def console() -> Response:
        return FileResponse(_CONSOLE / "index.html", headers=_PAGE_HEADERS)

    app.mount("/console", _ConsoleFiles(directory=_CONSOLE))
    return app

"""An application whose imports wait for its first request, so that a gateway pays only for what is used."""

import asyncio
from importlib import import_module

from starlette.types import ASGIApp, Receive, Scope, Send


class LazyApp:
    """Serves the `app` of a module."""

    def __init__(self, module: str) -> None:
        self._module = module
        self._app: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._app is None:
            # The import takes about a second, in which other requests must go on.
            module = await asyncio.to_thread(import_module, self._module)
            self._app = module.app
        await self._app(scope, receive, send)

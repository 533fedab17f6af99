"""Keep the model running, and say why when it is not."""

import asyncio
from contextlib import aclosing
from typing import NoReturn

import structlog

from sembus_core.errors import InvalidInput, Unavailable
from sembus_core.protocol.embedding import EmbedRequest, Vectors
from sembus_embedder.model import Model
from sembus_embedder.settings import EmbedderSettings

_PROBE_PAUSE = 1.0
# Each try at a local model costs seconds of CPU.
_LOAD_PAUSE = 15.0

logger = structlog.get_logger()


class ModelLoader:
    def __init__(self, settings: EmbedderSettings) -> None:
        self._settings = settings
        self.model: Model | None = None
        self.loaded = asyncio.Event()
        self.problem: str | None = f"loading the model {settings.embedding_model or settings.model}"

    async def embed(self, request: EmbedRequest, agent: str) -> Vectors:
        if self.model is None:
            raise Unavailable(self.problem)
        return await self.model.embed(request, agent)

    async def run(self) -> NoReturn:
        async with aclosing(await self._open()) as model:
            logger.info(
                "model_loaded", model=model.name, engine=model.engine.name, dimension=model.engine.dimension
            )
            self.model = model
            while True:
                try:
                    self.problem = None
                    self.loaded.set()
                    await model.batcher.run()
                except Unavailable as error:
                    self._report(error)
                await self._wait_for_recovery(model)

    async def _open(self) -> Model:
        while True:
            try:
                return await Model.open(self._settings)
            except Unavailable as error:
                self._report(error)
            await asyncio.sleep(_PROBE_PAUSE if self._settings.embedding_url else _LOAD_PAUSE)

    async def _wait_for_recovery(self, model: Model) -> None:
        """Meanwhile requests fail at once, so that search and routing can do without meaning."""
        while True:
            await asyncio.sleep(_PROBE_PAUSE)
            try:
                await model.probe()
            except (Unavailable, InvalidInput) as error:
                self._report(error)
            else:
                logger.info("model_recovered")
                return

    def _report(self, error: Exception) -> None:
        if str(error) != self.problem:
            logger.warning("model_unavailable", error=str(error))
        self.problem = str(error)

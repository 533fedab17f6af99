"""Keep the model running, and say why when it is not."""

import asyncio
from contextlib import aclosing
from typing import NoReturn

import structlog

from sembus_core.errors import Unavailable
from sembus_core.protocol.embedding import EmbedRequest, Vectors
from sembus_embedder.batching import Batcher
from sembus_embedder.engines import Engine
from sembus_embedder.engines.loading import open_engine
from sembus_embedder.settings import EmbedderSettings
from sembus_embedder.windows import split

_PROBE_PAUSE = 1.0
# Each try at a local model costs seconds of CPU.
_LOAD_PAUSE = 15.0

logger = structlog.get_logger()


class ModelLoader:
    def __init__(self, settings: EmbedderSettings) -> None:
        self._settings = settings
        self._batcher: Batcher | None = None
        self.loaded = asyncio.Event()
        self.problem: str | None = f"loading the model {settings.embedding_model or settings.model}"

    async def embed(self, request: EmbedRequest, _caller: str) -> Vectors:
        if self._batcher is None:
            raise Unavailable(self.problem)
        matrix = await self._batcher.embed(request.texts, bulk=request.priority == "bulk")
        engine = self._batcher.engine
        data = matrix.astype("<f4", copy=False).tobytes()
        return Vectors(model=engine.model, engine=engine.name, dimension=engine.dimension, data=data)

    async def run(self) -> NoReturn:
        async with aclosing(await self._open()) as engine:
            logger.info("model_loaded", model=engine.model, engine=engine.name, dimension=engine.dimension)
            self._batcher = Batcher(engine, self._settings.embedding_cache_size)
            while True:
                try:
                    self.problem = None
                    self.loaded.set()
                    await self._batcher.run()
                except Unavailable as error:
                    self._report(error)
                await self._wait_for_recovery(engine)

    async def _open(self) -> Engine:
        while True:
            try:
                return await open_engine(self._settings)
            except Unavailable as error:
                self._report(error)
            await asyncio.sleep(_PROBE_PAUSE if self._settings.embedding_url else _LOAD_PAUSE)

    async def _wait_for_recovery(self, engine: Engine) -> None:
        """Meanwhile requests fail at once, so that search and routing can do without meaning."""
        [probe] = split(["ready"], engine.tokenize, engine.limits.window)
        while True:
            await asyncio.sleep(_PROBE_PAUSE)
            try:
                await engine.embed(probe)
            except Unavailable as error:
                self._report(error)
            else:
                logger.info("model_recovered")
                return

    def _report(self, error: Unavailable) -> None:
        if str(error) != self.problem:
            logger.warning("model_unavailable", error=str(error))
        self.problem = str(error)

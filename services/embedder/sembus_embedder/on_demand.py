"""A second model, the teacher or the companion, which is loaded when it is first asked for."""

import asyncio
import time
from contextlib import aclosing
from typing import NoReturn

import structlog

from sembus_core.errors import NotFound, Unavailable
from sembus_embedder.model import Model
from sembus_embedder.settings import EmbedderSettings

_FIRST_WAIT_SECONDS = 300
_RETRY_SECONDS = 60

logger = structlog.get_logger()


class OnDemand:
    """`model` answers while `run` runs. A model that fails leaves the service ready."""

    def __init__(self, role: str, settings: EmbedderSettings | None) -> None:
        self._role = role
        self._settings = settings
        self._variable = f"SEMBUS_{role.upper()}_MODEL"
        self._model: Model | None = None
        self._problem = f"the embedder has no {role}; name a model in {self._variable}"
        self._next_try = 0.0
        self._patient_until = 0.0
        self._wanted = asyncio.Event()
        self._tried = asyncio.Event()

    async def model(self) -> Model:
        """Callers wait for the first try alone, so a model that cannot be had holds nothing up again.

        Raises:
            NotFound: No model is set, or it could not be loaded.
        """
        if self._settings:
            if time.monotonic() >= self._next_try:
                self._wanted.set()
            self._patient_until = self._patient_until or time.monotonic() + _FIRST_WAIT_SECONDS
            await self._wait_for_first_try()
        if self._model is None:
            raise NotFound(self._problem)
        return self._model

    async def run(self) -> NoReturn:
        while True:
            await self._wanted.wait()
            assert self._settings
            try:
                await self._serve(self._settings)
            except Unavailable as error:
                cause = str(error).rpartition(";")[0] or str(error)
                logger.warning(f"{self._role}_unavailable", error=cause)
                self._problem = f"{cause}; correct {self._variable}, or check the network."
            self._model = None
            self._next_try = time.monotonic() + _RETRY_SECONDS
            self._wanted.clear()
            self._tried.set()

    async def _wait_for_first_try(self) -> None:
        try:
            async with asyncio.timeout(self._patient_until - time.monotonic()):
                await self._tried.wait()
        except TimeoutError:
            self._problem = f"the {self._role} is still being loaded; try again in a few minutes"

    async def _serve(self, settings: EmbedderSettings) -> NoReturn:
        logger.info(f"{self._role}_loading", model=settings.model)
        async with aclosing(await Model.open(settings)) as model:
            logger.info(f"{self._role}_loaded", model=model.name, engine=model.engine.name)
            self._model = model
            self._tried.set()
            await model.batcher.run()

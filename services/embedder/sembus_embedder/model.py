"""A loaded model, with its prompts, its name and its default thresholds."""

import hashlib
from typing import Self

import numpy as np

from sembus_core.errors import InvalidInput, Unavailable
from sembus_core.protocol.embedding import EmbedRequest, Vectors
from sembus_embedder import thresholds
from sembus_embedder.batching import Batcher
from sembus_embedder.engines import Engine, Prompts
from sembus_embedder.engines.loading import open_engine
from sembus_embedder.settings import DEFAULT_MODEL, EmbedderSettings
from sembus_embedder.windows import Floats, pool, split, unit


class Model:
    """`embed` answers while `batcher.run` runs."""

    def __init__(self, engine: Engine, settings: EmbedderSettings) -> None:
        self.engine = engine
        self.batcher = Batcher(engine, settings.embedding_cache_size)
        own = engine.prompts
        self._prompts = Prompts(
            own.default, settings.query_prompt or own.query, settings.document_prompt or own.document
        )
        # Vectors made with other prompts do not compare, so they are another model's.
        self.name = engine.model
        if len(set(self._prompts)) > 1:
            self.name += "+prompts-" + hashlib.sha256("\0".join(self._prompts).encode()).hexdigest()[:8]
        self._thresholds = thresholds.Thresholds()
        self._teacher = settings.teacher_model

    @classmethod
    async def open(cls, settings: EmbedderSettings) -> Self:
        """Raises Unavailable, with the cause and the remedy."""
        model = cls(await open_engine(settings), settings)
        try:
            if model.name != DEFAULT_MODEL:
                queries = await model._directly(list(thresholds.PAIRS), model._prompts.query)
                messages = await model._directly(list(thresholds.PAIRS.values()), model._prompts.document)
                model._thresholds = thresholds.measure(queries, messages)
        except (Unavailable, InvalidInput) as error:
            await model.aclose()
            raise Unavailable(str(error)) from None
        return model

    async def embed(self, request: EmbedRequest, agent: str) -> Vectors:
        prompt = getattr(self._prompts, request.kind or "default")
        matrix = await self.batcher.embed(request.texts, request.priority, agent, prompt)
        return Vectors(
            model=self.name,
            engine=self.engine.name,
            dimension=self.engine.dimension,
            teacher=self._teacher,
            data=matrix.astype("<f4", copy=False).tobytes(),
            **self._thresholds._asdict(),
        )

    async def probe(self) -> None:
        await self._directly(["ready"], "")

    async def aclose(self) -> None:
        await self.engine.aclose()

    async def _directly(self, texts: list[str], prompt: str) -> Floats:
        """Past the batcher, which need not be running."""
        limits = self.engine.limits
        each = split(texts, self.engine.tokenize, limits.window, prompt)
        flat = [window for windows in each for window in windows]
        starts = range(0, len(flat), limits.batch_size)
        rows = iter(
            unit(np.concatenate([await self.engine.embed(flat[n:][: limits.batch_size]) for n in starts]))
        )
        return np.stack([pool([next(rows) for _ in windows], windows) for windows in each])

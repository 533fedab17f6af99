"""A loaded model, with its prompts, its name and its default thresholds."""

import asyncio
import hashlib
from collections.abc import Sequence
from typing import Self

import numpy as np

from sembus_core.errors import InvalidInput, Unavailable
from sembus_core.protocol.embedding import EmbedRequest, Vectors
from sembus_embedder import thresholds
from sembus_embedder.batching import Batcher
from sembus_embedder.engines import Engine, Prompts
from sembus_embedder.engines.loading import open_engine
from sembus_embedder.known_models import known_languages, known_prompts
from sembus_embedder.languages import is_foreign, may_be_foreign
from sembus_embedder.settings import DEFAULT_MODEL, EmbedderSettings
from sembus_embedder.unknown_text import is_unknown, spelling_vector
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
        if not any(self._prompts):
            self._prompts = known_prompts(engine.model)
        self._languages = known_languages(engine.model) if engine.vocabulary else None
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
        if not all(map(str.isascii, request.texts)):
            await asyncio.to_thread(self._spell_unknown, request.texts, matrix)
        return Vectors(
            model=self.name,
            engine=self.engine.name,
            dimension=self.engine.dimension,
            teacher=self._teacher,
            data=matrix.astype("<f4", copy=False).tobytes(),
            **self._thresholds._asdict(),
        )

    async def foreign(self, texts: Sequence[str]) -> list[int]:
        """The positions of the texts that are in a language which this model does not read."""
        languages, vocabulary = self._languages, self.engine.vocabulary
        if languages is None:
            return []
        doubtful = [row for row, text in enumerate(texts) if may_be_foreign(text, languages, vocabulary)]
        if not doubtful:
            return []
        return await asyncio.to_thread(lambda: [row for row in doubtful if is_foreign(texts[row], languages)])

    async def probe(self) -> None:
        await self._directly(["ready"], "")

    async def aclose(self) -> None:
        await self.engine.aclose()

    def _spell_unknown(self, texts: Sequence[str], matrix: Floats) -> None:
        for row, text in enumerate(texts):
            if is_unknown(text, self.engine):
                matrix[row] = spelling_vector(text, self.engine.dimension)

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

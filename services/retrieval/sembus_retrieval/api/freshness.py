"""What a request waits for: the log up to its position, and an index of the embedder's model."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from sembus_core.embedder_client import embed
from sembus_core.errors import SembusError, Unavailable
from sembus_core.log import LogReader, links
from sembus_core.nats import Connection
from sembus_core.position import DEADLINE
from sembus_retrieval.arrays import Floats
from sembus_retrieval.indexing.worker import IndexWorker
from sembus_retrieval.storage.vectors.models import Model

_QUERY_WAIT_SECONDS = 10
_MODEL_WAIT_SECONDS = 1


class Meaning(NamedTuple):
    """A query's vector, with the model's own default floor and the cosine of a real match."""

    model: Model
    vector: Floats
    floor: float
    threshold: float


class Freshness:
    def __init__(self, connection: Connection, log: LogReader, worker: IndexWorker) -> None:
        self._connection = connection
        self._log = log
        self._worker = worker
        self._embeds = connection.settings.embedder != "none"

    def inherited(self) -> list[links.Inherited]:
        return links.inherited_corrections(self._log.revisions.db)

    async def catch_up(self, after: int | None) -> int:
        """Wait until the log is read up to `after`, and up to every tombstone seen, whoever wrote it."""
        progress = self._worker.progress
        log = self._log
        if after is None or after > log.progress.end:
            after = min(await log.end(), 2**63 if after is None else after)
        tombstones = log.revisions.tombstones(progress.value, -1) if not progress.unready else []
        needed = max(after, tombstones[-1][0]) if tombstones else after
        lagging = await progress.lagging(needed, DEADLINE)
        if lagging:
            raise Unavailable(f"the retrieval service is catching up ({lagging}); try again later")
        return after

    async def embed(self, query: str, agent: str | None) -> Meaning | None:
        if self._embeds:
            # The answer is then marked as degraded, which is how the caller hears of it.
            with suppress(SembusError, TimeoutError), self._worker.urgent():
                async with asyncio.timeout(_QUERY_WAIT_SECONDS):
                    vectors = await embed(self._connection, [query], agent=agent, kind="query")
                model = Model(vectors.model, vectors.dimension)
                await self._use(model)
                return Meaning(model, vectors.matrix[0], vectors.min_similarity, vectors.threshold)
        return None

    async def notice_model(self) -> None:
        """With nothing to embed, a change of model would go unseen until the next search."""
        if self._embeds:
            with suppress(SembusError, TimeoutError):  # An embedder that is away has no model to notice.
                async with asyncio.timeout(_MODEL_WAIT_SECONDS):
                    vectors = await embed(self._connection, [])
                if vectors.dimension:
                    await self._use(Model(vectors.model, vectors.dimension))

    async def _use(self, model: Model) -> None:
        if self._worker.progress.model != model:
            await self._worker.change(lambda index: index.fields.use_model(model))

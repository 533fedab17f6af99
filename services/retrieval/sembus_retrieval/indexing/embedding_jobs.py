"""Gets vectors for the artifacts that lack them."""

import asyncio
import secrets
from dataclasses import dataclass

import numpy as np
import structlog

from sembus_core.embedder_client import embed
from sembus_core.errors import SembusError, Unavailable
from sembus_core.nats import Connection
from sembus_core.protocol.embedding import Vectors
from sembus_retrieval.arrays import Ints
from sembus_retrieval.indexing.worker import SHORT_TURN, IndexWorker
from sembus_retrieval.storage.field_index import (
    DONE,
    EMBEDDING,
    FAILED,
    PENDING,
    RENEW,
    RENEWING,
    FieldIndex,
    Model,
)
from sembus_retrieval.storage.index import Index
from sembus_retrieval.storage.text import chunking

_JOB_ARTIFACTS = 256
_JOB_CHARACTERS = 48_000
_OUTAGE_PAUSE = 0.3
_FIRST_RETRY, _LAST_RETRY = 30, 3_600

logger = structlog.get_logger()


@dataclass(frozen=True)
class Job:
    view: FieldIndex
    rows: Ints
    passages: list[list[str]]
    generation: int

    def halves(self) -> tuple["Job", "Job"]:
        middle = len(self.rows) // 2
        first, second = (slice(middle), slice(middle, None))
        return self._part(first), self._part(second)

    def _part(self, part: slice) -> "Job":
        return Job(self.view, self.rows[part], self.passages[part], self.generation)

    @property
    def open(self) -> Ints:
        """The places of the rows that were not replaced, forgotten or asked for anew in the meantime."""
        return np.flatnonzero(np.isin(self.view.needs[self.rows], (EMBEDDING, RENEWING)))


def next_job(index: Index, count: int) -> Job | None:
    # The backlog of a field comes after what `settle` waits for.
    views = sorted(index.views.values(), key=lambda view: view.field is not None and view.catching_up)
    for need, taken in ((PENDING, EMBEDDING), (RENEW, RENEWING)):
        for view in views:
            if len(rows := view.waiting(need, count)):
                texts = index.texts(view.field, rows.tolist(), _JOB_CHARACTERS)
                rows = rows[: len(texts)]
                view.mark(rows, taken)
                asked = [n for n, text in enumerate(texts) if not _settled_here(index, view, rows[n], text)]
                passages = [[texts[n][start:end] for start, end in chunking.split(texts[n])] for n in asked]
                return Job(view, rows[asked], passages, index.generation)
    return None


def _settled_here(index: Index, view: FieldIndex, row: int, text: str) -> bool:
    """A field needs no model if it has no text, or if it is all of the artifact's text."""
    if text and (view.field is None or not view.space or not index.main.space):
        return False
    if text and view.space and index.main.space:
        known = index.main.space.vectors_of(row)
        if not known or known[1].generation != index.generation or index.texts(None, [row]) != [text]:
            return False
        view.space.put(np.array([row]), np.array([len(known[0])]), *known)
    view.needs[row] = DONE
    return True


def store(index: Index, job: Job, vectors: Vectors) -> None:
    view, places = job.view, job.open
    if index.views.get(view.field) is not view:
        return
    index.use_model(Model(vectors.model, vectors.dimension))
    if view.space and len(places):
        counts = np.array([len(passages) for passages in job.passages])
        wanted = np.isin(np.repeat(np.arange(len(counts)), counts), places)
        origin = index.origin(vectors.engine)._replace(generation=job.generation)
        view.space.put(job.rows[places], counts[places], vectors.matrix[wanted], origin)
        view.mark(job.rows[places], DONE)
        for row in job.rows[places].tolist() if view.failures else ():
            view.failures.pop(row, None)


def still_wanted(_: Index, job: Job) -> Job:
    places = job.open
    return Job(job.view, job.rows[places], [job.passages[place] for place in places], job.generation)


def fail(_: Index, job: Job, reason: str) -> None:
    rows = job.rows[job.open]
    job.view.mark(rows, FAILED)
    job.view.failures.update(dict.fromkeys(rows.tolist(), reason))


def retry_failed(index: Index) -> bool:
    for view in index.views.values():
        view.mark(np.flatnonzero(view.needs == FAILED), RENEW)
    return any(view.failures for view in index.views.values())


class EmbeddingJobs:
    def __init__(self, connection: Connection, worker: IndexWorker) -> None:
        self._connection = connection
        self._worker = worker

    async def run(self) -> None:
        """Two of these side by side keep the embedder busy while one stores its results."""
        worker = self._worker
        while True:
            await worker.vectors_wanted.wait()
            worker.vectors_wanted.clear()
            while job := await self._next_job():
                await self._do(job)

    async def _next_job(self) -> Job | None:
        short = self._worker.far_behind and await self._worker.give_way()
        return await self._worker.change(next_job, SHORT_TURN if short else _JOB_ARTIFACTS)

    async def retry(self) -> None:
        pause = _FIRST_RETRY
        while True:
            await asyncio.sleep(pause)
            failures = await self._worker.turn(retry_failed)
            pause = min(pause * 2, _LAST_RETRY) if failures else _FIRST_RETRY
            self._worker.vectors_wanted.set()

    async def _do(self, job: Job, second_try: bool = False) -> None:
        """While the embedder is away the job waits. What it fails on while it works is marked as failed."""
        worker = self._worker
        texts = [text for passages in job.passages for text in passages]
        if not texts:
            return
        try:
            vectors = await embed(self._connection, texts, "bulk")
        except SembusError as error:
            # A text that a provider chokes on looks like an outage, but does so again after the recovery.
            if away := isinstance(error, Unavailable):
                await self._await_recovery()
            job = await worker.turn(still_wanted, job)
            if away and not second_try:
                await self._do(job, second_try=True)
            elif len(job.rows) > 1:
                for half in job.halves():
                    await self._do(half)
            else:
                logger.warning("embedding_failed", code=error.code)
                await worker.change(fail, job, str(error))
        else:
            await worker.change(store, job, vectors)

    async def _await_recovery(self) -> None:
        worker = self._worker
        while True:
            await asyncio.sleep(_OUTAGE_PAUSE)
            try:
                await embed(
                    self._connection, [f"test {secrets.token_hex(4)}"], "bulk"
                )  # new, so not in a cache
            except SembusError as error:
                if worker.outage is None:
                    logger.warning("embedder_unavailable")
                worker.outage = str(error)
                worker.notify()
            else:
                worker.outage = None
                return

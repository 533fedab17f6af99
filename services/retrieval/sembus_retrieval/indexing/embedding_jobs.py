"""Gets vectors for the artifacts that lack them. No producer waits for the jobs of another."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

import numpy as np
import structlog

from sembus_core.embedder_client import apart_from_refused, embed
from sembus_core.errors import InvalidInput, SembusError, Unavailable
from sembus_core.nats import Connection
from sembus_core.protocol.embedding import Vectors
from sembus_retrieval.arrays import Ints
from sembus_retrieval.filtering import encode
from sembus_retrieval.indexing.worker import SHORT_TURN, IndexWorker
from sembus_retrieval.storage.field_index import (
    EMBEDDING,
    FAILED,
    PENDING,
    RENEW,
    RENEWING,
    FieldIndex,
)
from sembus_retrieval.storage.index import Index
from sembus_retrieval.storage.text.passages import Passages
from sembus_retrieval.storage.vectors.models import Model

_JOB_ARTIFACTS = 256
_JOB_CHARACTERS = 48_000
# Two jobs keep the embedder busy while one stores its results.
_JOBS_EACH = 2  # for each producer
_JOBS = 32
_OUTAGE_PAUSE_SECONDS = 0.3
_FIRST_RETRY_SECONDS = 30
_LAST_RETRY_SECONDS = 3_600

logger = structlog.get_logger()


@dataclass(frozen=True)
class Job:
    field: FieldIndex
    rows: Ints
    passages: list[list[str]]
    generation: int
    agent: str
    producer: int  # its cell

    def part(self, places: Sequence[int]) -> "Job":
        return replace(self, rows=self.rows[list(places)], passages=[self.passages[each] for each in places])

    @property
    def open(self) -> Ints:
        """The places of the rows that were not replaced, forgotten or asked for anew in the meantime."""
        return np.flatnonzero(np.isin(self.field.needs[self.rows], (EMBEDDING, RENEWING)))


def next_job(index: Index, count: int, busy: Container[int]) -> Job | None:
    # The backlog of a field comes after what `settle` waits for.
    fields = sorted(index.fields, key=lambda field: field.path is not None and field.catching_up)
    for need, taken in ((PENDING, EMBEDDING), (RENEW, RENEWING)):
        for field in fields:
            rows = field.waiting(need, count, busy)
            if len(rows):
                return _take(index, field, rows, taken)
    return None


def _take(index: Index, field: FieldIndex, rows: Ints, taken: int) -> Job:
    """A job of as many of one producer's rows as fit in it."""
    found = index.fields.passages(field.path, rows.tolist(), _JOB_CHARACTERS)
    rows = rows[: len(found)]
    field.mark(rows, taken)
    agent = next(index.artifacts([int(rows[0])])).producer
    producer = int(index.columns.values(encode.PRODUCER)[rows[0]])
    asked = [n for n, row in enumerate(rows.tolist()) if not _settled_here(index, field, row, found[n])]
    texts = [found[n].for_model() for n in asked]
    return Job(field, rows[asked], texts, index.models.generation, agent, producer)


def _settled_here(index: Index, field: FieldIndex, row: int, passages: Passages) -> bool:
    """A field needs no model if it has no text, or if it is all of the artifact's text."""
    if passages.chunks:
        main = index.fields.main.vectors
        known = main.vectors_of(row) if main and field.path is not None else None
        if known is None or field.vectors is None:
            return False
        vectors, origin = known
        if origin.generation != index.models.generation or index.fields.passages(None, [row]) != [passages]:
            return False
        field.vectors.put(np.array([row]), np.array([len(vectors)]), vectors, origin)
    field.done(np.array([row]))
    return True


def store(index: Index, job: Job, vectors: Vectors) -> None:
    field = job.field
    places = job.open
    if index.fields.by_path.get(field.path) is not field:
        return
    index.fields.use_model(Model(vectors.model, vectors.dimension))
    if field.vectors and len(places):
        counts = np.array([len(passages) for passages in job.passages])
        wanted = np.isin(np.repeat(np.arange(len(counts)), counts), places)
        origin = index.models.origin(vectors.engine, job.generation)
        field.vectors.put(job.rows[places], counts[places], vectors.matrix[wanted], origin)
        field.done(job.rows[places])


def still_wanted(_: Index, job: Job) -> Job:
    return job.part(job.open.tolist())


def fail(_: Index, job: Job, reason: str) -> None:
    job.field.fail(job.rows[job.open], reason)


def retry_failed(index: Index) -> bool:
    for field in index.fields:
        field.mark(np.flatnonzero(field.needs == FAILED), RENEW)
    return any(field.failures for field in index.fields)


class EmbeddingJobs:
    def __init__(self, connection: Connection, worker: IndexWorker) -> None:
        self._connection = connection
        self._worker = worker
        self._progress = worker.progress

    async def run(self) -> None:
        worker = self._worker
        progress = self._progress
        running = Counter[int]()

        async def work(job: Job) -> None:
            await self._do(job)
            running[job.producer] -= 1
            await worker.change(lambda _: None)

        async with asyncio.TaskGroup() as jobs:
            while True:
                count = SHORT_TURN if progress.far_behind and await worker.give_way() else _JOB_ARTIFACTS
                seen = progress.changes
                busy = {each for each, n in running.items() if n >= _JOBS_EACH}
                job = await worker.turn(next_job, count, busy) if running.total() < _JOBS else None
                if job:
                    running[job.producer] += 1
                    jobs.create_task(work(job))
                else:
                    await progress.changed(seen, None)

    async def retry(self) -> None:
        pause = _FIRST_RETRY_SECONDS
        while True:
            await asyncio.sleep(pause)
            failures = await self._worker.change(retry_failed)
            pause = min(pause * 2, _LAST_RETRY_SECONDS) if failures else _FIRST_RETRY_SECONDS

    async def _do(self, job: Job) -> None:
        """While the embedder is away the job waits. What it fails on while it works is marked as failed."""
        refused = await apart_from_refused(range(len(job.rows)), lambda places: self._embed(job.part(places)))
        for place, error in refused:
            logger.warning("embedding_failed", code=error.code)
            await self._worker.change(fail, job.part([place]), str(error))

    async def _embed(self, job: Job, second_try: bool = False) -> None:
        """Raises InvalidInput where some text of the job is at fault."""
        job = await self._worker.turn(still_wanted, job)  # What was forgotten meanwhile is not sent again.
        texts = [text for passages in job.passages for text in passages]
        if not texts:
            return
        try:
            vectors = await embed(self._connection, texts, "index", agent=job.agent, kind="document")
        except SembusError as error:
            # A text that a provider chokes on looks like an outage, but does so again after the recovery.
            away = isinstance(error, Unavailable)
            if away:
                await self._await_recovery()
            if second_try or not away:
                raise InvalidInput(str(error)) from None
            await self._embed(job, second_try=True)
        else:
            await self._worker.change(store, job, vectors)

    async def _await_recovery(self) -> None:
        while True:
            await asyncio.sleep(_OUTAGE_PAUSE_SECONDS)
            try:
                await embed(self._connection, [f"test {secrets.token_hex(4)}"], "bulk")  # in no cache
            except SembusError as error:
                if self._progress.outage is None:
                    logger.warning("embedder_unavailable")
                self._progress.note_outage(str(error))
            else:
                self._progress.note_outage(None)
                return

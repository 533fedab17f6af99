"""Serve all callers from one engine: cache, merge, queue and batch their texts."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import NoReturn
from weakref import WeakValueDictionary

import numpy as np
from cachetools import LRUCache, TTLCache
from prometheus_client import Counter

from sembus_core.embedder_client import apart_from_refused
from sembus_core.errors import InvalidInput, Overloaded, SembusError, Unavailable
from sembus_core.protocol.embedding import Priority
from sembus_embedder.backlog import Backlog, Urgency
from sembus_embedder.engines import Engine
from sembus_embedder.windows import Floats, Window, pool, split, unit

TEXTS = Counter("sembus_embedder_texts_total", "Texts that callers asked for.", ["priority"])
MODEL_INPUTS = Counter(
    "sembus_embedder_model_inputs_total", "Texts, or windows of long ones, given to the model."
)
MODEL_BATCHES = Counter("sembus_embedder_model_batches_total", "Calls of the model.")

MAX_WAITING = 50_000
# About one batch. It is also tokenized in less time than it takes to hand it to a thread.
_SMALL_CHARACTERS = 1_000
# What one agent may have in flight at each urgency. More would hold up everybody else's.
_IN_FLIGHT = {Urgency.SMALL: _SMALL_CHARACTERS, Urgency.QUERY: 20_000}
# A text costs at least this much, however short it is.
_LEAST_CHARACTERS = 16
# Long enough for the callers of a refused text to narrow their requests down to it.
_REFUSAL_SECONDS = 30


@dataclass(eq=False, slots=True)
class _Job:
    """One text on its way through the model, shared by all who asked for it."""

    key: bytes
    windows: list[Window]
    vectors: dict[int, Floats] = field(default_factory=dict)
    outcome: Floats | SembusError | None = None
    done: asyncio.Event = field(default_factory=asyncio.Event)

    async def vector(self) -> Floats:
        await self.done.wait()
        if isinstance(self.outcome, SembusError):
            raise type(self.outcome)(str(self.outcome))
        assert self.outcome is not None
        return self.outcome


_Input = tuple[_Job, int]


class Batcher:
    """`embed` answers while `run` runs. When the engine fails, `run` raises and all who wait are told."""

    def __init__(self, engine: Engine, cache_size: int) -> None:
        self.engine = engine
        # Keyed by hash, so that an entry has a fixed size and no text is kept.
        self._cache: LRUCache[bytes, Floats] = LRUCache(cache_size)
        self._jobs: dict[bytes, _Job] = {}
        limits = engine.limits
        self.backlog: Backlog[_Input] = Backlog(limits.batch_tokens, limits.batch_size, limits.width)
        self._refused: TTLCache[bytes, _Job] = TTLCache(10_000, _REFUSAL_SECONDS)
        self._admission: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._in_flight: dict[tuple[str, Urgency], int] = {}
        self._work = asyncio.Event()
        self._failure: Unavailable | None = None
        self._bulk_batches = 0

    async def embed(self, texts: Sequence[str], priority: Priority, agent: str, prompt: str = "") -> Floats:
        TEXTS.labels(priority).inc(len(texts))
        keys = [blake2b(f"{prompt}\0{text}".encode(), digest_size=16).digest() for text in texts]
        wanted = dict(zip(keys, texts, strict=True))
        matrix = np.empty((len(keys), self.engine.dimension), dtype=np.float32)
        with self._urgency(texts, priority, agent) as urgency:
            last = priority == "index" and urgency is Urgency.BULK
            if urgency is Urgency.BULK and sum(map(len, texts)) > _SMALL_CHARACTERS:
                # One at a time: the router and retrieval send the same texts at the same moment.
                async with self._admission.setdefault(agent, asyncio.Lock()):
                    found = await self._admit(wanted, urgency, agent, prompt, last)
            else:
                found = await self._admit(wanted, urgency, agent, prompt, last)
            for row, key in enumerate(keys):
                entry = found[key]
                matrix[row] = await entry.vector() if isinstance(entry, _Job) else entry
        return matrix

    async def run(self) -> NoReturn:
        self._failure = None
        workers = [asyncio.create_task(self._work_on_batches()) for _ in range(self.engine.limits.calls)]
        failure = Unavailable("The embedder's model has stopped; try again, and see the embedder's log.")
        try:
            await asyncio.gather(*workers)
            raise AssertionError("a worker ends only by raising")
        except Unavailable as error:
            failure = error
            raise
        finally:
            for worker in workers:
                worker.cancel()
            self._failure = failure
            self.backlog.clear()
            for job in list(self._jobs.values()):
                self._finish(job, failure)

    @contextmanager
    def _urgency(self, texts: Sequence[str], priority: Priority, agent: str) -> Iterator[Urgency]:
        """The greatest that the request may have and the agent has room for, whatever it calls itself."""
        size = sum(max(len(text), _LEAST_CHARACTERS) for text in texts)
        allowed = [Urgency.SMALL] * (len(texts) <= self.engine.limits.batch_size)
        allowed += [Urgency.QUERY] * (priority == "query")
        fitting = (
            each for each in allowed if self._in_flight.get((agent, each), 0) + size <= _IN_FLIGHT[each]
        )
        key = agent, next(fitting, Urgency.BULK)
        self._in_flight[key] = self._in_flight.get(key, 0) + size
        try:
            yield key[1]
        finally:
            left = self._in_flight.pop(key, size) - size
            if left:
                self._in_flight[key] = left

    async def _admit(
        self, wanted: dict[bytes, str], urgency: Urgency, agent: str, prompt: str, last: bool
    ) -> dict[bytes, _Job | Floats]:
        """For each text its cached vector, or the job that will make it."""
        found = {key: entry for key in wanted if (entry := self._find(key)) is not None}
        new = {key: text for key, text in wanted.items() if key not in found}
        if new and urgency is Urgency.BULK and self.backlog.exceeds_share(agent, MAX_WAITING):
            raise Overloaded(f"Over {MAX_WAITING:,} texts wait for the model; try again, or add an embedder.")
        windows = await self._split(list(new.values()), prompt) if new else []
        if new and self._failure is not None:
            raise Unavailable(str(self._failure))

        inputs = [
            (entry, number)
            for entry in found.values()
            if isinstance(entry, _Job)
            for number in range(len(entry.windows))
            if (entry, number) in self.backlog
        ]
        for key, its_windows in zip(new, windows, strict=True):
            # Another request may have started on this text while it was being split.
            entry = self._find(key)
            if entry is None:
                entry = self._jobs[key] = _Job(key, its_windows)
                inputs += [(entry, number) for number in range(len(its_windows))]
            found[key] = entry
        if inputs:
            sized = (((job, n), len(job.windows[n].tokens)) for job, n in inputs)
            self.backlog.add(sized, urgency, agent, last)
            self._work.set()
        return found

    def _find(self, key: bytes) -> _Job | Floats | None:
        return self._jobs.get(key) or self._refused.get(key) or self._cache.get(key)

    async def _split(self, texts: list[str], prompt: str) -> list[list[Window]]:
        arguments = (texts, self.engine.tokenize, self.engine.limits.window, prompt)
        if sum(map(len, texts)) <= _SMALL_CHARACTERS:
            return split(*arguments)
        return await asyncio.to_thread(split, *arguments)

    async def _work_on_batches(self) -> NoReturn:
        while True:
            batch = self.backlog.take(Urgency.SMALL)
            if batch:
                await self._embed_batch(batch)
            elif self._room_for_bulk() and (batch := self.backlog.take(Urgency.QUERY, Urgency.BULK)):
                self._bulk_batches += 1
                if self._room_for_bulk():
                    self._work.set()
                try:
                    await self._embed_batch(batch)
                finally:
                    self._bulk_batches -= 1
            else:
                self._work.clear()
                await self._work.wait()

    def _room_for_bulk(self) -> bool:
        """One call stays free, so that short texts never wait."""
        return self._bulk_batches < max(1, self.engine.limits.calls - 1)

    async def _embed_batch(self, batch: list[_Input]) -> None:
        for (job, _), error in await apart_from_refused(batch, self._run_model):
            self._finish(job, error)

    async def _run_model(self, batch: Sequence[_Input]) -> None:
        MODEL_BATCHES.inc()
        MODEL_INPUTS.inc(len(batch))
        vectors = await self.engine.embed([job.windows[number] for job, number in batch])
        if not np.isfinite(vectors).all():
            raise InvalidInput("The model gave no finite vector for a text; reword it, or change the model.")
        for (job, number), vector in zip(batch, unit(vectors), strict=True):
            job.vectors[number] = vector.copy()  # A view would keep its whole batch in the cache.
            if len(job.vectors) == len(job.windows):
                self._finish(job, pool([job.vectors[n] for n in range(len(job.windows))], job.windows))

    def _finish(self, job: _Job, outcome: Floats | SembusError) -> None:
        if job.done.is_set():
            return
        del self._jobs[job.key]
        if self._cache.maxsize and not isinstance(outcome, SembusError):
            self._cache[job.key] = outcome
        if isinstance(outcome, InvalidInput):
            self._refused[job.key] = refusal = _Job(job.key, [], outcome=outcome)  # without the text
            refusal.done.set()
        job.outcome = outcome
        job.done.set()

"""The index as its callers see it: each request waits for what it must reflect, and is then answered."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar

import numpy as np

from sembus_core.embedder_client import embed
from sembus_core.errors import Forbidden, NotFound, SembusError, Unavailable
from sembus_core.filters import Condition, Filter, compile_filter
from sembus_core.filters.tree import all_of
from sembus_core.log import LogReader
from sembus_core.nats import Connection
from sembus_core.protocol.artifacts import ref_of, ref_of_digest
from sembus_core.protocol.base import Empty
from sembus_core.protocol.progress import Progress, ProgressRequest
from sembus_core.protocol.search import (
    MAX_TOP_K,
    ContextPage,
    ContextRequest,
    DocumentsRequest,
    DocumentStates,
    Fresh,
    Hit,
    IndexStatus,
    Question,
    ReindexRequest,
    SearchRequest,
    SearchResult,
)
from sembus_retrieval.arrays import Floats
from sembus_retrieval.filtering import encode
from sembus_retrieval.filtering.selection import Undecided
from sembus_retrieval.indexing.worker import IndexWorker
from sembus_retrieval.search import query
from sembus_retrieval.search.candidates import Search
from sembus_retrieval.search.query import Scope
from sembus_retrieval.storage.field_index import Model, may_have
from sembus_retrieval.storage.index import REINDEX_TOPIC, Index

T = TypeVar("T")

# In seconds: how long a request waits for the log to be read, for its query's vector, for the vectors
# of what its client has settled, and for those of a field that nobody has searched before.
_LOG_WAIT, _QUERY_WAIT, _VECTOR_WAIT, _FIELD_WAIT = 30, 10, 5, 20
_MODEL_WAIT = 1
_LAZY_TRIES = 2
_NO_EMBEDDER = "the bus runs without an embedder"


class SearchApi:
    def __init__(self, connection: Connection, log: LogReader, worker: IndexWorker) -> None:
        self._connection = connection
        self._log = log
        self._worker = worker
        self._embeds = connection.settings.embedder != "none"

    async def search(self, request: SearchRequest, caller: str) -> SearchResult:
        scope = _scope(request, caller)
        position = await self._catch_up(request.after)
        model, vector = (None, None) if request.mode == "lexical" else await self._embed(request.query)
        by_word = request.mode != "semantic" or vector is None
        if by_word:
            await self._worker.commit(position)
        await self._prepare(request, model)
        now = encode.number(request.now or datetime.now(UTC))
        text = request.query if by_word else None
        wanted = Search(text, vector, request.min_similarity, request.top_k, request.profile, now)
        answer = await self._decided(scope, partial(query.search, scope=scope, wanted=wanted, model=model))
        degraded = answer.degraded or (vector is None and request.mode != "lexical")
        return SearchResult(hits=answer.hits, stale=answer.stale, degraded=degraded, position=position)

    async def context(self, request: ContextRequest, caller: str) -> ContextPage:
        scope = _scope(request, caller)
        position = await self._catch_up(request.after)
        model, vector = await self._embed(request.query)
        if model is None:
            return ContextPage(artifacts=[], position=position)
        await self._prepare(request, model)
        wanted = Search(None, vector, request.min_similarity, request.skip + request.count)
        similar = partial(query.similar, scope=scope, wanted=wanted, model=model, skip=request.skip)
        return ContextPage(artifacts=await self._decided(scope, similar), position=position)

    async def documents(self, request: DocumentsRequest, caller: str) -> DocumentStates:
        worker = self._worker
        position = await self._catch_up(request.after)
        if self._embeds:
            await worker.until(lambda: worker.embedded >= position or worker.outage, request.wait)
        refs = [ref_of_digest(caller, id_digest) for id_digest in request.digests]
        outage = worker.outage if self._embeds else _NO_EMBEDDER
        return DocumentStates(documents=await worker.turn(query.documents, refs, outage))

    async def status(self, request: Fresh, caller: str) -> IndexStatus:
        await self._catch_up(request.after)
        await self._notice_model()
        return await self._worker.turn(query.status, caller, self._worker.outage)

    async def reindex(self, request: ReindexRequest, caller: str) -> IndexStatus:
        producer = request.producer or caller
        if (request.id is None or producer != caller) and not self._connection.settings.is_operator(caller):
            raise Forbidden("only an operator may reindex what others published; name an id of your own")
        if not self._embeds:
            raise Unavailable(f"{_NO_EMBEDDER}, so there are no vectors to compute; start it with one")
        ref = None if request.id is None else ref_of(producer, request.id)
        await self._catch_up(None)
        if ref and self._log.current(ref) is None:
            raise NotFound(f"{producer} has no artifact with that id; check the id and the producer")
        await self._notice_model()
        # Through the log, so that every replica does it.
        sequence = await self._log.append(REINDEX_TOPIC, caller, Empty(), about=ref)
        return await self.status(Fresh(after=sequence), caller)

    async def progress(self, request: ProgressRequest, _caller: str) -> Progress:
        worker, clock = self._worker, asyncio.get_running_loop()
        deadline = clock.time() + request.wait
        position = await self._log.end() if request.position is None else request.position
        if not await worker.reach(position, request.wait):
            lagging = worker.unready or f"it has indexed {worker.position} of {position} records"
            return Progress(position=position, lagging=lagging)
        await self._notice_model()
        embedded = not self._embeds or await worker.until(
            lambda: worker.embedded >= position, max(deadline - clock.time(), 0)
        )
        await worker.commit(position)
        if embedded:
            return Progress(position=position)
        lagging = f"it has vectors for {max(worker.embedded, 0)} of {position} records"
        return Progress(
            position=position, lagging=f"{lagging}; {worker.outage}" if worker.outage else lagging
        )

    async def best_per_producer(
        self,
        query: str,
        *,
        limit: int = 10,
        producers: Sequence[str] | None = None,
        after: int = 0,
    ) -> list[Hit]:
        """Each producer's closest unrestricted artifact, best first. Without an embedder, by word."""
        position = await self._catch_up(after)
        model, vector = await self._embed(query)
        if vector is None:
            await self._worker.commit(position)
        await self._await_vectors(position, model)
        wanted = Search(query if vector is None else None, vector, 0, MAX_TOP_K // 5)
        best: dict[str, Hit] = {}
        while len(best) < limit:
            among = {"$nin": list(best)} | ({} if producers is None else {"$in": list(producers)})
            hits = await self._public({"@producer": among}, wanted, model)
            for hit in hits:
                best.setdefault(hit.artifact.producer, hit)
            if len(hits) < wanted.count:
                break
        hits = list(best.values())[:limit]
        if vector is None and hits:  # Each round scaled its scores to its own best.
            hits = [hit.model_copy(update={"score": (hit.bm25 or 0) / (hits[0].bm25 or 1)}) for hit in hits]
        return hits

    async def nearest(
        self,
        vector: Floats,
        model: str,
        *,
        limit: int = 5,
        producers: Sequence[str] | None = None,
        after: int = 0,
    ) -> list[Hit]:
        """The unrestricted artifacts closest to a vector; none if the stored vectors are of another model."""
        origin = Model(model, len(vector))
        await self._await_vectors(await self._catch_up(after), origin)
        unit = (vector / (np.linalg.norm(vector) or 1)).astype(np.float32)
        scope = Scope(
            None, None if producers is None else compile_filter({"@producer": {"$in": [*producers]}})
        )

        def find(index: Index) -> list[Hit]:
            if index.model != origin:
                return []
            return query.search(index, scope, Search(None, unit, 0, limit), origin).hits

        return await self._decided(scope, find)

    async def _public(self, where: dict[str, Any], wanted: Search, model: Model | None) -> list[Hit]:
        scope = Scope(None, compile_filter(where))
        return (
            await self._decided(scope, partial(query.search, scope=scope, wanted=wanted, model=model))
        ).hits

    async def _catch_up(self, after: int | None) -> int:
        """Wait until the log is read up to `after`, and up to every tombstone seen, whoever wrote it."""
        worker, log = self._worker, self._log
        if after is None or after > log.progress.end:
            after = min(await log.end(), 2**63 if after is None else after)
        tombstones = log.revisions.tombstones(worker.position, -1) if not worker.unready else []
        needed = max(after, tombstones[-1][0]) if tombstones else after
        if not await worker.reach(needed, _LOG_WAIT):
            state = worker.unready or f"it has indexed {worker.position} of {needed} records"
            raise Unavailable(f"the retrieval service is catching up ({state}); try again later")
        return after

    async def _embed(self, query: str) -> tuple[Model, Floats] | tuple[None, None]:
        if self._embeds:
            # The answer is then marked as degraded, which is how the caller hears of it.
            with suppress(SembusError, TimeoutError), self._worker.urgent():
                async with asyncio.timeout(_QUERY_WAIT):
                    vectors = await embed(self._connection, [query])
                await self._use(model := Model(vectors.model, vectors.dimension))
                return model, vectors.matrix[0]
        return None, None

    async def _notice_model(self) -> None:
        """With nothing to embed, a change of model would go unseen until the next search."""
        if self._embeds:
            with suppress(SembusError, TimeoutError):  # An embedder that is away has no model to notice.
                async with asyncio.timeout(_MODEL_WAIT):
                    vectors = await embed(self._connection, [])
                if vectors.dimension:
                    await self._use(Model(vectors.model, vectors.dimension))

    async def _use(self, model: Model) -> None:
        worker = self._worker
        if worker.index and worker.index.model != model:
            await worker.change(Index.use_model, model)
            worker.vectors_wanted.set()

    async def _await_vectors(self, position: int, model: Model | None) -> None:
        """Another replica may have confirmed them, so this one can be a little behind."""
        worker = self._worker
        if model is not None:
            await worker.until(lambda: worker.embedded >= position or worker.far_behind, _VECTOR_WAIT)

    async def _prepare(self, request: Question, model: Model | None) -> None:
        worker, field = self._worker, request.field

        def lacks_view(index: Index) -> bool:
            return field not in index.views and bool(may_have(field, index.columns).any())

        if field is not None and await worker.turn(lacks_view):
            async with worker.drafting:
                if await worker.turn(lacks_view):
                    await worker.build_words(field)
        if field is not None and model is not None:
            # Counted from the view's making, so that a large one is not waited for again and again.
            made_at = worker.new_fields.get(field, 0)
            await worker.until(
                lambda: field not in worker.new_fields, max(made_at + _FIELD_WAIT - time.monotonic(), 0)
            )
        await self._await_vectors(min(request.settled, worker.position), model)

    async def _decided(self, scope: Scope, answer: Callable[[Index], T]) -> T:
        """Most filters need few payloads read, if any. One that needs many reads all, a turn at a time."""
        worker = self._worker
        while True:
            for _ in range(_LAZY_TRIES):
                with suppress(Undecided), worker.urgent():
                    return await worker.turn(answer)
            while True:
                with suppress(Undecided):
                    await worker.turn(query.decide_all, scope)
                    break


def _scope(request: Question, caller: str) -> Scope:
    conditions = [] if request.where is None else [compile_filter(request.where).tree]
    if request.type is not None:
        conditions.append(Condition(("@type",), "$in", tuple(request.type)))
    return Scope(caller, Filter(all_of(conditions)) if conditions else None, request.field)

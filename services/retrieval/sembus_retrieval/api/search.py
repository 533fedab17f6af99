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
from sembus_core.log import Journal
from sembus_core.nats import Link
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
from sembus_retrieval.filtering import encode as facts
from sembus_retrieval.filtering.selection import Undecided
from sembus_retrieval.indexing.worker import Custody
from sembus_retrieval.search import query as answering
from sembus_retrieval.search.candidates import Search
from sembus_retrieval.search.query import Scope
from sembus_retrieval.storage.field_index import Model, may_have
from sembus_retrieval.storage.index import REINDEX_TOPIC, Corpus

T = TypeVar("T")

# In seconds: how long a request waits for the log to be read, for its query's vector, for the vectors
# of what its client has settled, and for those of a field that nobody has searched before.
_LOG_WAIT, _QUERY_WAIT, _VECTOR_WAIT, _FIELD_WAIT = 30, 10, 5, 20
_MODEL_WAIT = 1
_LAZY_TRIES = 2
_NO_EMBEDDER = "the bus runs without an embedder"


class Index:
    def __init__(self, link: Link, journal: Journal, custody: Custody) -> None:
        self._link = link
        self._journal = journal
        self._custody = custody
        self._embeds = link.settings.embedder != "none"

    async def search(self, request: SearchRequest, caller: str) -> SearchResult:
        scope = _scope(request, caller)
        position = await self._catch_up(request.after)
        model, vector = (None, None) if request.mode == "lexical" else await self._embed(request.query)
        by_word = request.mode != "semantic" or vector is None
        if by_word:
            await self._custody.commit(position)
        await self._prepare(request, model)
        now = facts.number(request.now or datetime.now(UTC))
        text = request.query if by_word else None
        wanted = Search(text, vector, request.min_similarity, request.top_k, request.profile, now)
        answer = await self._decided(
            scope, partial(answering.search, scope=scope, wanted=wanted, model=model)
        )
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
        similar = partial(answering.similar, scope=scope, wanted=wanted, model=model, skip=request.skip)
        return ContextPage(artifacts=await self._decided(scope, similar), position=position)

    async def documents(self, request: DocumentsRequest, caller: str) -> DocumentStates:
        custody = self._custody
        position = await self._catch_up(request.after)
        if self._embeds:
            await custody.until(lambda: custody.embedded >= position or custody.outage, request.wait)
        refs = [ref_of_digest(caller, id_digest) for id_digest in request.digests]
        outage = custody.outage if self._embeds else _NO_EMBEDDER
        return DocumentStates(documents=await custody.turn(answering.documents, refs, outage))

    async def status(self, request: Fresh, caller: str) -> IndexStatus:
        await self._catch_up(request.after)
        await self._notice_model()
        return await self._custody.turn(answering.status, caller, self._custody.outage)

    async def reindex(self, request: ReindexRequest, caller: str) -> IndexStatus:
        producer = request.producer or caller
        if (request.id is None or producer != caller) and not self._link.settings.is_operator(caller):
            raise Forbidden("only an operator may reindex what others published; name an id of your own")
        if not self._embeds:
            raise Unavailable(f"{_NO_EMBEDDER}, so there are no vectors to compute; start it with one")
        ref = None if request.id is None else ref_of(producer, request.id)
        await self._catch_up(None)
        if ref and self._journal.current(ref) is None:
            raise NotFound(f"{producer} has no artifact with that id; check the id and the producer")
        await self._notice_model()
        # Through the log, so that every replica does it.
        sequence = await self._journal.append(REINDEX_TOPIC, caller, Empty(), about=ref)
        return await self.status(Fresh(after=sequence), caller)

    async def progress(self, request: ProgressRequest, _caller: str) -> Progress:
        custody, clock = self._custody, asyncio.get_running_loop()
        deadline = clock.time() + request.wait
        position = await self._journal.end() if request.position is None else request.position
        if not await custody.reach(position, request.wait):
            lagging = custody.unready or f"it has indexed {custody.position} of {position} records"
            return Progress(position=position, lagging=lagging)
        await self._notice_model()
        embedded = not self._embeds or await custody.until(
            lambda: custody.embedded >= position, max(deadline - clock.time(), 0)
        )
        await custody.commit(position)
        if embedded:
            return Progress(position=position)
        lagging = f"it has vectors for {max(custody.embedded, 0)} of {position} records"
        return Progress(
            position=position, lagging=f"{lagging}; {custody.outage}" if custody.outage else lagging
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
            await self._custody.commit(position)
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

        def find(corpus: Corpus) -> list[Hit]:
            if corpus.model != origin:
                return []
            return answering.search(corpus, scope, Search(None, unit, 0, limit), origin).hits

        return await self._decided(scope, find)

    async def _public(self, where: dict[str, Any], wanted: Search, model: Model | None) -> list[Hit]:
        scope = Scope(None, compile_filter(where))
        return (
            await self._decided(scope, partial(answering.search, scope=scope, wanted=wanted, model=model))
        ).hits

    async def _catch_up(self, after: int | None) -> int:
        """Wait until the log is read up to `after`, and up to every tombstone seen, whoever wrote it."""
        custody, journal = self._custody, self._journal
        if after is None or after > journal.known_end:
            after = min(await journal.end(), 2**63 if after is None else after)
        tombstones = journal.ledger.tombstones(custody.position, -1) if not custody.unready else []
        needed = max(after, tombstones[-1][0]) if tombstones else after
        if not await custody.reach(needed, _LOG_WAIT):
            state = custody.unready or f"it has indexed {custody.position} of {needed} records"
            raise Unavailable(f"the retrieval service is catching up ({state}); try again later")
        return after

    async def _embed(self, query: str) -> tuple[Model, Floats] | tuple[None, None]:
        if self._embeds:
            # The answer is then marked as degraded, which is how the caller hears of it.
            with suppress(SembusError, TimeoutError), self._custody.urgent():
                async with asyncio.timeout(_QUERY_WAIT):
                    vectors = await embed(self._link, [query])
                await self._use(model := Model(vectors.model, vectors.dimension))
                return model, vectors.matrix[0]
        return None, None

    async def _notice_model(self) -> None:
        """With nothing to embed, a change of model would go unseen until the next search."""
        if self._embeds:
            with suppress(SembusError, TimeoutError):  # An embedder that is away has no model to notice.
                async with asyncio.timeout(_MODEL_WAIT):
                    vectors = await embed(self._link, [])
                if vectors.dimension:
                    await self._use(Model(vectors.model, vectors.dimension))

    async def _use(self, model: Model) -> None:
        custody = self._custody
        if custody.corpus and custody.corpus.model != model:
            await custody.change(Corpus.use_model, model)
            custody.vectors_wanted.set()

    async def _await_vectors(self, position: int, model: Model | None) -> None:
        """Another replica may have confirmed them, so this one can be a little behind."""
        custody = self._custody
        if model is not None:
            await custody.until(lambda: custody.embedded >= position or custody.far_behind, _VECTOR_WAIT)

    async def _prepare(self, request: Question, model: Model | None) -> None:
        custody, field = self._custody, request.field

        def lacks_view(corpus: Corpus) -> bool:
            return field not in corpus.views and bool(may_have(field, corpus.catalog).any())

        if field is not None and await custody.turn(lacks_view):
            async with custody.drafting:
                if await custody.turn(lacks_view):
                    await custody.build_words(field)
        if field is not None and model is not None:
            # Counted from the view's making, so that a large one is not waited for again and again.
            made_at = custody.new_fields.get(field, 0)
            await custody.until(
                lambda: field not in custody.new_fields, max(made_at + _FIELD_WAIT - time.monotonic(), 0)
            )
        await self._await_vectors(min(request.settled, custody.position), model)

    async def _decided(self, scope: Scope, answer: Callable[[Corpus], T]) -> T:
        """Most filters need few payloads read, if any. One that needs many reads all, a turn at a time."""
        custody = self._custody
        while True:
            for _ in range(_LAZY_TRIES):
                with suppress(Undecided), custody.urgent():
                    return await custody.turn(answer)
            while True:
                with suppress(Undecided):
                    await custody.turn(answering.decide_all, scope)
                    break


def _scope(request: Question, caller: str) -> Scope:
    conditions = [] if request.where is None else [compile_filter(request.where).tree]
    if request.type is not None:
        conditions.append(Condition(("@type",), "$in", tuple(request.type)))
    return Scope(caller, Filter(all_of(conditions)) if conditions else None, request.field)

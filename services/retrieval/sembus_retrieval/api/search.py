"""Searches. Each request waits for what it must reflect, and is then answered."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

import numpy as np

from sembus_core.errors import Forbidden
from sembus_core.filters import Condition, Filter, compile_filter
from sembus_core.filters.tree import all_of
from sembus_core.protocol.names import SERVICES
from sembus_core.protocol.reading import Candidates, CandidatesRequest
from sembus_core.protocol.search import (
    MAX_TOP_K,
    ContextPage,
    ContextRequest,
    Hit,
    Question,
    SearchRequest,
    SearchResult,
)
from sembus_retrieval.api.filtering import Filtering
from sembus_retrieval.api.freshness import Freshness, Meaning
from sembus_retrieval.arrays import Floats
from sembus_retrieval.filtering import encode
from sembus_retrieval.indexing.words import WordWriter
from sembus_retrieval.indexing.worker import IndexWorker
from sembus_retrieval.search import listing, query
from sembus_retrieval.search.candidates import Search
from sembus_retrieval.search.hits import Answer
from sembus_retrieval.search.query import Scope
from sembus_retrieval.storage.index import Index
from sembus_retrieval.storage.vectors.models import Model

T = TypeVar("T")

# The hits of artifacts with more bytes than this take milliseconds to make.
_SMALL_ANSWER = 50_000


class SearchApi:
    def __init__(self, worker: IndexWorker, words: WordWriter, fresh: Freshness) -> None:
        self._worker = worker
        self._progress = worker.progress
        self._words = words
        self._fresh = fresh
        self._filtering = Filtering(worker)

    async def search(self, request: SearchRequest, caller: str) -> SearchResult:
        scope = _scope(request, caller)
        position = await self._fresh.catch_up(request.after)
        meaning = None if request.mode == "lexical" else await self._fresh.embed(request.query, caller)
        by_word = request.mode != "semantic" or meaning is None
        if by_word:
            await self._words.commit(position)
        wanted = replace(
            await self._prepare(request, meaning, request.top_k),
            text=request.query if by_word else None,
            profile=request.profile,
            now=encode.number(request.now or datetime.now(UTC)),
        )
        answer = await self._answer(scope, wanted, meaning)
        hits = await self._finished(scope, answer, partial(answer.hits, request.passages))
        return SearchResult(
            hits=hits,
            stale=answer.stale,
            degraded=answer.degraded or (meaning is None and request.mode != "lexical"),
            position=position,
            no_match=answer.no_match(hits, *((meaning.floor, meaning.threshold) if meaning else (0, 1))),
        )

    async def context(self, request: ContextRequest, caller: str) -> ContextPage:
        scope = _scope(request, caller)
        position = await self._fresh.catch_up(request.after)
        meaning = await self._fresh.embed(request.query, caller)
        if meaning is None:
            return ContextPage(artifacts=[], position=position, degraded=True)
        wanted = await self._prepare(request, meaning, request.skip + request.count)
        if request.field is None and not request.skip:
            await self._progress.await_rebuilding(None)
        # A handler takes what it gets for the type that it asked for.
        answer = await self._answer(scope, replace(wanted, corrections_filtered=True), meaning, request.skip)
        artifacts = await self._finished(scope, answer, answer.artifacts)
        return ContextPage(artifacts=artifacts, position=position, degraded=answer.degraded)

    async def candidates(self, request: CandidatesRequest, caller: str) -> Candidates:
        """It waits for nothing: the router reads from the log what is not yet indexed."""
        if caller not in SERVICES:
            raise Forbidden("only services may ask this, as it covers restricted artifacts; use `list`")
        return await self._worker.turn(listing.candidates, _filter(request), request)

    async def best_per_producer(
        self,
        query: str,
        *,
        limit: int = 10,
        producers: Sequence[str] | None = None,
        after: int = 0,
    ) -> list[Hit]:
        """Each producer's closest unrestricted artifact, best first. Without an embedder, by word."""
        position = await self._fresh.catch_up(after)
        meaning = await self._fresh.embed(query, None)
        vector = meaning.vector if meaning else None
        if vector is None:
            await self._words.commit(position)
        else:
            await self._progress.await_vectors(position)
        wanted = Search(
            query if vector is None else None, vector, 0, MAX_TOP_K // 5, corrections_filtered=True
        )
        best: dict[str, Hit] = {}
        while len(best) < limit:
            among = {"$nin": list(best)} | ({} if producers is None else {"$in": list(producers)})
            scope = Scope(None, compile_filter({"@producer": among}))
            answer = await self._answer(scope, wanted, meaning)
            hits = await self._finished(scope, answer, answer.hits)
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
        await self._progress.await_vectors(await self._fresh.catch_up(after))
        unit = (vector / (np.linalg.norm(vector) or 1)).astype(np.float32)
        scope = Scope(
            None, None if producers is None else compile_filter({"@producer": {"$in": [*producers]}})
        )

        wanted = Search(None, unit, 0, limit, corrections_filtered=True)

        def find(index: Index) -> Answer:
            return (
                query.search(index, scope, wanted, origin)
                if index.models.current == origin
                else Answer(wanted)
            )

        answer = await self._filtering.answer(scope, find)
        return await self._finished(scope, answer, answer.hits)

    async def _prepare(self, request: Question, meaning: Meaning | None, count: int) -> Search:
        """Wait for the field and the vectors that the request needs, and return its search by meaning."""
        if request.field is not None:
            # The next search needs this index too, even if this one is given up.
            await asyncio.shield(self._words.ensure(request.field))
        if meaning is None:
            return Search(None, None, 0, count)
        if request.field is not None:
            await self._progress.await_field(request.field)
        await self._progress.await_vectors(min(request.settled, self._progress.value))
        floor = meaning.floor if request.min_similarity is None else request.min_similarity
        return Search(None, meaning.vector, floor, count)

    async def _answer(self, scope: Scope, wanted: Search, meaning: Meaning | None, skip: int = 0) -> Answer:
        model = meaning.model if meaning else None
        wanted = replace(wanted, inherited=self._fresh.inherited())
        return await self._filtering.answer(
            scope, lambda index: query.search(index, scope, wanted, model, skip)
        )

    async def _finished(self, scope: Scope, answer: Answer, finish: Callable[[], T]) -> T:
        return finish() if answer.size < _SMALL_ANSWER else await self._filtering.aside(scope.agent, finish)


def _scope(request: Question, caller: str) -> Scope:
    unfiltered = request.where is None and request.type is None
    return Scope(caller, None if unfiltered else _filter(request), request.field)


def _filter(request: Question | CandidatesRequest) -> Filter:
    conditions = [] if request.where is None else [compile_filter(request.where).tree]
    if request.type is not None:
        conditions.append(Condition(("@type",), "$in", tuple(request.type)))
    return Filter(all_of(conditions))

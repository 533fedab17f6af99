"""Searches. Each request waits for what it must reflect, and is then answered."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar

import numpy as np

from sembus_core.filters import Condition, Filter, compile_filter
from sembus_core.filters.tree import all_of
from sembus_core.protocol.search import (
    MAX_TOP_K,
    ContextPage,
    ContextRequest,
    Hit,
    Question,
    SearchRequest,
    SearchResult,
)
from sembus_retrieval.api.freshness import Freshness
from sembus_retrieval.arrays import Floats
from sembus_retrieval.filtering import encode
from sembus_retrieval.filtering.selection import Undecided
from sembus_retrieval.indexing.words import WordWriter
from sembus_retrieval.indexing.worker import IndexWorker
from sembus_retrieval.search import query
from sembus_retrieval.search.candidates import Search
from sembus_retrieval.search.query import Scope
from sembus_retrieval.storage.index import Index
from sembus_retrieval.storage.vectors.models import Model

T = TypeVar("T")

_LAZY_TRIES = 2


class SearchApi:
    def __init__(self, worker: IndexWorker, words: WordWriter, fresh: Freshness) -> None:
        self._worker = worker
        self._progress = worker.progress
        self._words = words
        self._fresh = fresh

    async def search(self, request: SearchRequest, caller: str) -> SearchResult:
        scope = _scope(request, caller)
        position = await self._fresh.catch_up(request.after)
        model, vector = (None, None) if request.mode == "lexical" else await self._fresh.embed(request.query)
        by_word = request.mode != "semantic" or vector is None
        if by_word:
            await self._words.commit(position)
        await self._prepare(request, model)
        now = encode.number(request.now or datetime.now(UTC))
        text = request.query if by_word else None
        wanted = Search(text, vector, _floor(request), request.top_k, request.profile, now)
        answer = await self._decided(scope, partial(query.search, scope=scope, wanted=wanted, model=model))
        degraded = answer.degraded or (vector is None and request.mode != "lexical")
        return SearchResult(hits=answer.hits, stale=answer.stale, degraded=degraded, position=position)

    async def context(self, request: ContextRequest, caller: str) -> ContextPage:
        scope = _scope(request, caller)
        position = await self._fresh.catch_up(request.after)
        model, vector = await self._fresh.embed(request.query)
        if model is None:
            return ContextPage(artifacts=[], position=position)
        await self._prepare(request, model)
        wanted = Search(None, vector, _floor(request), request.skip + request.count)
        similar = partial(query.similar, scope=scope, wanted=wanted, model=model, skip=request.skip)
        return ContextPage(artifacts=await self._decided(scope, similar), position=position)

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
        model, vector = await self._fresh.embed(query)
        if vector is None:
            await self._words.commit(position)
        else:
            await self._progress.await_vectors(position)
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
        await self._progress.await_vectors(await self._fresh.catch_up(after))
        unit = (vector / (np.linalg.norm(vector) or 1)).astype(np.float32)
        scope = Scope(
            None, None if producers is None else compile_filter({"@producer": {"$in": [*producers]}})
        )

        def find(index: Index) -> list[Hit]:
            if index.models.current != origin:
                return []
            return query.search(index, scope, Search(None, unit, 0, limit), origin).hits

        return await self._decided(scope, find)

    async def _public(self, where: dict[str, Any], wanted: Search, model: Model | None) -> list[Hit]:
        scope = Scope(None, compile_filter(where))
        return (
            await self._decided(scope, partial(query.search, scope=scope, wanted=wanted, model=model))
        ).hits

    async def _prepare(self, request: Question, model: Model | None) -> None:
        if request.field is not None:
            await self._words.ensure(request.field)
            if model is not None:
                await self._progress.await_field(request.field)
        if model is not None:
            await self._progress.await_vectors(min(request.settled, self._progress.value))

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


def _floor(request: Question) -> float:
    return 0.3 if request.min_similarity is None else request.min_similarity

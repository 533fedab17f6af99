"""Runs a search whose filter has to read payloads, which may take long, without holding up other agents."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakValueDictionary

from sembus_retrieval.arrays import Ints
from sembus_retrieval.filtering.selection import Undecided
from sembus_retrieval.indexing.worker import IndexWorker
from sembus_retrieval.search import query
from sembus_retrieval.search.query import Scope
from sembus_retrieval.storage.index import Index

T = TypeVar("T")

# Most filters need few payloads read, if any. Past either number, it is quicker to read all.
_LAZY_READS = 3_000
_LAZY_ROUNDS = 12
_THREADS = 8


class Filtering:
    def __init__(self, worker: IndexWorker) -> None:
        self._worker = worker
        self._threads = ThreadPoolExecutor(_THREADS, "reading")
        self._turns: WeakValueDictionary[str | None, asyncio.Lock] = WeakValueDictionary()

    async def answer(self, scope: Scope, answer: Callable[[Index], T]) -> T:
        reads = rounds = 0
        while True:
            try:
                with self._worker.urgent():
                    return await self._worker.turn(answer)
            except Undecided as undecided:
                keys = undecided.keys
            reads = reads + len(keys)
            rounds = rounds + 1
            if reads > _LAZY_READS or rounds > _LAZY_ROUNDS:
                keys = await self._worker.turn(query.undecided, scope)
                reads = 0
                rounds = 0
            await self._decide(scope, keys)

    async def aside(self, agent: str | None, action: Callable[..., T], *args: object) -> T:
        """On a thread that is not the index's. An agent has one at a time."""
        async with self._turns.setdefault(agent, asyncio.Lock()):
            return await asyncio.get_running_loop().run_in_executor(self._threads, action, *args)

    async def _decide(self, scope: Scope, keys: Ints) -> None:
        assert scope.where
        while len(keys):
            done, bodies = await self._worker.turn(query.payloads, keys)
            passed = await self.aside(scope.agent, query.passing, scope.where, bodies)
            await self._worker.turn(query.note_verdicts, scope.where, list(bodies), passed)
            keys = keys[done:]

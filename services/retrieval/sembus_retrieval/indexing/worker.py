"""The one thread that touches the index, so that the index needs no locks. All turns there are short."""

import asyncio
import gc
import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Concatenate, ParamSpec, TypeVar

from sembus_core.errors import Unavailable
from sembus_retrieval import memory
from sembus_retrieval.indexing.progress import IndexProgress
from sembus_retrieval.storage.errors import Damaged
from sembus_retrieval.storage.index import Index

P = ParamSpec("P")
T = TypeVar("T")

_CORRUPTION = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_GIVE_WAY_SECONDS = 0.05  # the longest that bulk work waits for searches
_SEARCH_EXPECTED_SECONDS = 1.0  # for this long after one search, the next is expected
_RELEASE_EVERY_SECONDS = 5.0
SHORT_TURN = 48  # artifacts of bulk work, while searches keep coming


class IndexWorker:
    def __init__(self) -> None:
        self.progress = IndexProgress()
        self.damage: str | None = None
        self._thread = ThreadPoolExecutor(1, "index")
        self._index: Index | None = None
        self._searches = 0
        self._searched_at = -_SEARCH_EXPECTED_SECONDS

    async def open(self, load: Callable[[], Index]) -> None:
        def act() -> None:
            gc.collect()  # an index that was closed is a cycle, and a full collection seldom comes by itself
            self._index = load()

        self.damage = None
        await self._on(self._thread, act)
        await self.change(lambda _: None)

    async def close(self) -> None:
        def act() -> None:
            index = self._index
            self._index = None
            if index:
                index.close()

        await self._on(self._thread, act)

    async def turn(self, action: Callable[Concatenate[Index, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        def act() -> T:
            if self._index is None:
                raise Unavailable("the index is being opened again; try again in a moment")
            return action(self._index, *args, **kwargs)

        return await self._on(self._thread, act)

    async def change(
        self, action: Callable[Concatenate[Index, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """A turn after which waiters look again."""

        def act(index: Index) -> T:
            result = action(index, *args, **kwargs)
            self.progress.measure(index)
            return result

        try:
            return await self.turn(act)
        finally:
            self.progress.announce()

    async def aside(self, action: Callable[[], T]) -> T:
        """On another thread, for what waits for the disk while searches go on."""
        return await self._on(None, action)

    async def _on(self, executor: Executor | None, action: Callable[[], T]) -> T:
        """A thread cannot be cancelled, so a caller that is still waits for it, and keeps its locks."""
        future = asyncio.get_running_loop().run_in_executor(executor, action)
        try:
            return await asyncio.shield(future)
        except asyncio.CancelledError:
            await asyncio.gather(future, return_exceptions=True)
            raise
        except (Damaged, sqlite3.DatabaseError) as error:
            if isinstance(error, sqlite3.Error) and getattr(error, "sqlite_errorcode", 0) not in _CORRUPTION:
                raise
            self.damage = str(error)
            self.progress.advance()
            raise Unavailable(f"the index is being rebuilt, because {error}; try again later") from error

    async def keep_releasing_memory(self) -> None:
        """Growing arrays, new codes and parts that are built anew all leave freed memory behind."""
        while True:
            seen = self.progress.changes
            await self.aside(memory.release)
            await self.progress.changed(seen, None)
            await asyncio.sleep(_RELEASE_EVERY_SECONDS)

    @contextmanager
    def urgent(self) -> Iterator[None]:
        """Around the steps of a search that do not themselves wait for the log to be read."""
        self._searches += 1
        try:
            yield
        finally:
            self._searches -= 1
            self._searched_at = time.monotonic()
            self.progress.advance()

    async def give_way(self) -> bool:
        """Let running searches finish before more bulk work, and say whether to keep that work short."""
        await self.progress.until(lambda: not self._searches, _GIVE_WAY_SECONDS)
        return self.searched_lately()

    def searched_lately(self) -> bool:
        return bool(self._searches) or time.monotonic() - self._searched_at < _SEARCH_EXPECTED_SECONDS

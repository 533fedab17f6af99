"""Holds the index for the event loop: its one thread, its commits, and how far it has come."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, Concatenate, ParamSpec, TypeVar

from sembus_core.errors import Unavailable
from sembus_retrieval.storage.artifacts import Damaged
from sembus_retrieval.storage.index import Index

P = ParamSpec("P")
T = TypeVar("T")

_CORRUPTION = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
# Vectors that are further behind than this many artifacts are not worth waiting for in a search.
_WORTH_WAITING = 2_000
# In seconds: the longest that bulk work waits for searches, and how long after one the next is expected.
_GIVE_WAY, _SEARCH_EXPECTED = 0.05, 1.0
SHORT_TURN = 48  # artifacts of bulk work, while searches keep coming


class IndexWorker:
    """The index needs no locks because only one thread touches it, and all turns there are short."""

    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1, "corpus")
        self.index: Index | None = None
        self.unready: str | None = "opening the index"
        self.damage: str | None = None
        self.outage: str | None = None  # why no vectors are being computed
        # Log sequences up to which artifacts are stored, can be found by word, and have their vectors.
        self.position = self.committed = self.embedded = 0
        self.far_behind = False
        self.new_fields: dict[str, float] = {}  # those that still lack vectors, and when each was begun
        self.writing = asyncio.Lock()  # held over a page of the log, and over a commit
        self.drafting = asyncio.Lock()
        self.hurry = asyncio.Event()  # somebody waits for the log to be read
        self.vectors_wanted = asyncio.Event()
        self._changed = asyncio.Event()
        self._searches = 0
        self._searched_at = -_SEARCH_EXPECTED

    async def turn(self, action: Callable[Concatenate[Index, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        def act() -> T:
            if self.index is None:
                raise Unavailable("the index is being opened again; try again in a moment")
            return action(self.index, *args, **kwargs)

        return await self.on(self.thread, act)

    async def on(self, executor: Executor | None, action: Callable[[], T]) -> T:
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
            self.notify()
            raise Unavailable(f"the index is being rebuilt, because {error}; try again later") from error

    async def change(
        self, action: Callable[Concatenate[Index, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """A turn after which waiters look again."""

        def act(index: Index) -> T:
            result = action(index, *args, **kwargs)
            self._measure(index)
            return result

        try:
            return await self.turn(act)
        finally:
            self.notify()

    def _measure(self, index: Index) -> None:
        # A field's first index is built in the background, and holds up nobody but those who search it.
        firsts = [view.first_unembedded(view.backlog if field else 0) for field, view in index.views.items()]
        waiting = [row for row in firsts if row is not None]
        self.embedded = min([index.position, *(int(index.columns.revisions[row]) - 1 for row in waiting)])
        self.far_behind = bool(waiting) and len(index.columns) - min(waiting) > _WORTH_WAITING
        self.new_fields = {f: view.made_at for f, view in index.views.items() if f and view.catching_up}
        if not index.words_changed:
            self.committed = index.position
        self.position = index.position

    def notify(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def until(self, condition: Callable[[], Any], seconds: float | None) -> bool:
        if not condition():
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while not condition():
                        await self._changed.wait()
        return bool(condition())

    @contextmanager
    def urgent(self) -> Iterator[None]:
        """Around the steps of a search that do not themselves wait for the log to be read."""
        self._searches += 1
        try:
            yield
        finally:
            self._searches -= 1
            self._searched_at = time.monotonic()
            self.notify()

    async def give_way(self) -> bool:
        """Let running searches finish before more bulk work, and say whether to keep that work short."""
        await self.until(lambda: not self._searches, _GIVE_WAY)
        return bool(self._searches) or time.monotonic() - self._searched_at < _SEARCH_EXPECTED

    async def reach(self, position: int, seconds: float) -> bool:
        def reached() -> bool:
            if self.position < position:
                self.hurry.set()
            return self.unready is None and self.position >= position

        return await self.until(reached, seconds)

    async def commit(self, position: int) -> None:
        """Make what was read up to there searchable by word."""
        if self.committed < position:
            async with self.writing:
                if self.committed < position:
                    await self.commit_locked()

    async def commit_locked(self) -> None:
        if index := self.index:
            await self.on(None, index.commit_words)  # It waits for the disk, and searches go on meanwhile.
            await self.change(Index.save)

    async def build_words(self, field: str | None) -> None:
        """Build a view's word index from the store, and put it to use. The caller holds `drafting`."""
        draft = await self.turn(Index.begin_draft, field)
        while await self.turn(Index.feed, draft):
            pass
        async with self.writing:
            while await self.turn(Index.feed, draft):
                pass
            await self.on(None, draft.words.commit)
            unused = await self.change(Index.adopt, draft)
        self.vectors_wanted.set()
        if unused:
            await self.on(None, unused.destroy)

"""The life of the index: opening it, following the log, and the work that is done in the background."""

import asyncio
import shutil
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import structlog

from sembus_core.errors import Unavailable
from sembus_core.log import Entry, LogReader, Published
from sembus_core.nats import Connection
from sembus_retrieval.indexing.embedding_jobs import EmbeddingJobs
from sembus_retrieval.indexing.worker import SHORT_TURN, IndexWorker
from sembus_retrieval.storage.artifacts import IndexedArtifact
from sembus_retrieval.storage.index import TURN_ARTIFACTS, TURN_CHARACTERS, Index, IndexChange, change_of
from sembus_retrieval.storage.vectors.ann import Compressed
from sembus_retrieval.storage.vectors.index import VectorIndex

_COMMIT_EVERY = 1.0
# A trickle of artifacts is gathered for this long, unless somebody waits for it.
_GATHER = 0.05
# Forgetting comes in bursts, and one erasure serves a whole burst.
_ERASE_AFTER = 2.0

logger = structlog.get_logger()


class _Reopen(Exception):
    """Ends the work on the open index."""


class Indexer:
    def __init__(
        self, connection: Connection, log: LogReader, worker: IndexWorker, folder: Path, embeds: bool
    ) -> None:
        self._log = log
        self._worker = worker
        self._folder = folder
        self._embedding_jobs = EmbeddingJobs(connection, worker) if embeds else None

    async def run(self) -> None:
        worker = self._worker
        while True:
            try:
                await self._open()
                await self._work()
            except _Reopen:
                continue
            except Unavailable:
                if not worker.damage:
                    raise
            finally:
                worker.unready = "opening the index"
                async with worker.drafting, worker.writing:
                    await worker.on(worker.thread, self._close)

    async def _open(self) -> None:
        worker, end = self._worker, await self._log.end()
        if worker.damage:
            logger.warning("index_discarded", reason=worker.damage)
            await worker.on(None, partial(_remove, self._folder))
            worker.damage = None

        def load() -> None:
            worker.index = Index(self._folder, self._log.epoch, end)

        await worker.on(worker.thread, load)
        await worker.change(lambda _: None)
        worker.vectors_wanted.set()

    def _close(self) -> None:
        index, self._worker.index = self._worker.index, None
        if index:
            index.close()

    async def _work(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                loops = [self._follow, self._catch_up, self._commit, self._watch, self._erase, self._compress]
                if embedding_jobs := self._embedding_jobs:
                    loops += [embedding_jobs.run, embedding_jobs.run, embedding_jobs.retry]
                for loop in loops:
                    group.create_task(loop())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _catch_up(self) -> None:
        """No search is answered from a part of the log, which could show what was forgotten since."""
        worker, end = self._worker, self._log.progress.end
        rebuilding = worker.position == 0 and end > 0
        while worker.position < end:
            worker.unready = f"indexing the log: {worker.position} of {end}"
            await worker.reach(end, 0.1)
        if rebuilding:
            await worker.turn(Index.note_backlog)
        await worker.commit(end)
        worker.unready = None
        worker.notify()
        logger.info("index_ready", position=worker.position)

    async def _follow(self) -> None:
        worker = self._worker
        async for page in self._log.pages(worker.position):
            async with worker.writing:
                if any(isinstance(e, Published) and e.sequence != e.artifact.revision for e in page.entries):
                    await self._apply_whole(page.entries, page.position)
                else:
                    await self._apply(page.entries, page.position)
            worker.vectors_wanted.set()
            if len(page.entries) < TURN_ARTIFACTS and worker.unready is None:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_GATHER):
                        await worker.hurry.wait()
            worker.hurry.clear()

    async def _apply(self, entries: Sequence[Entry], position: int) -> None:
        def apply_some(index: Index, count: int) -> bool:
            changes, more = _some_changes(rest, count)
            index.apply(changes, None if more else position)
            return more

        worker, rest, more = self._worker, iter(entries), True
        while more:
            short = len(entries) > SHORT_TURN and await worker.give_way()
            more = await worker.change(apply_some, SHORT_TURN if short else TURN_ARTIFACTS)

    async def _apply_whole(self, entries: Sequence[Entry], position: int) -> None:
        """A batch goes in within one turn and one commit, so that no search sees a part of it."""
        rest, changes, more = iter(entries), list[IndexChange](), True
        while more:
            some, more = await self._worker.turn(lambda _: _some_changes(rest, TURN_ARTIFACTS))
            changes += some
        await self._worker.change(Index.apply, changes, position)
        if self._worker.unready is None:
            await self._worker.commit_locked()

    async def _commit(self) -> None:
        worker = self._worker
        while True:
            await worker.until(lambda: worker.committed < worker.position, None)
            await asyncio.sleep(_COMMIT_EVERY * (1 if worker.unready is None else 10))
            await worker.commit(worker.position)

    async def _watch(self) -> None:
        worker = self._worker
        while not await worker.until(lambda: worker.damage, 1):
            if await worker.turn(Index.needs_reopening):
                break
        raise _Reopen

    async def _erase(self) -> None:
        worker = self._worker
        while True:
            await worker.until(lambda: worker.index and worker.index.forgets > worker.index.erased, None)
            await asyncio.sleep(_ERASE_AFTER)
            async with worker.drafting:
                started = time.monotonic()
                async with worker.writing:
                    forgets, fields = await worker.turn(Index.scrub)
                for field in fields:
                    await worker.build_words(field)
                await worker.turn(Index.note_erased, forgets)
            logger.info("erased", seconds=round(time.monotonic() - started, 1))

    async def _compress(self) -> None:
        worker = self._worker
        while True:
            await asyncio.sleep(1)
            for space in await worker.turn(lambda index: [v.space for v in index.views.values() if v.space]):
                if space.needs_codes and not worker.drafting.locked():
                    await self._build_codes(space)
                if space.needs_saving:
                    await worker.on(worker.thread, space.save_codes)

    async def _build_codes(self, space: VectorIndex) -> None:
        """Searches use the old index until the new one is whole."""
        worker, stop = self._worker, threading.Event()
        if not (sample := await worker.on(worker.thread, space.snapshot)):
            return
        vectors, alive, discards = sample
        try:
            codes = await asyncio.to_thread(Compressed.build, vectors, alive, stop.is_set)
        finally:
            stop.set()
        if codes:
            await worker.on(worker.thread, partial(space.use_codes, codes, discards))
            logger.info("vectors_compressed", vectors=codes.trained_at)


def _some_changes(entries: Iterator[Entry], count: int) -> tuple[list[IndexChange], bool]:
    """A turn's worth, and whether there may be more."""
    changes: list[IndexChange] = []
    size = 0
    for change in filter(None, map(change_of, entries)):
        changes.append(change)
        size += len(change.body) if isinstance(change, IndexedArtifact) else 0
        if len(changes) >= count or size >= TURN_CHARACTERS:
            return changes, True
    return changes, False


def _remove(folder: Path) -> None:
    if folder.is_dir():
        shutil.rmtree(folder)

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
from sembus_core.log import Entry, Journal, Published
from sembus_core.nats import Link
from sembus_retrieval.indexing.embedding_jobs import Vectoriser
from sembus_retrieval.indexing.worker import SHORT_TURN, Custody
from sembus_retrieval.storage.artifacts import Record
from sembus_retrieval.storage.index import TURN_ARTIFACTS, TURN_CHARACTERS, Change, Corpus, change_of
from sembus_retrieval.storage.vectors.ann import Compressed
from sembus_retrieval.storage.vectors.index import Space

_COMMIT_EVERY = 1.0
# A trickle of artifacts is gathered for this long, unless somebody waits for it.
_GATHER = 0.05
# Forgetting comes in bursts, and one erasure serves a whole burst.
_ERASE_AFTER = 2.0

log = structlog.get_logger()


class _Reopen(Exception):
    """Ends the work on the open corpus."""


class Upkeep:
    def __init__(self, link: Link, journal: Journal, custody: Custody, folder: Path, embeds: bool) -> None:
        self._journal = journal
        self._custody = custody
        self._folder = folder
        self._vectoriser = Vectoriser(link, custody) if embeds else None

    async def run(self) -> None:
        custody = self._custody
        while True:
            try:
                await self._open()
                await self._work()
            except _Reopen:
                continue
            except Unavailable:
                if not custody.damage:
                    raise
            finally:
                custody.unready = "opening the index"
                async with custody.drafting, custody.writing:
                    await custody.on(custody.thread, self._close)

    async def _open(self) -> None:
        custody, end = self._custody, await self._journal.end()
        if custody.damage:
            log.warning("index_discarded", reason=custody.damage)
            await custody.on(None, partial(_remove, self._folder))
            custody.damage = None

        def load() -> None:
            custody.corpus = Corpus(self._folder, self._journal.epoch, end)

        await custody.on(custody.thread, load)
        await custody.change(lambda _: None)
        custody.vectors_wanted.set()

    def _close(self) -> None:
        corpus, self._custody.corpus = self._custody.corpus, None
        if corpus:
            corpus.close()

    async def _work(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                loops = [self._follow, self._catch_up, self._commit, self._watch, self._erase, self._compress]
                if vectoriser := self._vectoriser:
                    loops += [vectoriser.run, vectoriser.run, vectoriser.retry]
                for loop in loops:
                    group.create_task(loop())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _catch_up(self) -> None:
        """No search is answered from a part of the log, which could show what was forgotten since."""
        custody, end = self._custody, self._journal.known_end
        rebuilding = custody.position == 0 and end > 0
        while custody.position < end:
            custody.unready = f"indexing the log: {custody.position} of {end}"
            await custody.reach(end, 0.1)
        if rebuilding:
            await custody.turn(Corpus.note_backlog)
        await custody.commit(end)
        custody.unready = None
        custody.notify()
        log.info("index_ready", position=custody.position)

    async def _follow(self) -> None:
        custody = self._custody
        async for page in self._journal.pages(custody.position):
            async with custody.writing:
                if any(isinstance(e, Published) and e.sequence != e.artifact.revision for e in page.entries):
                    await self._apply_whole(page.entries, page.position)
                else:
                    await self._apply(page.entries, page.position)
            custody.vectors_wanted.set()
            if len(page.entries) < TURN_ARTIFACTS and custody.unready is None:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_GATHER):
                        await custody.hurry.wait()
            custody.hurry.clear()

    async def _apply(self, entries: Sequence[Entry], position: int) -> None:
        def apply_some(corpus: Corpus, count: int) -> bool:
            changes, more = _some_changes(rest, count)
            corpus.apply(changes, None if more else position)
            return more

        custody, rest, more = self._custody, iter(entries), True
        while more:
            short = len(entries) > SHORT_TURN and await custody.give_way()
            more = await custody.change(apply_some, SHORT_TURN if short else TURN_ARTIFACTS)

    async def _apply_whole(self, entries: Sequence[Entry], position: int) -> None:
        """A batch goes in within one turn and one commit, so that no search sees a part of it."""
        rest, changes, more = iter(entries), list[Change](), True
        while more:
            some, more = await self._custody.turn(lambda _: _some_changes(rest, TURN_ARTIFACTS))
            changes += some
        await self._custody.change(Corpus.apply, changes, position)
        if self._custody.unready is None:
            await self._custody.commit_locked()

    async def _commit(self) -> None:
        custody = self._custody
        while True:
            await custody.until(lambda: custody.committed < custody.position, None)
            await asyncio.sleep(_COMMIT_EVERY * (1 if custody.unready is None else 10))
            await custody.commit(custody.position)

    async def _watch(self) -> None:
        custody = self._custody
        while not await custody.until(lambda: custody.damage, 1):
            if await custody.turn(Corpus.needs_reopening):
                break
        raise _Reopen

    async def _erase(self) -> None:
        custody = self._custody
        while True:
            await custody.until(
                lambda: custody.corpus and custody.corpus.forgets > custody.corpus.erased, None
            )
            await asyncio.sleep(_ERASE_AFTER)
            async with custody.drafting:
                started = time.monotonic()
                async with custody.writing:
                    forgets, fields = await custody.turn(Corpus.scrub)
                for field in fields:
                    await custody.build_words(field)
                await custody.turn(Corpus.note_erased, forgets)
            log.info("erased", seconds=round(time.monotonic() - started, 1))

    async def _compress(self) -> None:
        custody = self._custody
        while True:
            await asyncio.sleep(1)
            for space in await custody.turn(
                lambda corpus: [v.space for v in corpus.views.values() if v.space]
            ):
                if space.needs_codes and not custody.drafting.locked():
                    await self._build_codes(space)
                if space.needs_saving:
                    await custody.on(custody.thread, space.save_codes)

    async def _build_codes(self, space: Space) -> None:
        """Searches use the old index until the new one is whole."""
        custody, stop = self._custody, threading.Event()
        if not (sample := await custody.on(custody.thread, space.snapshot)):
            return
        vectors, alive, discards = sample
        try:
            codes = await asyncio.to_thread(Compressed.build, vectors, alive, stop.is_set)
        finally:
            stop.set()
        if codes:
            await custody.on(custody.thread, partial(space.use_codes, codes, discards))
            log.info("vectors_compressed", vectors=codes.trained_at)


def _some_changes(entries: Iterator[Entry], count: int) -> tuple[list[Change], bool]:
    """A turn's worth, and whether there may be more."""
    changes: list[Change] = []
    size = 0
    for change in filter(None, map(change_of, entries)):
        changes.append(change)
        size += len(change.body) if isinstance(change, Record) else 0
        if len(changes) >= count or size >= TURN_CHARACTERS:
            return changes, True
    return changes, False


def _remove(folder: Path) -> None:
    if folder.is_dir():
        shutil.rmtree(folder)

"""The life of the index: opening it, following the log, and starting again when it is damaged."""

import asyncio
import shutil
from collections import Counter
from collections.abc import Callable, Container, Coroutine, Iterator, Sequence
from functools import partial
from pathlib import Path

import structlog

from sembus_core.errors import Unavailable
from sembus_core.log import Entry, Forgotten, LogReader, Published
from sembus_retrieval.indexing.progress import OPENING
from sembus_retrieval.indexing.searchable import unsearchable_types
from sembus_retrieval.indexing.words import WordWriter
from sembus_retrieval.indexing.worker import SHORT_TURN, IndexWorker
from sembus_retrieval.storage.artifacts import IndexedArtifact
from sembus_retrieval.storage.fields import TURN_ARTIFACTS, TURN_CHARACTERS
from sembus_retrieval.storage.index import Index, IndexChange, change_of

# A trickle of artifacts is gathered for this long, unless somebody waits for it.
_GATHER_SECONDS = 0.05
# An index that is this many records behind the log faces a burst.
_BURST_RECORDS = 256
# During a burst, a producer with at most this many artifacts in a page is indexed ahead of the others.
_FEW_ARTIFACTS = 4
# To find such producers, the start of a burst is read before it is indexed; as much as stays in memory.
_READ_FIRST_RECORDS = 10_000
_READ_FIRST_SECONDS = 0.25

Loop = Callable[[], Coroutine[None, None, None]]

logger = structlog.get_logger()


class _Reopen(Exception):
    """Ends the work on the open index."""


class Indexer:
    def __init__(
        self, log: LogReader, worker: IndexWorker, words: WordWriter, folder: Path, upkeep: Sequence[Loop]
    ) -> None:
        """The loops of `upkeep` run for as long as the index is open."""
        self._log = log
        self._worker = worker
        self._progress = worker.progress
        self._words = words
        self._folder = folder
        self._upkeep = upkeep

    async def run(self) -> None:
        worker = self._worker
        words = self._words
        while True:
            try:
                if worker.damage:
                    logger.warning("index_discarded", reason=worker.damage)
                    await worker.aside(partial(shutil.rmtree, self._folder, ignore_errors=True))
                await worker.open(partial(Index, self._folder, self._log.epoch, await self._log.end()))
                await self._drop_expired()
                await self._work()
            except _Reopen:
                continue
            except Unavailable:
                if not worker.damage:
                    raise
            finally:
                self._progress.note_unready(OPENING)
                async with words.building, words.writing:
                    await worker.close()

    async def _drop_expired(self) -> None:
        """The log does not tell for ever what has expired, so an index that was away has to ask."""
        log = self._log
        position = self._progress.value
        after = 0
        end = self._log.progress.end
        while position and not await log.progress.until(lambda: log.position >= end, 1):
            self._progress.note_unready(f"reading the log: {log.position} of {end}")
        while 0 < position < log.horizon:
            refs = await self._worker.turn(lambda index, key: index.store.refs_after(key), after)
            if not refs:
                return
            gone = [Forgotten(log.horizon, ref, expired=True) for _, ref in refs if log.current(ref) is None]
            await self._worker.change(Index.apply, gone, None)
            after = refs[-1][0]

    async def _work(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                for loop in (self._follow, self._read_ahead, self._catch_up, self._watch, *self._upkeep):
                    group.create_task(loop())
        except ExceptionGroup as failures:
            first: Exception = failures
            while isinstance(first, ExceptionGroup):
                first = first.exceptions[0]
            raise first from None

    async def _catch_up(self) -> None:
        """No search is answered from a part of the log, which could show what was forgotten since."""
        progress = self._progress
        end = self._log.progress.end
        rebuilding = progress.value == 0 and end > 0
        while progress.value < end:
            progress.note_unready(f"indexing the log: {progress.value} of {end}")
            await progress.until(lambda: progress.value >= end, 0.1)
        if rebuilding:
            await self._worker.change(lambda index: index.fields.note_backlog())
        await self._words.commit(end)
        progress.note_unready(None)
        logger.info("index_ready", position=progress.value)

    async def _follow(self) -> None:
        log = self._log
        progress = self._progress
        async for page in log.pages(progress.value):
            if progress.unready is None and log.progress.lag_of(progress.value) > _BURST_RECORDS:
                await log.progress.until(
                    lambda: (
                        log.position >= min(log.progress.likely_end, progress.value + _READ_FIRST_RECORDS)
                    ),
                    _READ_FIRST_SECONDS,
                )
            # While searches come a page takes long, and what is read ahead would wait for all of it.
            for part in page.parts(2 * SHORT_TURN) if self._worker.searched_lately() else [page]:
                async with self._words.writing:
                    await self._note_rules()
                    await self._apply(part.entries, part.position)
            if len(page.entries) < TURN_ARTIFACTS and progress.unready is None:
                await self._gather()

    async def _gather(self) -> None:
        """Counted from the next record, so that the router has the cores while it delivers that one."""
        log = self._log
        progress = self._progress
        await log.progress.until(lambda: log.position > progress.value, None)
        await progress.until(lambda: progress.end > progress.value, _GATHER_SECONDS)

    async def _read_ahead(self) -> None:
        """What is applied twice changes nothing, so these artifacts simply come again in their order."""
        progress = self._progress
        await progress.until(lambda: progress.unready is None, None)
        async for page in self._log.pages(progress.value):
            if page.position - progress.value <= _BURST_RECORDS:
                continue
            published = [entry for entry in page.entries if isinstance(entry, Published)]
            counts = Counter(entry.brief.producer for entry in published)
            few = [
                e
                for e in published
                if counts[e.brief.producer] <= _FEW_ARTIFACTS and e.sequence == e.brief.revision
            ]
            if 0 < len(few) <= SHORT_TURN:
                async with self._words.writing:
                    # The index may have passed one meanwhile, and its tombstone too.
                    ahead = (entry for entry in few if entry.sequence > progress.value)
                    prepare = partial(_some_changes, ahead, SHORT_TURN, progress.left_out)
                    changes, _ = await self._worker.aside(prepare)
                    await self._worker.change(Index.apply, changes, None)

    async def _note_rules(self) -> None:
        types = unsearchable_types(self._log)
        if types != self._progress.left_out:
            await self._worker.change(lambda index: index.searchable.leave_out(types, index.position))

    async def _apply(self, entries: Sequence[Entry], position: int) -> None:
        """A batch goes in within one turn and one commit, so that no search sees a part of it."""
        whole = any(isinstance(e, Published) and e.sequence != e.brief.revision for e in entries)
        worker = self._worker
        rest = iter(entries)
        changes = list[IndexChange]()
        more = True
        while more:
            short = len(entries) > SHORT_TURN and not whole and await worker.give_way()
            count = SHORT_TURN if short else TURN_ARTIFACTS
            some, more = await worker.aside(partial(_some_changes, rest, count, self._progress.left_out))
            changes += some
            if not (whole and more):
                await worker.change(Index.apply, changes, None if more else position)
                changes = []
        if whole and self._progress.unready is None:
            await self._words.commit_locked()

    async def _watch(self) -> None:
        worker = self._worker
        while not await self._progress.until(lambda: worker.damage, 1):
            if await worker.turn(Index.needs_reopening):
                break
        raise _Reopen


def _some_changes(
    entries: Iterator[Entry], count: int, left_out: Container[str]
) -> tuple[list[IndexChange], bool]:
    """A turn's worth, and whether there may be more."""
    changes: list[IndexChange] = []
    size = 0
    for entry in entries:
        change = change_of(entry, left_out)
        if change is None:
            continue
        changes.append(change)
        size += len(change.body) if isinstance(change, IndexedArtifact) else 0
        if len(changes) >= count or size >= TURN_CHARACTERS:
            return changes, True
    return changes, False

"""Brings the artifacts that are stored already into line when a type's `searchable` rule changes."""

from contextlib import aclosing
from functools import partial

from sembus_core.log import LogReader, Page, Published, expiry
from sembus_retrieval.indexing.words import WordWriter
from sembus_retrieval.indexing.worker import IndexWorker
from sembus_retrieval.storage.index import Index, IndexChange, indexed


def unsearchable_types(log: LogReader) -> frozenset[str]:
    """By the latest rules that were read, which may be ahead of the index."""
    return frozenset(rule.type for rule in expiry.rules(log.revisions) if not rule.searchable)


class RuleFollower:
    """Works in short turns, so that other types are indexed and searched meanwhile."""

    def __init__(self, log: LogReader, worker: IndexWorker, words: WordWriter) -> None:
        self._log = log
        self._worker = worker
        self._progress = worker.progress
        self._words = words

    async def run(self) -> None:
        progress = self._progress
        while await progress.until(lambda: progress.changing, None):
            type, position = next(iter(progress.changing.items()))
            if type in progress.left_out:
                await self._remove(type, position)
            else:
                await self._add(type, position)
            async with self._words.writing:
                if self._stands(type, position):
                    await self._words.commit_locked()
                    await self._worker.change(lambda index, done: index.searchable.note_changed(done), type)

    def _stands(self, type: str, position: int) -> bool:
        """Whether the rule has not changed again. It changes only while `writing` is held."""
        return self._progress.changing.get(type) == position

    async def _remove(self, type: str, position: int) -> None:
        more = True
        while more:
            async with self._words.writing:
                more = self._stands(type, position) and await self._worker.change(Index.remove_some, type)

    async def _add(self, type: str, position: int) -> None:
        async with aclosing(self._log.pages(0, position, [type])) as pages:
            async for page in pages:
                async with self._words.writing:
                    if not self._stands(type, position):
                        return
                    changes = await self._worker.aside(partial(_indexed, self._current(page)))
                    await self._worker.change(Index.apply, changes, None)
                await self._worker.give_way()

    def _current(self, page: Page) -> list[Published]:
        """The index has passed the successors and the tombstones of the others."""
        published = (entry for entry in page.entries if isinstance(entry, Published))
        return [entry for entry in published if self._log.current(entry.ref) == entry.brief.revision]


def _indexed(entries: list[Published]) -> list[IndexChange]:
    return [indexed(entry.read_once(), entry.ref, entry.sequence) for entry in entries]

"""Commits the word indexes, and builds new ones beside them."""

import asyncio

from sembus_retrieval.indexing.worker import IndexWorker
from sembus_retrieval.storage.field_index import may_have
from sembus_retrieval.storage.index import Index

_COMMIT_EVERY_SECONDS = 1.0
_TIDY_EVERY_SECONDS = 2.0


class WordWriter:
    def __init__(self, worker: IndexWorker) -> None:
        self.writing = asyncio.Lock()  # held over a page of the log, and over a commit
        self.building = asyncio.Lock()
        self._worker = worker
        self._progress = worker.progress

    async def run(self) -> None:
        progress = self._progress
        while True:
            await progress.until(lambda: progress.committed < progress.value, None)
            await asyncio.sleep(_COMMIT_EVERY_SECONDS * (1 if progress.unready is None else 10))
            await self.commit(progress.value)

    async def keep_tidy(self) -> None:
        """A part that grew by many small commits is searched a third faster once it is built in one go."""
        worker = self._worker
        while True:
            await asyncio.sleep(_TIDY_EVERY_SECONDS)
            if not self._progress.far_behind:
                async with self.building:
                    untidy = await worker.turn(_untidy)
                    if untidy:
                        await self.build(*untidy)

    async def commit(self, position: int) -> None:
        """Make what was read up to there searchable by word."""
        if self._progress.committed < position:
            async with self.writing:
                if self._progress.committed < position:
                    await self.commit_locked()

    async def commit_locked(self) -> None:
        await self._worker.aside(await self._worker.turn(lambda index: index.fields.commit_words))
        await self._worker.change(lambda index: index.fields.note_committed())

    async def ensure(self, path: str) -> None:
        """Give a field an index, if any artifact may have text there."""

        def lacking(index: Index) -> bool:
            return path not in index.fields.by_path and bool(may_have(path, index.columns).any())

        if await self._worker.turn(lacking):
            async with self.building:
                if await self._worker.turn(lacking):
                    await self.build(path)

    async def build(self, path: str | None, first: int = 0, end: int | None = None) -> None:
        """Build a field's words for a range of keys, and put them to use. The caller holds `building`."""
        worker = self._worker
        words = await worker.turn(lambda index: index.fields.begin_words(first))

        async def feed() -> None:
            while await worker.turn(lambda index: index.fields.feed(path, words, end)):
                pass

        await feed()
        async with self.writing:
            await feed()
            await worker.aside(words.commit)
            await self.commit_locked()
            unused = await worker.change(lambda index: index.fields.adopt(path, words, first, end))
        for part in unused:
            await worker.aside(part.destroy)


def _untidy(index: Index) -> tuple[str | None, int, int | None] | None:
    for field in index.fields:
        keys = field.words.untidy_range()
        if keys:
            return field.path, *keys
    return None

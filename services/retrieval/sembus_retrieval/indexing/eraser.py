"""Takes what is left of forgotten artifacts off the disk."""

import asyncio
import time

import structlog

from sembus_retrieval.indexing.words import WordWriter
from sembus_retrieval.indexing.worker import IndexWorker
from sembus_retrieval.storage.index import Index

# Forgetting comes in bursts, and one erasure serves a whole burst.
_ERASE_AFTER = 2.0

logger = structlog.get_logger()


async def erase(worker: IndexWorker, words: WordWriter) -> None:
    progress = worker.progress
    erased = await worker.turn(lambda index: index.store.get("erased", 0))
    while await progress.until(lambda: progress.forgets > erased, None):  # noqa: B023 - used at once
        await asyncio.sleep(_ERASE_AFTER)
        async with words.building:
            started = time.monotonic()
            async with words.writing:
                erased, paths = await worker.turn(_scrub)
            # tantivy keeps the words of a deleted document until it happens to merge.
            for path in paths:
                await words.build(path)
            await worker.turn(_note_erased, erased)
        logger.info("erased", seconds=round(time.monotonic() - started, 1))


def _scrub(index: Index) -> tuple[int, list[str | None]]:
    index.store.scrub()
    index.models.remove_unused(index.fields.by_path)
    for vectors in index.fields.vectors:
        vectors.discard_codes()
    return index.forgets, list(index.fields.by_path)


def _note_erased(index: Index, forgets: int) -> None:
    index.fields.remove_stray_words()
    index.store.set("erased", forgets)
    index.store.commit()

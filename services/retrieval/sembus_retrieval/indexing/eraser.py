"""Takes what is left of forgotten and expired artifacts off the disk."""

import asyncio
import time

import structlog

from sembus_retrieval.indexing.words import WordWriter
from sembus_retrieval.indexing.worker import IndexWorker
from sembus_retrieval.storage.index import Index

# Forgetting comes in bursts, and one erasure serves a whole burst. Expiry never ends, so the pause grows
# with the work.
_SHORTEST_PAUSE_SECONDS = 2.0
_LONGEST_PAUSE_SECONDS = 20.0
_PAUSE_PER_SECOND = 5

logger = structlog.get_logger()


async def erase(worker: IndexWorker, words: WordWriter) -> None:
    progress = worker.progress
    while await progress.until(lambda: progress.unerased, None):
        await asyncio.sleep(_SHORTEST_PAUSE_SECONDS)
        async with words.building:
            started = time.monotonic()
            async with words.writing:
                mark, ranges = await worker.turn(_scrub)
            for path, first, end in ranges:
                await words.build(path, first, end)
            await worker.change(lambda index, upto: index.store.note_erased(upto), mark)
        seconds = time.monotonic() - started
        logger.info("erased", seconds=round(seconds, 1), parts=len(ranges))
        await asyncio.sleep(min(_PAUSE_PER_SECOND * seconds, _LONGEST_PAUSE_SECONDS))


def _scrub(index: Index) -> tuple[int, list[tuple[str | None, int, int | None]]]:
    """Erase all but the words, and say which ranges of keys hold those."""
    index.store.scrub()
    index.models.remove_unused(index.fields.by_path)
    index.fields.remove_stray_words()
    for vectors in index.fields.vectors:
        vectors.discard_codes()
    mark, blocks = index.store.blocks_to_erase()
    return mark, [
        (field.path, *keys) for field in index.fields for keys in field.words.ranges_holding(blocks)
    ]

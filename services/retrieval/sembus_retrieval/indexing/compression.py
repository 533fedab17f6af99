"""Keeps the compressed codes of large vector indexes up to date."""

import asyncio
import threading
import time

import structlog

from sembus_retrieval.indexing.words import WordWriter
from sembus_retrieval.indexing.worker import IndexWorker
from sembus_retrieval.storage.vectors.ann import Compressed
from sembus_retrieval.storage.vectors.index import VectorIndex

# Each erasure asks for new codes, and under a retention rule erasures never end.
_PAUSE_PER_SECOND = 4

logger = structlog.get_logger()


async def compress(worker: IndexWorker, words: WordWriter) -> None:
    pause = 1.0
    while True:
        await asyncio.sleep(pause)
        pause = 1.0
        for vectors in await worker.turn(lambda index: index.fields.vectors):
            if vectors.needs_codes and not words.building.locked():
                started = time.monotonic()
                await _build_codes(worker, vectors)
                pause += _PAUSE_PER_SECOND * (time.monotonic() - started)
            if vectors.needs_saving:
                await worker.turn(lambda _, each: each.save_codes(), vectors)


async def _build_codes(worker: IndexWorker, vectors: VectorIndex) -> None:
    """Searches use the old codes until the new ones are whole."""
    sample = await worker.turn(lambda _: vectors.snapshot())
    if not sample:
        return
    (halves, alive, discards), stop = sample, threading.Event()
    try:
        codes = await asyncio.to_thread(Compressed.build, halves, alive, stop.is_set)
    finally:
        stop.set()
    if codes:
        await worker.change(lambda _: vectors.use_codes(codes, discards))
        logger.info("vectors_compressed", vectors=codes.trained_at)

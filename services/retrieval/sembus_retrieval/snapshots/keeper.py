"""Takes a snapshot when the last one is old, and deletes those that hold what is forgotten."""

import asyncio
import shutil
import sqlite3
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import prometheus_client
import structlog
from pydantic import Field

from sembus_core.errors import SembusError
from sembus_core.log import LogReader
from sembus_core.settings import EnvSettings
from sembus_retrieval.indexing.words import WordWriter
from sembus_retrieval.indexing.worker import IndexWorker
from sembus_retrieval.snapshots.buckets import Buckets
from sembus_retrieval.snapshots.restore import INDEX, REVISIONS, TRANSIT
from sembus_retrieval.storage.index import Index

_LOOK_EVERY_SECONDS = 10.0  # at the buckets
_SHORTEST_PAUSE_SECONDS = 30.0  # between two snapshots
_PAUSE_AFTER_FAILURE_SECONDS = 3_600.0
# Snapshots take at most this share of the time, however often something is forgotten.
_SHARE_OF_TIME = 0.02
# Expiry never ends, so a snapshot may hold what has expired for this long.
EXPIRED_FOR_SECONDS = 300.0
_UNFINISHED_FOR_SECONDS = 900.0

_POSITION = prometheus_client.Gauge(
    "sembus_index_snapshot_position", "The log sequence of the newest snapshot"
)

logger = structlog.get_logger()


class SnapshotSettings(EnvSettings):
    snapshot_every: int = Field(default=10_000, ge=0)  # records of the log, at the least; 0 takes none


class SnapshotKeeper:
    """Every replica has one. They need not agree: at worst two take a snapshot at the same time."""

    def __init__(
        self, buckets: Buckets, log: LogReader, worker: IndexWorker, words: WordWriter, folder: Path
    ) -> None:
        self._log = log
        self._buckets = buckets
        self._worker = worker
        self._progress = worker.progress
        self._words = words
        self._folder = folder
        self._every = SnapshotSettings.load().snapshot_every
        self._not_before = 0.0
        self._whole = ""  # the last bucket that was seen to be
        self._doubted: dict[str, float] = {}  # since when a bucket has been outdated or unfinished

    async def run(self) -> None:
        progress = self._progress
        while True:
            await progress.until(lambda: progress.unready is None, None)
            forgotten_at = progress.forgotten_at
            try:
                if self._due(await self._prune()):
                    await self._take()
                    continue
            except SembusError as error:  # Search goes on without snapshots, and this is tried again.
                logger.warning("snapshots_unavailable", error=str(error))
            if await progress.until(lambda: progress.forgotten_at != forgotten_at, _LOOK_EVERY_SECONDS):  # noqa: B023
                await asyncio.sleep(_LOOK_EVERY_SECONDS / 10)  # Forgetting comes in bursts.

    async def _prune(self) -> int:
        """Return the position of the newest snapshot that stays, whole or not."""
        progress = self._progress
        now = time.monotonic()
        newest = 0
        whole = 0
        doubted = self._doubted
        self._doubted = {}
        for bucket, position in sorted((await self._buckets.all()).items(), key=lambda each: -(each[1] or 0)):
            if whole or not position or position < progress.forgotten_at:
                await self._buckets.delete(bucket)
                continue
            finished = bucket == self._whole or await self._buckets.contents(bucket) is not None
            self._whole = bucket if finished else self._whole
            expired = position < progress.expired_at
            if expired or not finished or position > progress.value:
                since = self._doubted[bucket] = doubted.get(bucket, now)
                if now - since >= (EXPIRED_FOR_SECONDS if expired else _UNFINISHED_FOR_SECONDS):
                    await self._buckets.delete(bucket)
                    continue
            newest = max(newest, position)
            whole = position if finished else 0
        _POSITION.set(whole)
        return newest

    def _due(self, newest: int) -> bool:
        progress = self._progress
        if (
            not self._every
            or not progress.model
            or progress.far_behind
            or progress.rebuilding
            or time.monotonic() < self._not_before
        ):
            return False
        # The step grows with the index, so that all snapshots together cost a few times the last one.
        return progress.artifacts >= self._every and progress.value - newest >= max(
            self._every, progress.artifacts // 20
        )

    async def _take(self) -> None:
        await self._progress.await_vectors(self._progress.value)
        started = time.monotonic()
        transit = self._folder / TRANSIT
        self._not_before = started + _PAUSE_AFTER_FAILURE_SECONDS
        try:
            position, files = await self._copy(transit)
            await self._buckets.upload(position, self._log.progress.mark, transit, files)
        except (OSError, sqlite3.OperationalError) as error:
            logger.warning("snapshot_failed", error=str(error))
            return
        finally:
            await self._worker.aside(partial(shutil.rmtree, transit, ignore_errors=True))
        seconds = time.monotonic() - started
        self._not_before = started + max(_SHORTEST_PAUSE_SECONDS, seconds / _SHARE_OF_TIME)
        logger.info("snapshot_taken", position=position, seconds=round(seconds, 1))

    async def _copy(self, transit: Path) -> tuple[int, list[Path]]:
        """Indexing and searches go on meanwhile. Erasure waits, as it would write to the database's file."""
        worker = self._worker
        async with self._words.building:
            async with self._words.writing:
                position, files = await worker.turn(_freeze)
            try:
                return position, await worker.aside(partial(_copy_files, self._folder, files, transit))
            finally:
                await worker.turn(lambda index: index.store.freeze(False))


def _freeze(index: Index) -> tuple[int, list[Path]]:
    """Words and codes are left out: they are quickly made, and may hold what was forgotten."""
    index.store.freeze(True)
    vectors = index.fields.main.vectors
    return index.position, [index.store.path, *([vectors.file.path] if vectors else [])]


def _copy_files(folder: Path, files: list[Path], transit: Path) -> list[Path]:
    if shutil.disk_usage(folder).free < 4 * sum(file.stat().st_size for file in files):
        raise OSError("the disk has too little room to spare")
    (transit / INDEX / "vectors").mkdir(parents=True, exist_ok=True)
    copies = [Path(shutil.copyfile(file, transit / file.relative_to(folder))) for file in files]
    with closing(sqlite3.connect(copies[0])) as copy, copy:
        copy.execute("DELETE FROM state WHERE name = 'fields'")
        copy.execute("DELETE FROM unerased")
    with (
        closing(sqlite3.connect(folder / REVISIONS)) as source,
        closing(sqlite3.connect(transit / REVISIONS)) as copy,
    ):
        source.backup(copy)
    return [*copies, transit / REVISIONS]

"""Fills an empty folder from the newest snapshot."""

import asyncio
import shutil
from pathlib import Path

import structlog

from sembus_core.errors import Unavailable
from sembus_core.nats import Connection
from sembus_retrieval.snapshots.buckets import Buckets

# Names in a replica's folder.
INDEX = "index"
REVISIONS = "ledger.sqlite"  # the log reader's file
TRANSIT = "snapshot"  # where a snapshot passes through

logger = structlog.get_logger()


async def restore(connection: Connection, folder: Path) -> None:
    """Before the log is opened. Without a snapshot that can be read, all is built from the log."""
    transit = folder / TRANSIT
    await asyncio.to_thread(shutil.rmtree, transit, ignore_errors=True)
    if (folder / INDEX).exists():
        return
    log = await connection.ensure_stream(connection.streams.log)
    buckets = Buckets(connection, log.epoch)
    usable = [(at, bucket) for bucket, at in (await buckets.all()).items() if at and at <= log.end]
    for position, bucket in sorted(usable, reverse=True):
        try:
            sizes = await buckets.contents(bucket)
            if sizes:
                await buckets.download(bucket, sizes, transit)
                if not (folder / REVISIONS).exists():
                    (transit / REVISIONS).replace(folder / REVISIONS)
                (transit / INDEX).replace(folder / INDEX)
                logger.info("snapshot_restored", position=position)
                return
        except (Unavailable, OSError) as error:
            logger.warning("snapshot_unreadable", position=position, error=str(error))
        finally:
            await asyncio.to_thread(shutil.rmtree, transit, ignore_errors=True)

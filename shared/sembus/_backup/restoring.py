"""Filling an empty bus from a backup."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from sembus._backup.folder import Config, Consumers, Manifest, Snapshot, read_manifest
from sembus._backup.taking import bus_streams
from sembus_core.errors import InvalidInput, NotFound, SembusError
from sembus_core.nats import Connection, Stream
from sembus_core.nats.connect import server_version
from sembus_core.nats.snapshots import CHUNK_BYTES, RestoreLock, restore
from sembus_core.nats.versions import is_at_least
from sembus_core.status_client import statuses

_RESTART_SECONDS = 60.0
_POLL_SECONDS = 0.2
_NEW_SNAPSHOTS_SINCE = "2.15"


async def restore_bus(
    connection: Connection, folder: Path, advance: Callable[[int], None]
) -> tuple[Manifest, set[str]]:
    """Also returns the services that stood aside. The log comes last, so a bus that has it is whole."""
    manifest = read_manifest(folder)
    if manifest.namespace != connection.subjects.namespace:
        raise InvalidInput(
            f"this is a backup of the namespace {manifest.namespace!r}; restore it there, with --namespace. "
            "To move to another, use `sembus export`"
        )
    _require_readable(manifest, server_version(connection.nc))
    lock = RestoreLock(connection)
    log = connection.streams.log
    *others, log_snapshot = manifest.snapshots
    restored_epoch = log_snapshot.config["description"]
    if not await lock.is_held():
        await _require_empty(connection, log, connection.streams.consensus)
    elif await connection.jetstream.epoch(log) == restored_epoch:
        await lock.release()  # an earlier run was cut short at its very end
        return manifest, set()
    try:
        stopped = await lock.acquire()
        await _require_empty(connection, log)
    except SembusError:
        await lock.release()
        raise
    try:
        await _delete_all_but_log(connection)
        for snapshot in others:
            await _restore(connection, folder, snapshot, advance)
        for deliveries in manifest.deliveries:
            await _mend_consumers(connection, deliveries)
        await _require_empty(connection, log)
        await connection.jetstream.delete(log.name)
        await _restore(connection, folder, log_snapshot, advance)
    except SembusError as error:
        with suppress(SembusError):  # else the lock stays, and the next run clears up
            if await connection.jetstream.epoch(log) != restored_epoch:
                await _delete_all_but_log(connection)
            await lock.release()
        raise type(error)(f"the restore failed, and can be run again: {error}") from None
    await lock.release()
    return manifest, stopped


async def services_back(connection: Connection, services: set[str]) -> list[str]:
    """Wait a while for them to be ready again, and return those that are not."""
    deadline = time.monotonic() + _RESTART_SECONDS
    while True:
        found = await statuses(connection) if services else []
        late = [status.service for status in found if status.service in services and not status.ready]
        if not late or time.monotonic() > deadline:
            return late
        await asyncio.sleep(_POLL_SECONDS)


def _require_readable(manifest: Manifest, server: str) -> None:
    # Where a backup does not name its server, a stream of deliveries does.
    stamps = (each.stream.get("metadata", {}).get("_nats.ver", "") for each in manifest.deliveries)
    source = manifest.server_version or next(stamps, "")
    if is_at_least(source, _NEW_SNAPSHOTS_SINCE) and not is_at_least(server, _NEW_SNAPSHOTS_SINCE):
        raise InvalidInput(
            f"the backup is from NATS {source}, whose snapshots this server ({server}) cannot read; "
            f"upgrade it to {_NEW_SNAPSHOTS_SINCE} or newer"
        )


async def _require_empty(connection: Connection, *streams: Stream) -> None:
    for stream in streams:
        with suppress(NotFound):
            if (await connection.jetstream.state(stream)).end:
                raise InvalidInput("this bus is not empty; restore into a new data folder, or a new server")


async def _delete_all_but_log(connection: Connection) -> None:
    for name in await bus_streams(connection):
        if name != connection.streams.log.name:
            await connection.jetstream.delete(name)


def _for_this_server(connection: Connection, config: Config) -> Config:
    return config | {"num_replicas": connection.settings.replicas, "max_msg_size": -1}


async def _restore(
    connection: Connection, folder: Path, snapshot: Snapshot, advance: Callable[[int], None]
) -> None:
    def chunks() -> Iterator[bytes]:
        with (folder / snapshot.file).open("rb") as file:
            while True:
                chunk = file.read(CHUNK_BYTES)
                if not chunk:
                    return
                yield chunk
                advance(len(chunk))

    config = _for_this_server(connection, snapshot.config)
    await restore(connection, {"config": config, "state": snapshot.state}, chunks())


async def _mend_consumers(connection: Connection, deliveries: Consumers) -> None:
    """A snapshot takes a stream's consumers after its messages, and the log's comes later still.

    So a consumer may be past its stream's end, where it would skip what is routed again, or be missing.
    """
    jetstream = connection.jetstream
    name = deliveries.stream["name"]
    try:
        info = await jetstream.request(f"STREAM.INFO.{name}")
    except NotFound:
        info = await jetstream.request(
            f"STREAM.CREATE.{name}", _for_this_server(connection, deliveries.stream)
        )
    end = info["state"]["last_seq"]
    restored = {each["name"]: each for each in await jetstream.consumers(name)}
    for config in deliveries.consumers:
        consumer = config["durable_name"]
        done = end
        found = restored.get(consumer)
        if found:
            if found["delivered"]["stream_seq"] <= end:
                continue
            start = found["config"].get("opt_start_seq", 1) - 1
            done = min(end, max(start, found["ack_floor"]["stream_seq"]))
            await jetstream.request(f"CONSUMER.DELETE.{name}.{consumer}")
        anew = config | {"deliver_policy": "by_start_sequence", "opt_start_seq": done + 1}
        await jetstream.request(
            f"CONSUMER.DURABLE.CREATE.{name}.{consumer}", {"stream_name": name, "config": anew}
        )

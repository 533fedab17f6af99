"""Copying a running bus.

Streams are copied one after another while work goes on, so each is copied before those that it speaks of:
checkpoints first, and the log last. Whatever happens in between is then done again after a restore, and
every delivery's artifact is in the log.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import IO

from sembus._backup.folder import Consumers, Draft, Manifest, Snapshot, writing
from sembus_core.errors import NotFound, Unavailable
from sembus_core.nats import Connection
from sembus_core.nats.connect import server_version
from sembus_core.nats.snapshots import RestoreLock, snapshot

_ANY_OTHER = ""
_ORDER = ("checkpoints", "coordination", "history", _ANY_OTHER, "deliveries", "queues", "log")
_LEFT_OUT = ("probe", "reserve", "restoring")
_ROUNDS = 5


def kind_of(stream: str) -> str:
    return stream.split("~")[1]


async def bus_streams(connection: Connection) -> list[str]:
    """The names of those that a backup holds, in the order of copying."""
    subjects = connection.subjects
    names = await connection.jetstream.stream_names(f"{subjects.namespace}.>")
    own = (name for name in names if name.startswith(subjects.stream("")) and kind_of(name) not in _LEFT_OUT)
    return sorted(own, key=_place_in_order)


def _place_in_order(stream: str) -> int:
    kind = kind_of(stream)
    return _ORDER.index(kind if kind in _ORDER else _ANY_OTHER)


async def back_up(connection: Connection, folder: Path, advance: Callable[[int], None]) -> Manifest:
    if await RestoreLock(connection).is_held():
        raise Unavailable("a restore is under way; take the backup when it has ended")
    if connection.streams.log.name not in await bus_streams(connection):
        raise NotFound(f"there is no bus {connection.subjects.namespace!r} here; check --namespace and --url")
    taken_at = datetime.now(UTC)
    with writing(folder) as draft:
        copier = _Copier(connection, draft, advance)
        await copier.copy(lambda kind: kind not in ("deliveries", "queues", "log"))
        # A retry moves an entry from the queues to the deliveries, and might slip between their copies.
        for _ in range(_ROUNDS):
            removed = await _removed_from_queues(connection)
            await copier.copy(lambda kind: kind in ("deliveries", "queues"))
            if removed == await _removed_from_queues(connection):
                break
        await copier.copy(lambda kind: kind == "log")
        manifest = Manifest(
            namespace=connection.subjects.namespace,
            taken_at=taken_at,
            server_version=server_version(connection.nc),
            snapshots=list(copier.snapshots.values()),
            deliveries=await _consumers(connection),
        )
        draft.finish(manifest)
    return manifest


class _Copier:
    def __init__(self, connection: Connection, draft: Draft, advance: Callable[[int], None]) -> None:
        self.snapshots: dict[str, Snapshot] = {}
        self._connection = connection
        self._draft = draft
        self._advance = advance
        self._files: dict[str, str] = {}

    async def copy(self, wanted: Callable[[str], bool]) -> None:
        for name in await bus_streams(self._connection):
            if not wanted(kind_of(name)):
                continue
            # Numbered, since two agents' names may differ only in case.
            file = self._files.setdefault(name, f"{len(self._files) + 1:04}-{kind_of(name)}.tar.s2")
            self.snapshots.pop(name, None)
            with self._draft.open(file) as out:
                try:
                    info = await snapshot(self._connection, name, partial(self._write, out))
                except NotFound:
                    if kind_of(name) != "deliveries":  # those go with their last subscription
                        raise
                else:
                    self.snapshots[name] = Snapshot(file=file, **info)

    def _write(self, out: IO[bytes], chunk: bytes) -> None:
        self._advance(out.write(chunk))


async def _removed_from_queues(connection: Connection) -> int:
    try:
        state = (await connection.jetstream.info(connection.streams.queues))["state"]
    except NotFound:
        return 0
    return int(state["last_seq"] - state["messages"])


async def _consumers(connection: Connection) -> list[Consumers]:
    found = []
    for name in await bus_streams(connection):
        if kind_of(name) == "deliveries":
            try:
                stream = (await connection.jetstream.request(f"STREAM.INFO.{name}"))["config"]
                consumers = await connection.jetstream.consumers(name)
            except NotFound:
                continue
            durable = [each["config"] for each in consumers if each["config"].get("durable_name")]
            found.append(Consumers(stream=stream, consumers=durable))
    return found

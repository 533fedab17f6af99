"""Snapshots in the object store. Each has its own bucket, since only deleting that removes its files."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import nats.errors
from nats.js.api import ObjectMeta, ObjectMetaOptions

from sembus_core.errors import NotFound, Unavailable
from sembus_core.nats import Connection, StreamReplaced
from sembus_core.position import Mark
from sembus_core.protocol.base import Message
from sembus_retrieval.storage.index import FORMAT

_CONTENTS = "contents"  # the object that is written last, and names the others
_FILE = re.compile(r"[\w-]+(?:/[\w-]+)*\.\w+", re.ASCII)
_CHUNK = 512 * 1024
# A transfer that is slower than this is taken to be stuck.
_SLOWEST_BYTES_PER_SECOND = 1_000_000
_GRACE_SECONDS = 20


class _Contents(Message):
    sizes: dict[str, int]
    mark: Mark | None  # the last record of the log that had been read


class Buckets:
    """A snapshot is known by the log sequence that it reflects."""

    def __init__(self, connection: Connection, epoch: str) -> None:
        self._connection = connection
        self._js = connection.nc.jetstream()
        self._any = re.compile(rf"OBJ_({connection.settings.namespace}-index-v\d+-[0-9a-f]*-(\d+))")
        self._prefix = f"{connection.settings.namespace}-index-v{FORMAT}-{epoch}-"

    async def all(self) -> dict[str, int | None]:
        """The position of each bucket, which is None if it is of another log or another format."""
        found = map(self._any.fullmatch, await self._connection.jetstream.stream_names("$O.*.M.>"))
        return {each[1]: int(each[2]) if each[1].startswith(self._prefix) else None for each in found if each}

    async def delete(self, bucket: str) -> None:
        with suppress(NotFound):
            await self._connection.jetstream.request(f"STREAM.DELETE.OBJ_{bucket}")

    async def contents(self, bucket: str) -> dict[str, int] | None:
        """The size of each file, or None while the snapshot is not whole.

        One that holds records which the log has since lost, as after a power loss, is deleted.
        """
        try:
            with _failures():
                async with asyncio.timeout(_GRACE_SECONDS):
                    found = await (await self._js.object_store(bucket)).get(_CONTENTS)
                contents = _Contents.decode(found.data or b"")
            await self._connection.jetstream.require_mark(self._connection.streams.log, contents.mark)
        except StreamReplaced:
            await self.delete(bucket)
            return None
        except Unavailable:
            return None
        return contents.sizes if all(map(_FILE.fullmatch, contents.sizes)) else None

    async def upload(self, position: int, mark: Mark | None, folder: Path, files: Sequence[Path]) -> None:
        """Leaves nothing behind if it fails."""
        bucket = f"{self._prefix}{position}"
        sizes = {file.relative_to(folder).as_posix(): file.stat().st_size for file in files}
        options = ObjectMetaOptions(max_chunk_size=min(_CHUNK, self._connection.nc.max_payload // 2))
        try:
            with _failures():
                # One copy: it is a cache. The size lets a server refuse at once what it has no room for.
                store = await self._js.create_object_store(
                    bucket, max_bytes=sum(sizes.values()) * 21 // 20 + _CHUNK
                )
                for name in sizes:
                    with (folder / name).open("rb") as file:
                        await store.put(name, file, ObjectMeta(name=name, options=options))
                await store.put(_CONTENTS, _Contents(sizes=sizes, mark=mark).encode())
        except BaseException:
            with suppress(Unavailable):  # It is then deleted as one that never became whole.
                await self.delete(bucket)
            raise

    async def download(self, bucket: str, sizes: dict[str, int], folder: Path) -> None:
        with _failures():
            store = await self._js.object_store(bucket)
            for name, size in sizes.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with (folder / name).open("wb") as file:
                    async with asyncio.timeout(_GRACE_SECONDS + size / _SLOWEST_BYTES_PER_SECOND):
                        await store.get(name, file)


@contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except (nats.errors.Error, TimeoutError, ValueError) as error:
        raise Unavailable(f"the object store failed ({error!r}); see the NATS server's log") from error
    finally:
        task = asyncio.current_task()
        if task and task.cancelling():  # nats-py swallows a cancellation
            raise asyncio.CancelledError

"""JetStream's management API, as far as the bus uses it."""

import asyncio
import base64
import json
import logging
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

from sembus_core.errors import Conflict, InvalidInput, NotFound, SembusError, StoreFull, Unavailable
from sembus_core.nats.channel import Channel, status_of
from sembus_core.nats.refusals import error_from
from sembus_core.nats.streams import Stored, Stream, StreamState
from sembus_core.position import Mark

REQUEST_TIMEOUT_SECONDS = 5.0
_READ_OPERATIONS = ("STREAM.INFO", "STREAM.MSG.GET", "CONSUMER.INFO")
_CLUSTER_TRIES = 5
_LEADER_SILENCE_NS = 3 * 10**9  # the other servers wait 4 s before an election
_CATCH_UP_SECONDS = 10
# Where each stream must state its size, the log gets half of the account's storage, and others a small part.
_SMALL_STREAMS = 256
_ASSUMED_STORAGE_BYTES = 16 * 1024**3  # of an account that states no limit
_HEADER_LINE = re.compile(rb"\s*([!-9;-~]*)\s*:(.*)", re.DOTALL)

logger = logging.getLogger("sembus")


class StreamReplaced(SembusError):
    """The stream is not the one that was being read, so every position in it is void."""


def _is_from_a_leader(info: dict[str, Any]) -> bool:
    """A leader that has not heard from most servers lately may have been replaced, and not know it yet."""
    cluster = info.get("cluster")
    if not cluster:
        return True
    peers = cluster.get("replicas") or ()
    heard = sum(0 < peer.get("active", 0) < _LEADER_SILENCE_NS for peer in peers)
    servers = len(peers) + 1  # the leader counts too
    return bool(cluster.get("leader")) and heard + 1 > servers / 2


class JetStream:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.answering: dict[str, int] = {}  # streams that stored a write, and after how many reconnects
        self.guards: list[Callable[[], Awaitable[None]]] = []  # awaited before each write

    async def request(
        self, operation: str, body: dict[str, Any] | None = None, timeout: float = REQUEST_TIMEOUT_SECONDS
    ) -> dict[str, Any]:
        subject = f"$JS.API.{operation}"
        # During an election a cluster drops requests, and one that only reads can be asked again.
        tries = _CLUSTER_TRIES if operation.startswith(_READ_OPERATIONS) and self.channel.clustered else 1
        with self.channel.inbox(subject) as box:
            for _ in range(tries):
                await self.channel.send(subject, json.dumps(body).encode() if body else b"", box.address)
                for message in await box.take(timeout / tries):
                    if status_of(message):
                        raise Unavailable(
                            "the NATS server has no JetStream; start it with -js, or use `sembus up`"
                        )
                    reply: dict[str, Any] = json.loads(message.data)
                    if "error" in reply:
                        raise error_from(reply["error"])
                    if tries == 1 or _is_from_a_leader(reply):
                        return reply
                    await asyncio.sleep(timeout / tries)
        raise self.channel.lost()

    async def info(self, stream: Stream) -> dict[str, Any]:
        return await self.request(f"STREAM.INFO.{stream.name}")

    async def state(self, stream: Stream) -> StreamState:
        return _state(await self.info(stream))

    async def epoch(self, stream: Stream) -> str | None:
        """None if there is no such stream."""
        with suppress(NotFound):
            return (await self.state(stream)).epoch
        return None

    async def ensure_stream(self, stream: Stream, *, adjust: bool = True) -> StreamState:
        """Create the stream if it is missing. With `adjust`, also make it follow this process's settings."""
        try:
            info = await self.info(stream)
        except NotFound:
            try:
                info = await self.request(f"STREAM.CREATE.{stream.name}", await self.new_config(stream))
            except (Conflict, InvalidInput) as refusal:
                # Of two who create it at once, one can be told that its subjects overlap with its own.
                try:
                    info = await self.info(stream)
                except NotFound:
                    raise refusal from None
        # Copies are never reduced: one service started without the setting must not cost the others theirs.
        replicas = max(self.channel.settings.replicas, info["config"]["num_replicas"])
        wanted = stream.adjustable(replicas)
        if adjust and info["config"] | wanted != info["config"]:
            await self.update(stream, **wanted, duplicate_window=0)
        return _state(info)

    async def new_config(self, stream: Stream) -> dict[str, Any]:
        """The stream's configuration, within the limits of the account."""
        replicas = self.channel.settings.replicas
        config = stream.config(replicas)
        account = await self.request("INFO")
        limits = account.get("tiers", {}).get(f"R{replicas}", account)["limits"]
        if limits["max_consumers"] > 0:
            config["max_consumers"] = min(config["max_consumers"], limits["max_consumers"])
        if limits.get("max_bytes_required"):
            config["max_bytes"] = _share_of_storage(stream, limits, replicas)
        return config

    async def update(self, stream: Stream, **changes: object) -> None:
        config = (await self.info(stream))["config"]
        if config | changes != config:
            await self.request(f"STREAM.UPDATE.{stream.name}", config | changes)

    async def delete(self, name: str) -> None:
        with suppress(NotFound):
            await self.request(f"STREAM.DELETE.{name}")

    async def require_mark(self, stream: Stream, mark: Mark | None) -> None:
        """Raise StreamReplaced if the stream has lost a message that was read, as after a power loss."""
        if mark is None:
            return
        # A cluster's new leader may answer before it has caught up.
        looks = _CATCH_UP_SECONDS if self.channel.settings.replicas > 1 else 1
        for look in range(looks):
            if look > 0:
                await asyncio.sleep(1)
            if (await self.state(stream)).end >= mark.sequence:
                found = await self.get(stream, mark.sequence)
                if found is None or found.time_ns // 1000 == mark.time_ns // 1000:
                    return
                break
        raise StreamReplaced(f"the stream {stream.name} has lost its end, as after a power loss")

    async def stream_names(self, subject: str) -> list[str]:
        return await self._listed("STREAM.NAMES", "streams", subject=subject)

    async def streams(self, subject: str) -> list[dict[str, Any]]:
        return await self._listed("STREAM.LIST", "streams", subject=subject)

    async def consumers(self, stream: str) -> list[dict[str, Any]]:
        return await self._listed(f"CONSUMER.LIST.{stream}", "consumers")

    async def _listed(self, operation: str, key: str, **filters: str) -> list[Any]:
        """What the pages of a listing hold under `key`."""
        found: list[Any] = []
        while True:
            page = await self.request(operation, {**filters, "offset": len(found)})
            found += page[key] or []
            if not page[key] or len(found) >= page["total"]:
                return found

    async def get(self, stream: Stream, sequence: int) -> Stored | None:
        return await self._get(stream, {"seq": sequence})

    async def last(self, stream: Stream, subject: str) -> Stored | None:
        return await self._get(stream, {"last_by_subj": subject})

    async def next(self, stream: Stream, after: int, subject: str = ">") -> Stored | None:
        return await self._get(stream, {"seq": after + 1, "next_by_subj": subject})

    async def _get(self, stream: Stream, which: dict[str, Any]) -> Stored | None:
        try:
            found = (await self.request(f"STREAM.MSG.GET.{stream.name}", which))["message"]
        except NotFound:
            return None
        headers = _headers(base64.b64decode(found.get("hdrs", "")))
        time = datetime.fromisoformat(found["time"])
        time_ns = int(time.replace(microsecond=0).timestamp()) * 10**9 + time.microsecond * 1000
        body = base64.b64decode(found.get("data", ""))
        return Stored(found["seq"], time_ns, found["subject"], body, headers)

    async def erase(self, stream: Stream, sequence: int, *, overwrite: bool = True) -> None:
        """Overwrite a message on disk. Purging or expiry would leave its bytes there.

        The server rewrites a whole block of up to 8 MB for it. Nothing cheaper takes the bytes away.
        """
        try:
            with suppress(NotFound):
                await self.request(
                    f"STREAM.MSG.DELETE.{stream.name}", {"seq": sequence, "no_erase": not overwrite}
                )
        except (Unavailable, StoreFull):
            if overwrite:  # the server marks it as deleted first, so a second try finds nothing to erase
                logger.warning(
                    "erasing message %d of %s was interrupted, so its bytes may stay on the server's disk; "
                    "to be rid of them, export the bus and import it into a new one",
                    sequence,
                    stream.name,
                )
            raise


def _share_of_storage(stream: Stream, limits: dict[str, Any], replicas: int) -> int:
    storage = _ASSUMED_STORAGE_BYTES
    if limits["max_storage"] > 0:
        storage = limits["max_storage"] // replicas
    parts = 2 if stream.name.endswith("~log") else _SMALL_STREAMS
    share = storage // parts
    largest_stream = limits.get("storage_max_stream_bytes", 0)
    return min(share, largest_stream) if largest_stream > 0 else share


def _headers(block: bytes) -> dict[str, str]:
    """Parse headers as nats-py does for a pulled message. Its `get_msg` takes them for an e-mail's."""
    _version, *lines = block.split(b"\r\n")
    headers = {}
    for line in lines:
        found = _HEADER_LINE.fullmatch(line)
        if found:
            name, value = found.groups()
            headers[name.decode()] = value.strip().decode(errors="replace")
    return headers


def _state(info: dict[str, Any]) -> StreamState:
    return StreamState(
        epoch=info["config"].get("description", ""),
        end=info["state"]["last_seq"],
        first=info["state"]["first_seq"],
    )

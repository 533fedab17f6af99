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

from sembus_core.errors import Conflict, InvalidInput, NotFound, SembusError, StoreFull, TooLarge, Unavailable
from sembus_core.nats.channel import Channel, status_of
from sembus_core.nats.streams import Stored, Stream, StreamState
from sembus_core.position import Mark

__all__ = ["FULL", "Conflict", "JetStream", "StreamReplaced", "error_from"]

FULL = "the store is full"
_TIMEOUT = 5.0
_READS, _CLUSTER_TRIES = ("STREAM.INFO", "STREAM.MSG.GET", "CONSUMER.INFO"), 5
_LEADER_NS = 3 * 10**9  # the others wait 4 s before an election
_CATCH_UP_SECONDS = 10
# Where each stream must state its size, the log gets half of the account's storage, and others a small part.
_SMALL_STREAMS = 256
_UNSTATED_STORAGE = 16 * 1024**3
_CONFLICTS = {10058, 10071, 10164}  # a name in use; a lost compare-and-set, on one server and in a cluster
_HEADERS_TOO_LARGE = 10097
_LOG_CLOSED = 10054  # a message is larger than its stream takes, which is how the reserve closes the log
_NO_ROOM = {10002, 10023, 10028, 10047, _LOG_CLOSED}
STORE_FAILED = 10077
_NO_PEERS = 10005
_DELETE_FAILED = {10043, 10057}
_GONE = ("found", "EOF", "deleted message")

logger = logging.getLogger("sembus")


class StreamReplaced(SembusError):
    """The stream is not the one that was being read, so every position in it is void."""


def error_from(reported: dict[str, Any]) -> SembusError:
    code, description = reported.get("err_code"), reported.get("description", "")
    no_room = any(sign in description for sign in ("exceeded", "space", "insufficient"))
    if code in _NO_ROOM or (code in (STORE_FAILED, _NO_PEERS) and no_room):
        cause = "only its reserve is left" if code == _LOG_CLOSED else description
        return StoreFull(f"{FULL} ({cause}); give the NATS server more room, or forget artifacts")
    if code == _HEADERS_TOO_LARGE:
        return TooLarge(f"the server refused the message ({description}); send less")
    if code in _CONFLICTS:
        return Conflict(description)
    if code == _NO_PEERS:
        return Unavailable(f"the cluster cannot place a stream ({description}); start every server")
    already_deleted = code in _DELETE_FAILED and any(sign in description for sign in _GONE)
    if reported.get("code") == 404 or already_deleted:
        return NotFound(description)
    if reported.get("code") == 400:
        return InvalidInput(f"JetStream refused the request: {description}")
    return Unavailable(f"JetStream is unavailable ({description}); see the NATS server's log")


def is_from_a_leader(info: dict[str, Any]) -> bool:
    """One that has not heard from most servers lately may have been replaced, and not know it yet."""
    if not (cluster := info.get("cluster")):
        return True
    peers = cluster.get("replicas") or ()
    heard = sum(0 < peer.get("active", 0) < _LEADER_NS for peer in peers)
    return bool(cluster.get("leader")) and 2 * (1 + heard) > 1 + len(peers)


class JetStream:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.answering: dict[str, int] = {}  # streams that stored a write, and after how many reconnects
        self.guards: list[Callable[[], Awaitable[None]]] = []  # awaited before each write

    async def request(
        self, operation: str, body: dict[str, Any] | None = None, timeout: float = _TIMEOUT
    ) -> dict[str, Any]:
        subject = f"$JS.API.{operation}"
        # During an election a cluster drops requests, and one that only reads can be asked again.
        tries = _CLUSTER_TRIES if operation.startswith(_READS) and self.channel.clustered else 1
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
                    if tries == 1 or is_from_a_leader(reply):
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
        wanted = stream.adjustable(max(self.channel.settings.replicas, info["config"]["num_replicas"]))
        if adjust and info["config"] | wanted != info["config"]:
            await self.update(stream, **wanted, duplicate_window=0)
        return _state(info)

    async def new_config(self, stream: Stream) -> dict[str, Any]:
        """The stream's configuration, within the limits of the account."""
        replicas = self.channel.settings.replicas
        config, account = stream.config(replicas), await self.request("INFO")
        limits = account.get("tiers", {}).get(f"R{replicas}", account)["limits"]
        if limits["max_consumers"] > 0:
            config["max_consumers"] = min(config["max_consumers"], limits["max_consumers"])
        if limits.get("max_bytes_required"):
            storage = limits["max_storage"] // replicas if limits["max_storage"] > 0 else _UNSTATED_STORAGE
            share = storage // (2 if stream.name.endswith("~log") else _SMALL_STREAMS)
            most = limits.get("storage_max_stream_bytes", 0)
            config["max_bytes"] = min(share, most) if most > 0 else share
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
        for waited in range(_CATCH_UP_SECONDS if self.channel.settings.replicas > 1 else 1):
            await asyncio.sleep(min(waited, 1))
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

    async def _listed(self, operation: str, what: str, **which: str) -> list[Any]:
        found: list[Any] = []
        while True:
            page = await self.request(operation, {**which, "offset": len(found)})
            found += page[what] or []
            if not page[what] or len(found) >= page["total"]:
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


def _headers(block: bytes) -> dict[str, str]:
    """As nats-py reads a pulled message's. Its `get_msg` takes them for an e-mail's, and would disagree."""
    lines = (re.fullmatch(rb"\s*([!-9;-~]*)\s*:(.*)", line, re.DOTALL) for line in block.split(b"\r\n")[1:])
    return {line[1].decode(): line[2].strip().decode(errors="replace") for line in lines if line}


def _state(info: dict[str, Any]) -> StreamState:
    return StreamState(
        info["config"].get("description", ""), info["state"]["last_seq"], info["state"]["first_seq"]
    )

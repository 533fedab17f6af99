"""JetStream's management API, as far as the bus uses it."""

import base64
import json
import re
from contextlib import suppress
from datetime import datetime
from typing import Any

from sembus_core.errors import InvalidInput, NotFound, SembusError, StoreFull, TooLarge, Unavailable
from sembus_core.nats.channel import Channel, status_of
from sembus_core.nats.streams import Stored, Stream, StreamState

_TIMEOUT = 5.0
_NAME_IN_USE = 10058
_WRONG_SEQUENCE = 10071
_TOO_LARGE = {10054, 10097}
_NO_ROOM = {10002, 10023, 10028, 10047}
_STORE_FAILED = 10077
_DELETE_FAILED = {10043, 10057}
_GONE = ("found", "EOF", "deleted message")


class Conflict(SembusError):
    """Another writer came first."""


def error_from(reported: dict[str, Any]) -> SembusError:
    code, description = reported.get("err_code"), reported.get("description", "")
    if code in _NO_ROOM or (code == _STORE_FAILED and ("exceeded" in description or "space" in description)):
        return StoreFull(f"the store is full ({description}); give the NATS server more room")
    if code in _TOO_LARGE:
        return TooLarge(f"the server refused the message ({description}); send less")
    if code in (_NAME_IN_USE, _WRONG_SEQUENCE):
        return Conflict(description)
    already_deleted = code in _DELETE_FAILED and any(sign in description for sign in _GONE)
    if reported.get("code") == 404 or already_deleted:
        return NotFound(description)
    if reported.get("code") == 400:
        return InvalidInput(f"JetStream refused the request: {description}")
    return Unavailable(f"JetStream is unavailable ({description}); see the NATS server's log")


class JetStream:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel

    async def request(self, operation: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        subject = f"$JS.API.{operation}"
        with self.channel.inbox(subject) as box:
            await self.channel.send(subject, json.dumps(body).encode() if body else b"", box.address)
            replies = await box.take(_TIMEOUT)
        if not replies:
            raise self.channel.lost()
        if status_of(replies[0]):
            raise Unavailable("the NATS server has no JetStream; start it with -js, or use `sembus up`")
        reply: dict[str, Any] = json.loads(replies[0].data)
        if "error" in reply:
            raise error_from(reply["error"])
        return reply

    async def state(self, stream: Stream) -> StreamState:
        return _state(await self.request(f"STREAM.INFO.{stream.name}"))

    async def ensure_stream(self, stream: Stream, *, adjust: bool = True) -> StreamState:
        """Create the stream if it is missing. With `adjust`, also make it follow this process's settings."""
        replicas = self.channel.settings.replicas
        try:
            info = await self.request(f"STREAM.INFO.{stream.name}")
        except NotFound:
            try:
                info = await self.request(f"STREAM.CREATE.{stream.name}", stream.config(replicas))
            except Conflict:
                info = await self.request(f"STREAM.INFO.{stream.name}")
        # Copies are never reduced: one service started without the setting must not cost the others theirs.
        wanted = info["config"] | stream.adjustable(max(replicas, info["config"]["num_replicas"]))
        if adjust and wanted != info["config"]:
            info = await self.request(f"STREAM.UPDATE.{stream.name}", wanted)
        return _state(info)

    async def stream_names(self, subject: str) -> list[str]:
        names: list[str] = []
        while True:
            page = await self.request("STREAM.NAMES", {"subject": subject, "offset": len(names)})
            names += page["streams"] or []
            if not page["streams"] or len(names) >= page["total"]:
                return names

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

    async def erase(self, stream: Stream, sequence: int) -> None:
        """Overwrite a message on disk. Purging or expiry would leave its bytes there."""
        with suppress(NotFound):
            await self.request(f"STREAM.MSG.DELETE.{stream.name}", {"seq": sequence})


def _headers(block: bytes) -> dict[str, str]:
    """As nats-py reads a pulled message's. Its `get_msg` takes them for an e-mail's, and would disagree."""
    lines = (re.fullmatch(rb"\s*([!-9;-~]*)\s*:(.*)", line, re.DOTALL) for line in block.split(b"\r\n")[1:])
    return {line[1].decode(): line[2].strip().decode(errors="replace") for line in lines if line}


def _state(info: dict[str, Any]) -> StreamState:
    return StreamState(
        info["config"].get("description", ""), info["state"]["last_seq"], info["state"]["first_seq"]
    )

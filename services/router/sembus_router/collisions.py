"""Storing a publish that the server took for a repeat because another agent had used its Nats-Msg-Id.

The server keeps one set of message ids for all writers of a stream, and our retries rely on it. What it
drops can only be heard as it passes, so this needs a running router. The client's ids are random.
"""

import asyncio
import re
from contextlib import suppress
from typing import NamedTuple

import structlog
from cachetools import TTLCache
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from prometheus_client import Counter

from sembus_core.errors import InvalidInput
from sembus_core.fairness import STEP_BYTES
from sembus_core.log import LogReader, Published
from sembus_core.log.codec import payload_limit
from sembus_core.log.records import read_record
from sembus_core.nats import MESSAGE_ID, Connection, Outgoing, Stored
from sembus_core.nats.channel import LOST
from sembus_core.nats.streams import subject_parts
from sembus_core.protocol.artifacts import digest

_RANDOM = re.compile(r"[0-9a-f]{24}|[0-9a-f]{32}|[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}")
_DUPLICATE_WINDOW_SECONDS = 125.0  # a little more than the server's
_REMEMBERED_IDS = 200_000
_WAITING_BYTES = 64 * 1024 * 1024
_MESSAGE_OVERHEAD_BYTES = 1024
_INTERVAL_SECONDS = 0.25
# Hearing a message costs as much as reading it. So while no agent chooses its ids, a burst goes unheard.
_BURST_MESSAGES = 100
_BYTES_PER_MESSAGE = STEP_BYTES // _BURST_MESSAGES  # a larger message counts as several
_UNHEARD_SECONDS = 2.0

_COLLISIONS = Counter("sembus_message_id_collisions", "Publishes whose Nats-Msg-Id another agent had used")

logger = structlog.get_logger()


class _Heard(NamedTuple):
    message: Stored
    position: int  # of the log, when it was heard


def _chosen_id(headers: dict[str, str] | None) -> str | None:
    id = headers and headers.get(MESSAGE_ID)
    return id if id and not _RANDOM.fullmatch(id) else None


def _agent(subject: str) -> str:
    _, agent, _ = subject_parts(subject)
    return agent


class Collisions:
    """One router runs it. Two at once store nothing twice."""

    def __init__(self, connection: Connection, log: LogReader) -> None:
        self._connection = connection
        self._log = log
        self._holders: TTLCache[str, str] = TTLCache(
            _REMEMBERED_IDS, _DUPLICATE_WINDOW_SECONDS
        )  # by digest: whose message was stored
        self._stored: TTLCache[int, None] = TTLCache(_REMEMBERED_IDS, _DUPLICATE_WINDOW_SECONDS)
        self._heard: list[_Heard] = []
        self._count = 0
        self._bytes = 0
        self._subscription: Subscription | None = None

    async def run(self) -> None:
        self._log.watch = self._note
        try:
            while True:
                # Listen only while the stream answers. A listener would keep the server from telling
                # publishers that no stream takes their messages.
                await self._log.end()
                if self._subscription is None:
                    subject = self._connection.subjects.publish("*", ">")
                    self._subscription = await self._connection.subscribe(subject, self._hear)
                heard = self._heard
                self._heard = []
                self._count = 0
                self._bytes = 0
                await asyncio.sleep(_INTERVAL_SECONDS)  # by then the stream has stored or dropped them
                if heard:
                    await self._log.catch_up()
                    for each in heard:
                        await self._store_if_dropped(each)
                if self._subscription is None and not self._holders:
                    await self._log.progress.until(lambda: self._holders, _UNHEARD_SECONDS)
        finally:
            self._log.watch = None
            await self._stop_listening()

    def _note(self, messages: list[Stored]) -> None:
        for message in messages:
            id = _chosen_id(message.headers)
            if id:
                self._holders[digest(id)] = _agent(message.subject)

    async def _hear(self, message: Msg) -> None:
        self._count += 1 + len(message.data) // _BYTES_PER_MESSAGE
        if _chosen_id(message.headers) and self._bytes < _WAITING_BYTES:
            self._bytes += len(message.data) + _MESSAGE_OVERHEAD_BYTES
            stored = Stored(0, 0, message.subject, message.data, message.headers or {})
            self._heard.append(_Heard(stored, self._log.position))
        elif self._count >= _BURST_MESSAGES and not (self._heard or self._holders):
            await self._stop_listening()

    async def _stop_listening(self) -> None:
        subscription = self._subscription
        self._subscription = None
        if subscription:
            with suppress(*LOST):
                await subscription.unsubscribe()

    async def _store_if_dropped(self, heard: _Heard) -> None:
        message = heard.message
        connection = self._connection
        id = message.headers[MESSAGE_ID]
        agent = _agent(message.subject)
        holder = self._holders.get(digest(id)) or await self._ask_for_holder(message)
        if holder == agent or self._is_outdated(heard):
            return
        # Only what describes the artifact: the server's own headers would act with the router's rights.
        headers = {
            name: value for name, value in message.headers.items() if not name.lower().startswith("nats-")
        }
        headers[MESSAGE_ID] = digest(f"{self._log.epoch} {agent} {id}")
        with suppress(InvalidInput):
            sequence = await connection.store(
                Outgoing(connection.streams.log, message.subject, message.body, headers)
            )
            if sequence not in self._stored:
                self._stored[sequence] = None
                _COLLISIONS.inc()
                logger.warning("message_id_collision", agent=agent[:64])

    async def _ask_for_holder(self, message: Stored) -> str | None:
        """For an id used before this router watched. The server answers a repeat with its original."""
        log = self._connection.streams.log
        if any(name.lower().startswith("nats-") and name != MESSAGE_ID for name in message.headers):
            return _agent(message.subject)  # the server may have refused it for those, and said so
        try:
            sequence = await self._connection.store(
                Outgoing(log, message.subject, message.body, message.headers)
            )
        except InvalidInput:
            return _agent(message.subject)
        original = await self._connection.jetstream.get(log, sequence)
        holder = _agent(original.subject if original else message.subject)
        self._holders[digest(message.headers[MESSAGE_ID])] = holder
        return holder

    def _is_outdated(self, heard: _Heard) -> bool:
        """Coming late, it must not undo a replacement or a `forget` that its producer sent next."""
        log = self._log
        record = read_record(heard.message, log.epoch, payload_limit(self._connection.nc.max_payload))
        if not isinstance(record, Published):
            return False
        current = log.current(record.ref) or 0
        replaced = current > heard.position and current not in self._stored
        return replaced or log.is_forgotten(record.ref, heard.position)

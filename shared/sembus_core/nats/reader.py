"""Reading a stream in order. nats-py's ordered consumer stays silent for 19 s after a server restart."""

import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Self

from sembus_core.errors import Unavailable
from sembus_core.fairness import PAGE_ARTIFACTS
from sembus_core.nats.connection import Connection
from sembus_core.nats.jetstream import REQUEST_TIMEOUT_SECONDS, StreamReplaced
from sembus_core.nats.pull import Puller, Stalled, metadata_of
from sembus_core.nats.streams import Stored, Stream, nanoseconds
from sembus_core.position import Mark, Position

_CONSUMER_IDLE_SECONDS = 30.0
_BACKLOG_WAIT_SECONDS = 0.2
_IDLE_WAIT_SECONDS = 2.0
_RETRIES = 2
_PLACING_TIMEOUTS_SECONDS = (0.5, 1.0, 2.0)


class StreamReader:
    """Never skips or repeats a message: at any doubt it starts a new consumer after `position`.

    Reading raises Unavailable while the server is away, and may simply be tried again.
    """

    def __init__(
        self,
        connection: Connection,
        stream: Stream,
        *,
        after: int = 0,
        subject: str | Sequence[str] | None = None,
        headers_only: bool = False,
        epoch: str | None = None,
    ) -> None:
        self.position = after
        self.pending = 0
        self.epoch = epoch
        self._connection = connection
        self._stream = stream
        self._subjects = [subject] if isinstance(subject, str) else list(subject or ())
        self._headers_only = headers_only
        self._puller: Puller | None = None
        self._consumer = ""
        self._delivered = 0
        self._mark: Mark | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def read(self, wait: float = 1.0, batch: int = PAGE_ARTIFACTS) -> list[Stored]:
        """The next messages as soon as there is any; none after `wait` seconds."""
        for _ in range(_RETRIES):
            with suppress(Stalled):
                return await self._read(wait, batch)
            await self.close()
        return await self._read(wait, batch)

    async def follow(self, position: Position, batch: int = PAGE_ARTIFACTS) -> list[Stored] | None:
        """One step for a reader that stays at the end of the stream. It tells `position` where that is.

        Returns:
            The next messages; [] if the reader only skipped erased ones; None if it has not moved.
        """
        self._mark = self._mark or position.mark
        behind = self.position < position.end
        messages = await self.read(_BACKLOG_WAIT_SECONDS if behind else _IDLE_WAIT_SECONDS, batch)
        position.mark = self._mark
        position.end = max(position.end, self.position)
        position.estimate = self.position + (self.pending if messages else 0)
        if messages:
            return messages
        if behind and await self.skip_gap(await self._end()):
            return []
        return None

    async def drain(self, until: int | None = None) -> AsyncIterator[list[Stored]]:
        """Read at least up to `until`, by default the stream's present end."""
        end = await self._end() if until is None else until
        while self.position < end:
            if not self.pending and await self.skip_gap(end):
                return
            messages = await self.read(_BACKLOG_WAIT_SECONDS, min(PAGE_ARTIFACTS, end - self.position))
            if messages:
                yield messages
            else:
                self.pending = 0

    async def skip_gap(self, end: int) -> bool:
        """Move on to `end` if nothing up to it is left to read: erased, or on other subjects."""
        for subject in self._subjects or [">"]:
            following = await self._connection.jetstream.next(self._stream, self.position, subject)
            if following and following.sequence <= end:
                return False
        self.position = max(self.position, end)
        return True

    async def close(self) -> None:
        if self._puller:
            puller = self._puller
            self._puller = None
            await puller.close()
            with suppress(Unavailable):  # an idle consumer also removes itself
                subject = f"$JS.API.CONSUMER.DELETE.{self._stream.name}.{self._consumer}"
                await self._connection.send(subject, b"", self._connection.nc.new_inbox())

    async def _end(self) -> int:
        return (await self._connection.jetstream.state(self._stream)).end

    async def _read(self, wait: float, batch: int) -> list[Stored]:
        puller = self._puller or await self._open()
        stored: list[Stored] = []
        for message in await puller.pull(batch, wait):
            place = metadata_of(message)
            if place.consumer_sequence != self._delivered + 1:
                await self.close()  # a message was lost on the way
                break
            self._delivered += 1
            if place.sequence <= self.position:
                continue  # a server that is behind starts a consumer at its own end
            self.position = place.sequence
            self.pending = place.pending
            stored.append(
                Stored(place.sequence, place.time_ns, message.subject, message.data, message.headers or {})
            )
        if stored:
            self._mark = Mark(stored[-1].sequence, stored[-1].time_ns)
        return stored

    async def _open(self) -> Puller:
        jetstream = self._connection.jetstream
        if self.epoch is None:
            self.epoch = (await jetstream.ensure_stream(self._stream, adjust=False)).epoch
        elif self.epoch != await jetstream.epoch(self._stream):
            raise StreamReplaced(f"the stream {self._stream.name} was deleted, or deleted and made anew")
        await jetstream.require_mark(self._stream, self._mark)
        # A cluster may place the consumer on a server that is down, and then nobody answers.
        if self._connection.clustered:
            for timeout in _PLACING_TIMEOUTS_SECONDS:
                with suppress(Unavailable):
                    return await self._create_consumer(timeout)
        return await self._create_consumer()

    async def _create_consumer(self, timeout: float = REQUEST_TIMEOUT_SECONDS) -> Puller:
        self._consumer = secrets.token_hex(8)
        self._delivered = 0
        config = {
            "name": self._consumer,
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": self.position + 1,
            "ack_policy": "none",
            "filter_subjects": self._subjects,
            "headers_only": self._headers_only,
            "inactive_threshold": nanoseconds(_CONSUMER_IDLE_SECONDS),
            "mem_storage": True,
            "num_replicas": 1,
        }
        body = {"stream_name": self._stream.name, "config": config}
        await self._connection.jetstream.request(
            f"CONSUMER.CREATE.{self._stream.name}.{self._consumer}", body, timeout
        )
        self._puller = Puller(self._connection, self._stream.name, self._consumer)
        return self._puller

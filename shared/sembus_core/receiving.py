"""Taking deliveries from a subscription, and answering for them. The client and the gateway share this."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from nats.aio.msg import Msg

from sembus_core.errors import NotFound, StoreFull, Unavailable
from sembus_core.nats import Connection
from sembus_core.nats.pull import Puller, Stalled, metadata_of
from sembus_core.nats.streams import nanoseconds
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.deliveries import (
    MAX_MEMBERS_PER_REQUEST,
    MEMBERS,
    DeliveryRecord,
    JoinedRecord,
    MembersRequest,
)
from sembus_core.protocol.names import shard_of
from sembus_core.protocol.subscriptions import SUBSCRIPTIONS, ListSubscriptions
from sembus_core.protocol.working import ATTEMPTS, MAX_ATTEMPTS_PER_REQUEST, AttemptsRequest, Token

ACK = b"+ACK"
KEEP_ALIVE = b"+WPI"
GIVE_UP = b"+TERM"

# What a call may raise that passes by itself. On a full store even reading can fail.
PASSING = (Unavailable, StoreFull)

_LONGEST_PULL_SECONDS = 5.0  # also how long a lost pull can go unnoticed
_ROUTER_SECONDS = 2.0  # deliveries are waiting while the router is asked
_PAUSE_SECONDS = 0.1


def hand_back(delay: float = 0) -> bytes:
    return b'-NAK {"delay": %d}' % nanoseconds(delay) if delay > 0 else b"-NAK"


class Received(NamedTuple):
    record: DeliveryRecord
    token: str  # names this handing out, in every answer


class Receiver:
    """One worker on a subscription of the connection's agent."""

    def __init__(self, connection: Connection, name: str) -> None:
        self.connection = connection
        self.name = name
        self.unanswered: dict[int, str] = {}  # tokens by sequence; `close` hands them back
        self._stream = connection.subjects.delivery_stream(connection.settings.agent, shard_of(name))
        self._puller: Puller | None = None
        self._unread: list[Msg] = []

    async def pull(self, batch: int, wait: float) -> list[Received]:
        """Up to `batch` deliveries. It may return none before `wait` seconds are over.

        Raises:
            NotFound: The subscription has ended.
        """
        self._puller = self._puller or Puller(self.connection, self._stream, self.name)
        messages = self._unread[:batch]
        self._unread = self._unread[batch:]
        try:
            messages = messages or await self._puller.pull(batch, min(wait, _LONGEST_PULL_SECONDS))
        except Stalled:
            await self._check_after_stall()
            return []
        places = [metadata_of(message) for message in messages]
        tokens = ["{}.{}.{}.{}.{}".format(*place) for place in places]
        self.unanswered.update(zip((place.sequence for place in places), tokens, strict=True))
        try:
            records = await read_deliveries(self.connection, [message.data for message in messages])
        except PASSING:
            # The members of a join or a batch come from the router. Waiting for it must use no attempt.
            self._unread += messages
            await self._answer_all(KEEP_ALIVE, [_token_of(message) for message in self._unread])
            await asyncio.sleep(min(wait, _PAUSE_SECONDS))
            return []
        received = [Received(record, token) for record, token in zip(records, tokens, strict=True) if record]
        if len(received) < len(records):  # a join or a batch whose members are all gone
            await self._answer_all(ACK, [tokens[at] for at, record in enumerate(records) if not record])
        if any(place.attempt > 1 for place in places):
            return await self._numbered(received)
        return received

    async def answer(self, token: str, answer: bytes) -> None:
        """The token holds only numbers, so it can reach no other agent's consumer."""
        if answer != KEEP_ALIVE:
            self.let_go(token)
        await self.connection.send(f"$JS.ACK.{self._stream}.{self.name}.{token}", answer)

    def let_go(self, token: str) -> None:
        """Somebody else answers for this delivery, so `close` leaves it alone."""
        self.unanswered.pop(int(token.split(".", 2)[1]), None)

    async def check(self) -> None:
        """Raise NotFound unless the subscription exists."""
        await self.connection.call(SUBSCRIPTIONS, ListSubscriptions.checked(name=self.name, counts=False))

    async def stop_pulling(self) -> None:
        puller = self._puller
        self._puller = None
        if puller:
            await self._answer_all(hand_back(), [_token_of(message) for message in await puller.close()])

    async def close(self) -> None:
        """Hand back what was not answered."""
        self._unread.clear()
        await self.stop_pulling()
        await self._answer_all(hand_back(), list(self.unanswered.values()))
        self.unanswered.clear()

    async def _answer_all(self, answer: bytes, tokens: Sequence[str]) -> None:
        with suppress(Unavailable):  # then they come again after `ack_wait`
            for token in tokens:
                await self.answer(token, answer)

    async def _numbered(self, received: list[Received]) -> list[Received]:
        """Only the router knows whether a delivery that came again has used an attempt."""
        again = [each for each in received if Token.parse(each.token).handouts > 1]
        # Without the router, every handing out counts.
        attempts: dict[str, int | None] = {
            each.token: each.record.attempt + Token.parse(each.token).handouts - 1 for each in again
        }
        with suppress(*PASSING, NotFound, TimeoutError):
            for start in range(0, len(again), MAX_ATTEMPTS_PER_REQUEST):
                tokens = [each.token for each in again[start : start + MAX_ATTEMPTS_PER_REQUEST]]
                async with asyncio.timeout(_ROUTER_SECONDS):
                    request = AttemptsRequest(subscription=self.name, acks=tokens)
                    numbers = (await self.connection.call(ATTEMPTS, request)).attempts
                attempts.update(zip(tokens, numbers, strict=True))
        numbered = []
        for record, token in received:
            attempt = attempts.get(token, record.attempt)
            if attempt is None:
                await self._answer_all(GIVE_UP, [token])
            else:
                numbered.append(Received(record.model_copy(update={"attempt": attempt}), token))
        return numbered

    async def _check_after_stall(self) -> None:
        """A pull fails alike on an ended subscription and on a server that is restarting."""
        if self.connection.nc.is_connected:
            with suppress(*PASSING, TimeoutError):
                async with asyncio.timeout(_ROUTER_SECONDS):
                    await self.check()
            await asyncio.sleep(_PAUSE_SECONDS)


def _token_of(message: Msg) -> str:
    return ".".join(map(str, metadata_of(message)))


async def read_deliveries(connection: Connection, bodies: Sequence[bytes]) -> list[DeliveryRecord | None]:
    """A join or a batch names its members, and they are fetched here. None if all of them are gone."""
    records = [
        (JoinedRecord if JoinedRecord.is_one(body) else DeliveryRecord).decode(body) for body in bodies
    ]
    wanted = [revision for each in records if isinstance(each, JoinedRecord) for revision in each.members]
    found: dict[int, StoredArtifact] = {}
    for start in range(0, len(wanted), MAX_MEMBERS_PER_REQUEST):
        request = MembersRequest(revisions=wanted[start : start + MAX_MEMBERS_PER_REQUEST])
        found |= {each.revision: each for each in (await connection.call(MEMBERS, request)).artifacts}
    return [each.with_artifacts(found) if isinstance(each, JoinedRecord) else each for each in records]

"""Writes that rest on a read.

Such a record says up to which position its writer had read. The fold voids it if what it rests on has
changed since, so every reader agrees on which of two racing writers won. The loser reads and decides again.
"""

import asyncio
import random
import time
from collections.abc import Callable
from weakref import WeakValueDictionary

from sembus_core.errors import Conflict
from sembus_core.log.codec import SEEN_HEADER
from sembus_core.log.records import REF_HEADER
from sembus_core.log.revisions import RevisionIndex
from sembus_core.nats import Connection, Outgoing
from sembus_core.position import Position
from sembus_core.protocol.base import Message

_PATIENCE_SECONDS = 30.0
_LONGEST_PAUSE_SECONDS = 0.01


def require_revision(what: str, revision: int, wanted: int | None) -> None:
    """Hold a user's `if_revision`. The revision of what does not exist is 0."""
    if wanted in (None, revision):
        return
    if revision == 0:
        raise Conflict(f"{what} does not exist, so it is not at revision {wanted}; to make it, give 0")
    if wanted == 0:
        raise Conflict(f"{what} exists already, at revision {revision}; read it, and give that revision")
    raise Conflict(f"{what} is at revision {revision} and not {wanted}; read it again, and then write")


class ConditionalWrites:
    def __init__(self, connection: Connection, index: RevisionIndex, progress: Position) -> None:
        self._connection = connection
        self._index = index
        self._progress = progress
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def event(
        self,
        topic: str,
        agent: str,
        decide: Callable[[], Message | None],
        *,
        follower: Position | None = None,
        rests_on: str | None = None,
        about: str | None = None,
    ) -> int | None:
        """Write an event that counts only if nothing has changed since it was decided.

        Args:
            topic: The event's topic.
            agent: On whose behalf it is written.
            decide: Reads the follower's state, and returns the event's body, or None to write nothing.
                It may raise. It is called again whenever another writer came first.
            follower: The position of the fold that `decide` reads; by default the revision index's.
            rests_on: The topic whose events void this one; by default its own. Events that are `about`
                an artifact void nothing, since they can be erased and later readers would disagree.
            about: The ref of the artifact that the event is erased with. Forgetting that voids it too.

        Returns:
            The event's sequence, once the follower has read it; None if nothing was written.

        Raises:
            Conflict: Other writers came first for half a minute.
        """
        subject = self._connection.subjects.event(topic, agent)
        rests_on = rests_on or topic

        def draft(seen: int) -> Outgoing | None:
            body = decide()
            if body is None:
                return None
            headers = {SEEN_HEADER: f"{seen} {rests_on}"}
            if about:
                headers[REF_HEADER] = about
            return Outgoing(self._connection.streams.log, subject, body.encode(), headers)

        return await self._write(rests_on, follower or self._progress, draft)

    async def revision(self, ref: str, message: Outgoing, decide: Callable[[], bool]) -> int | None:
        """Write a revision that counts only if its artifact was neither replaced nor forgotten meanwhile.

        `decide` reads the revision index, and says whether to write. Otherwise this is like `event`.
        """

        def draft(seen: int) -> Outgoing | None:
            if not decide():
                return None
            headers = {name: value for name, value in message.headers.items() if not name.startswith("Nats-")}
            return Outgoing(message.stream, message.subject, message.body, headers | {SEEN_HEADER: str(seen)})

        return await self._write(ref, self._progress, draft)

    async def _write(
        self, rests_on: str, follower: Position, draft: Callable[[int], Outgoing | None]
    ) -> int | None:
        # The writers of one process take turns, so that only replicas race.
        async with self._turns.setdefault(rests_on, asyncio.Lock()):
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while time.monotonic() < deadline:
                state = await self._connection.jetstream.state(self._connection.streams.log)
                await follower.reach(state.end)
                message = draft(follower.value)
                if message is None:
                    return None
                sequence = await self._connection.store(message)
                await follower.reach(sequence)
                if not self._index.is_void(sequence):
                    return sequence
                await asyncio.sleep(random.uniform(0, _LONGEST_PAUSE_SECONDS))
        raise Conflict("other writers kept coming first; try again")

"""Which artifact each delivery or queue entry copies. Only headers are read, and each only once."""

import re
from array import array
from collections.abc import Collection

import numpy as np

from sembus_core.nats import MESSAGE_ID, Connection, Stream, StreamReader
from sembus_router.delivery.outbox import JOINED

_ORIGIN = re.compile(r"([0-9a-f]{16})[0-9a-f]{16}-([0-9]{1,18})-")
# The columns of a row. A ref is cut to its first 64 bits.
_SEQUENCE = 0
_REF = 1
_REVISION = 2


class Copies:
    """Of one stream. Reading raises NotFound or StreamReplaced if it is deleted meanwhile."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.dead_joins: list[int] = []  # these only name their artifacts, but have a handler's error
        self._epoch: str | None = None
        self._position = 0
        self._rows = np.zeros((0, 3), dtype=np.uint64)
        self._is_dead = np.zeros(0, dtype=bool)

    async def update(self, connection: Connection) -> None:
        state = await connection.jetstream.state(self.stream)
        if state.epoch != self._epoch or state.end < self._position:
            self._epoch = state.epoch
            self._position = 0
            self.dead_joins = []
            self._keep(np.zeros(len(self._rows), dtype=bool))
        self._keep(self._rows[:, _SEQUENCE] >= state.first)
        self.dead_joins = [each for each in self.dead_joins if each >= state.first]
        rows = array("Q")
        is_dead: list[bool] = []
        dead_joins: list[int] = []
        dead = connection.subjects.queue("dead", "")
        reader = StreamReader(
            connection, self.stream, after=self._position, headers_only=True, epoch=self._epoch
        )
        async with reader:
            async for messages in reader.drain(state.end):
                for message in messages:
                    id = message.headers.get(MESSAGE_ID, "")
                    origin = _ORIGIN.match(id)
                    if origin:
                        rows.extend((message.sequence, int(origin[1], 16), int(origin[2])))
                        is_dead.append(message.subject.startswith(dead))
                    elif id.startswith(JOINED) and message.subject.startswith(dead):
                        dead_joins.append(message.sequence)
        self._rows = np.concatenate([self._rows, np.frombuffer(rows, dtype=np.uint64).reshape(-1, 3)])
        self._is_dead = np.concatenate([self._is_dead, np.array(is_dead, dtype=bool)])
        self.dead_joins += dead_joins
        self._position = reader.position

    def take_forgotten(self, tombstones: list[tuple[int, str]]) -> list[int]:
        """The sequences of the copies that these tombstones cover."""
        latest = {int(ref[:16], 16): sequence for sequence, ref in tombstones}
        covered = np.isin(self._rows[:, _REF], np.array(list(latest), dtype=np.uint64))
        for number in np.flatnonzero(covered).tolist():
            covered[number] = self._rows[number, _REVISION] < latest[int(self._rows[number, _REF])]
        return self._take(covered)

    def take_expired(self, revisions: Collection[int]) -> list[int]:
        """A dead entry outlasts its artifact, since it is work that is still to be done."""
        expired = np.isin(self._rows[:, _REVISION], np.array(revisions, dtype=np.uint64))
        return self._take(expired & ~self._is_dead)

    def _take(self, taken: np.ndarray) -> list[int]:
        sequences: list[int] = self._rows[taken, _SEQUENCE].tolist()
        self._keep(~taken)
        return sequences

    def _keep(self, kept: np.ndarray) -> None:
        self._rows = self._rows[kept]
        self._is_dead = self._is_dead[kept]

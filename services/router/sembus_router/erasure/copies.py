"""Which artifact each delivery or queue entry copies. Only headers are read, and each only once."""

import re
from array import array
from collections.abc import Collection

import numpy as np

from sembus_core.nats import MESSAGE_ID, Connection, Stream, StreamReader

# Any other id is that of a message with no artifact's text, such as a join's.
_ORIGIN = re.compile(r"([0-9a-f]{16})[0-9a-f]{16}-([0-9]{1,18})-")
_SEQUENCE, _REF, _REVISION, _SUBJECT, _EXPIRED = range(5)


class Copies:
    """Of one stream. Reading raises NotFound or StreamReplaced if it is deleted meanwhile."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self._epoch: str | None = None
        self._position = 0
        self._subjects: dict[str, int] = {}
        self._rows = np.zeros((0, 5), dtype=np.uint64)

    async def update(self, connection: Connection) -> None:
        state = await connection.jetstream.state(self.stream)
        if state.epoch != self._epoch or state.end < self._position:
            self._epoch, self._position, self._rows = state.epoch, 0, self._rows[:0]
        if state.end == self._position:
            return
        new = array("Q")
        reader = StreamReader(
            connection, self.stream, after=self._position, headers_only=True, epoch=self._epoch
        )
        async with reader:
            async for messages in reader.drain(state.end):
                for message in messages:
                    if origin := _ORIGIN.match(message.headers.get(MESSAGE_ID, "")):
                        subject = self._subjects.setdefault(message.subject, len(self._subjects))
                        new.extend((message.sequence, int(origin[1], 16), int(origin[2]), subject, False))
        stored = self._rows[np.searchsorted(self._rows[:, _SEQUENCE], state.first) :]
        self._rows = np.concatenate([stored, np.frombuffer(new, dtype=np.uint64).reshape(-1, 5)])
        self._position = reader.position

    def take_forgotten(self, tombstones: list[tuple[int, str]]) -> list[int]:
        """The sequences of the copies that these tombstones cover."""
        latest = {int(ref[:16], 16): sequence for sequence, ref in tombstones}
        named = np.flatnonzero(np.isin(self._rows[:, _REF], np.array(list(latest), dtype=np.uint64))).tolist()
        return self._take([n for n in named if self._rows[n, _REVISION] < latest[int(self._rows[n, _REF])]])

    def note_expired(self, revisions: Collection[int]) -> None:
        self._rows[np.isin(self._rows[:, _REVISION], np.array(revisions, dtype=np.uint64)), _EXPIRED] = True

    def with_expired(self) -> list[str]:
        """The subjects that hold copies of expired artifacts."""
        found = set(self._rows[self._rows[:, _EXPIRED] != 0, _SUBJECT].tolist())
        return [subject for subject, number in self._subjects.items() if number in found]

    def take_expired(self, subject: str, until: int) -> list[int]:
        rows = self._rows
        own = (rows[:, _EXPIRED] != 0) & (rows[:, _SUBJECT] == self._subjects[subject])
        return self._take(np.flatnonzero(own & (rows[:, _SEQUENCE] <= until)).tolist())

    def _take(self, numbers: list[int]) -> list[int]:
        sequences: list[int] = self._rows[numbers, _SEQUENCE].tolist()
        if numbers:
            self._rows = np.delete(self._rows, numbers, axis=0)
        return sequences

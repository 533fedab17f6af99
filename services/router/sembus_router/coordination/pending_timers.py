"""The delayed artifacts that are not yet due: a pure fold."""

import heapq
from typing import Any, Literal

from sembus_core.protocol.changes import Whole

# The log's sequence, and then a ref with its revision and time, or with neither to end its timer.
Step = tuple[int, str, int, int]


class TimerRecord(Whole):
    """Stored format."""

    version: Literal[2] = 2
    steps: list[Step]


class PendingTimers:
    """An artifact has one timer at most, since a new revision ends the earlier one's."""

    record_type = TimerRecord

    def __init__(self) -> None:
        self.by_ref: dict[str, tuple[int, int]] = {}  # time and revision
        self.refs: dict[int, str] = {}  # by revision
        self._heap: list[tuple[int, int]] = []
        self._reached = 0

    def __len__(self) -> int:
        return len(self.by_ref)

    def apply(self, record: TimerRecord, time_ns: int) -> None:
        for sequence, ref, revision, due in record.steps:
            if sequence >= self._reached:  # else it is a repeat
                self._reached = sequence
                self._set(ref, revision, due)

    def earliest(self, limit: int) -> list[tuple[int, int]]:
        """The time and the revision of the next timers."""
        found: list[tuple[int, int]] = []
        while self._heap and len(found) < limit:
            timer = heapq.heappop(self._heap)
            if timer[1] in self.refs and timer not in found[-1:]:
                found.append(timer)
        for timer in found:
            heapq.heappush(self._heap, timer)
        return found

    def dump(self) -> tuple[Any, list[Any]]:
        return self._reached, [(ref, revision, due) for ref, (due, revision) in self.by_ref.items()]

    def load(self, head: Any, rows: list[Any]) -> None:
        self._reached = head
        for row in rows:
            self._set(*row)

    def _set(self, ref: str, revision: int, due: int) -> None:
        old = self.by_ref.pop(ref, None)
        if old:
            del self.refs[old[1]]
        if revision:
            self.by_ref[ref], self.refs[revision] = (due, revision), ref
            heapq.heappush(self._heap, self.by_ref[ref])
        if len(self._heap) > 2 * len(self.by_ref) + 1_000:
            self._heap = sorted(self.by_ref.values())

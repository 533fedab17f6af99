"""The delayed artifacts that are not yet due: a pure fold."""

import heapq
from typing import Any, Literal, NamedTuple

from sembus_core.protocol.changes import Whole

# The log's sequence, and then a ref with its revision and time, or with neither to end its timer.
Step = tuple[int, str, int, int]

_SPARE_HEAP_ENTRIES = 1_000


class Timer(NamedTuple):
    due_ns: int
    revision: int


class TimerRecord(Whole):
    """Stored format."""

    version: Literal[2] = 2
    steps: list[Step]


class PendingTimers:
    """An artifact has one timer at most, since a new revision ends the earlier one's."""

    record_type = TimerRecord

    def __init__(self) -> None:
        self.by_ref: dict[str, Timer] = {}
        self.refs: dict[int, str] = {}  # by revision
        self._heap: list[Timer] = []  # ended timers stay in it until they are popped, or it is rebuilt
        self._reached = 0

    def __len__(self) -> int:
        return len(self.by_ref)

    def apply(self, record: TimerRecord, time_ns: int) -> None:
        for sequence, ref, revision, due in record.steps:
            if sequence >= self._reached:  # else it is a repeat
                self._reached = sequence
                self._set(ref, revision, due)

    def earliest(self, limit: int) -> list[Timer]:
        found: list[Timer] = []
        while self._heap and len(found) < limit:
            timer = heapq.heappop(self._heap)
            is_repeat = bool(found) and timer == found[-1]
            if timer.revision in self.refs and not is_repeat:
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
            del self.refs[old.revision]
        if revision:
            timer = Timer(due, revision)
            self.by_ref[ref] = timer
            self.refs[revision] = ref
            heapq.heappush(self._heap, timer)
        if len(self._heap) > 2 * len(self.by_ref) + _SPARE_HEAP_ENTRIES:
            self._heap = sorted(self.by_ref.values())

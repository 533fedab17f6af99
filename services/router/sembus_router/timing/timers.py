"""Delayed artifacts: which are pending, and saying in the log when they are due."""

import asyncio
import heapq
import time
from contextlib import suppress
from typing import Any, Literal

from sembus_core.log import Event, Forgotten, Page, Published
from sembus_core.protocol.changes import DUE_TOPIC, Due, Whole
from sembus_core.protocol.coordination import MAX_TIMERS
from sembus_router.coordination.recorded import RecordedFold
from sembus_router.parts import Pipeline
from sembus_router.sharing.due import due_ns

_PER_RECORD = 2_000
_PER_EVENT = 256
_AGENT = "router"
_PAUSE = 0.1
_TOO_MANY = f"{MAX_TIMERS:,} delayed artifacts are pending, which is the limit; publish it again later"

# The log's sequence, and then a ref with its revision and time, or with neither to end its timer.
_Step = tuple[int, str, int, int]


class TimerRecord(Whole):
    """Stored format."""

    version: Literal[2] = 2
    steps: list[_Step]


class PendingTimers:
    """A pure fold. An artifact has one timer at most, since a new revision ends the earlier one's."""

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
        found: list[tuple[int, int]] = []
        while self._heap and len(found) < limit:
            if (timer := heapq.heappop(self._heap))[1] in self.refs and timer not in found[-1:]:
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
        if old := self.by_ref.pop(ref, None):
            del self.refs[old[1]]
        if revision:
            self.by_ref[ref], self.refs[revision] = (due, revision), ref
            heapq.heappush(self._heap, self.by_ref[ref])
        if len(self._heap) > 2 * len(self.by_ref) + 1_000:
            self._heap = sorted(self.by_ref.values())


class Timers:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._fold = RecordedFold(pipeline.connection, "timers", PendingTimers)
        self._loaded = False
        self._seen = 0  # the place in the log that the fold reflects
        self._changed = asyncio.Event()
        self._released: dict[int, int] = {}  # by the sequence at which some became due: the oldest of them

    def expirable(self) -> int:
        """The sequence up to which all is routed, but for what is not yet due."""
        routed = self._pipeline.lease.checkpoint.routed_for_good
        self._released = {at: oldest for at, oldest in self._released.items() if at > routed}
        overdue = [revision for due, revision in self._fold.state.earliest(1) if due <= time.time_ns()]
        return min([routed + 1, *self._released.values()]) - 1 if self._loaded and not overdue else 0

    async def take_in(self, page: Page) -> None:
        async with self._fold.lock:
            if not self._loaded:
                await self._fold.refresh()
                self._loaded = True
            steps, refused = await self._steps_in(page)
            if refused:
                await self._pipeline.deliverer.deliver([], refused=[(entry, _TOO_MANY) for entry in refused])
            for start in range(0, len(steps), _PER_RECORD):
                await self._fold.append(TimerRecord.model_construct(steps=steps[start : start + _PER_RECORD]))
                self._changed.set()
            self._seen = page.position

    async def run(self) -> None:
        pipeline = self._pipeline
        await self.take_in(Page([], max(self._seen, pipeline.lease.held[0].upkeep)))
        while True:
            self._changed.clear()
            earliest = self._fold.state.earliest(1)
            if (wait := (earliest[0][0] - time.time_ns()) / 1e9 if earliest else 60) > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(wait, 60)):
                        await self._changed.wait()
                continue
            # All that was stored by now comes first, since it may replace or forget what is due.
            await self._reach(await pipeline.log.end())
            async with self._fold.lock:
                now = time.time_ns()
                revisions = [
                    revision for due, revision in self._fold.state.earliest(_PER_EVENT) if due <= now
                ]
                event = Due(seen=self._seen, revisions=revisions)
            if revisions and pipeline.lease.is_fresh():
                await self._reach(await pipeline.log.append(DUE_TOPIC, _AGENT, event))
            else:
                await asyncio.sleep(_PAUSE)

    async def _reach(self, sequence: int) -> None:
        await self._pipeline.progress.until(lambda: self._seen >= sequence, None)

    async def _steps_in(self, page: Page) -> tuple[list[_Step], list[Published]]:
        pending, added = self._fold.state, dict[str, int]()
        steps: list[_Step] = []
        refused: list[Published] = []
        for entry in page.entries:
            if isinstance(entry, Published) and (due := due_ns(entry)):
                if len(pending) + len(added) < MAX_TIMERS or entry.ref in pending.by_ref:
                    added[entry.ref] = entry.brief.revision
                    steps.append((entry.sequence, entry.ref, entry.brief.revision, due))
                else:
                    refused.append(entry)
            elif isinstance(entry, Published | Forgotten) and (
                entry.ref in pending.by_ref or entry.ref in added
            ):
                steps.append((entry.sequence, entry.ref, 0, 0))
            elif isinstance(entry, Event) and entry.topic == DUE_TOPIC:
                refs = {revision: ref for ref, revision in added.items()}
                if revisions := await self._pipeline.due.revisions(entry):
                    self._released[entry.sequence] = revisions[0]
                for revision in revisions:
                    ref = refs.get(revision) or pending.refs.get(revision)
                    if ref and added.get(ref, revision) == revision:
                        steps.append((entry.sequence, ref, 0, 0))
        return steps, refused

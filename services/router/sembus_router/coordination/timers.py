"""Keeping the timers of delayed artifacts, and saying in the log when they are due.

Only the router with the first share runs this. `upkeep.py` gives `take_in` each page of the log, where a
delayed artifact starts a timer, and a later revision or a tombstone ends it. `run` appends a `Due` event when
timers run out. Nothing is routed here: each router routes the artifacts at that event (`sharing/due.py`).
"""

import asyncio
import time
from functools import partial

from sembus_core.log import Event, Forgotten, LogReader, Page, Published
from sembus_core.log.delays import due_ns
from sembus_core.nats import Connection
from sembus_core.protocol.changes import DUE_TOPIC, Due
from sembus_core.protocol.coordination import MAX_TIMERS
from sembus_core.waiting import wait_until_set
from sembus_router.coordination.pending_timers import PendingTimers, Step, TimerRecord
from sembus_router.coordination.recorded import RecordedFold
from sembus_router.delivery.delivering import Deliverer
from sembus_router.sharing.due import DueLog
from sembus_router.sharing.lease import Lease

_STEPS_PER_RECORD = 2_000
_ARTIFACTS_PER_EVENT = 256
_AGENT = "router"
_RETRY_SECONDS = 0.1
_LONGEST_SLEEP_SECONDS = 60  # the clock may be set meanwhile
_TOO_MANY = f"{MAX_TIMERS:,} delayed artifacts are pending, which is the limit; publish it again later"


class Timers:
    def __init__(
        self, connection: Connection, log: LogReader, due: DueLog, lease: Lease, deliverer: Deliverer
    ) -> None:
        self._connection = connection
        self._log = log
        self._due = due
        self._lease = lease
        self._deliverer = deliverer
        self._fold = RecordedFold(connection, "timers", PendingTimers)
        self._loaded = False
        self._seen = 0  # the place in the log that the fold reflects
        self._changed = asyncio.Event()
        self._released: dict[int, int] = {}  # by the sequence at which some became due: the oldest of them

    def expirable(self) -> int:
        """The sequence up to which artifacts may expire: all are routed, or not yet due."""
        routed = self._lease.checkpoint.routed_for_good
        self._released = {at: oldest for at, oldest in self._released.items() if at > routed}
        if not self._loaded or self._seconds_to_next() <= 0:
            return 0
        return min([routed + 1, *self._released.values()]) - 1

    async def take_in(self, page: Page) -> None:
        async with self._fold.lock:
            if not self._loaded:
                await self._fold.refresh()
                self._loaded = True
            steps, refused = await self._steps_in(page)
            if refused:
                await self._deliverer.deliver([], refused=[(entry, _TOO_MANY) for entry in refused])
            for start in range(0, len(steps), _STEPS_PER_RECORD):
                record = partial(TimerRecord.model_construct, steps=steps[start : start + _STEPS_PER_RECORD])
                await RecordedFold.append_all(self._connection, {self._fold: record})
                self._changed.set()
            self._seen = page.position

    async def run(self) -> None:
        # An empty page loads the stored timers, which may be due although the log has nothing new.
        await self.take_in(Page([], max(self._seen, self._lease.held[0].upkeep)))
        while True:
            self._changed.clear()
            wait = self._seconds_to_next()
            if wait <= 0:
                await self._release()
                continue
            await wait_until_set(self._changed, min(wait, _LONGEST_SLEEP_SECONDS))

    def _seconds_to_next(self) -> float:
        earliest = self._fold.state.earliest(1)
        if not earliest:
            return _LONGEST_SLEEP_SECONDS
        return (earliest[0].due_ns - time.time_ns()) / 1e9

    async def _release(self) -> None:
        # All that was stored by now comes first, since it may replace or forget what is due.
        await self._reach(await self._log.end())
        async with self._fold.lock:
            now = time.time_ns()
            earliest = self._fold.state.earliest(_ARTIFACTS_PER_EVENT)
            event = Due(seen=self._seen, revisions=[revision for due, revision in earliest if due <= now])
        if event.revisions and self._lease.is_fresh():
            sequence = await self._log.append(DUE_TOPIC, _AGENT, event)
            await self._reach(sequence)
        else:
            await asyncio.sleep(_RETRY_SECONDS)

    async def _reach(self, sequence: int) -> None:
        await self._lease.position.until(lambda: self._seen >= sequence, None)

    async def _steps_in(self, page: Page) -> tuple[list[Step], list[Published]]:
        """The steps of the fold, and the artifacts for whose timers there is no room."""
        pending = self._fold.state
        added: dict[str, int] = {}  # revisions, by ref
        steps: list[Step] = []
        refused: list[Published] = []
        for entry in page.entries:
            due = due_ns(entry) if isinstance(entry, Published) else None
            if isinstance(entry, Published) and due:
                if len(pending) + len(added) < MAX_TIMERS or entry.ref in pending.by_ref:
                    added[entry.ref] = entry.brief.revision
                    steps.append((entry.sequence, entry.ref, entry.brief.revision, due))
                else:
                    refused.append(entry)
            elif isinstance(entry, Published | Forgotten):
                if entry.ref in pending.by_ref or entry.ref in added:
                    steps.append(_end_of_timer(entry.sequence, entry.ref))
            elif isinstance(entry, Event) and entry.topic == DUE_TOPIC:
                steps += await self._ends_at(entry, added)
        return steps, refused

    async def _ends_at(self, event: Event, added: dict[str, int]) -> list[Step]:
        revisions = await self._due.revisions(event)
        if revisions:
            self._released[event.sequence] = revisions[0]
        refs = {revision: ref for ref, revision in added.items()}
        steps = []
        for revision in revisions:
            ref = refs.get(revision) or self._fold.state.refs.get(revision)
            if ref and added.get(ref, revision) == revision:
                steps.append(_end_of_timer(event.sequence, ref))
        return steps


def _end_of_timer(sequence: int, ref: str) -> Step:
    return sequence, ref, 0, 0

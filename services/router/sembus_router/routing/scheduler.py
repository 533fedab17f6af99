"""Keeps each unit of this router's shares in a lane, and wakes the lanes that the log has work for.

An idle lane stands at the head: the place up to which the scheduler has read the log.
"""

import asyncio
import bisect
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain

from sembus_core.errors import Unavailable
from sembus_core.fairness import LANES_OF_A_KIND
from sembus_core.log import Forgotten, Page, Published
from sembus_router.parts import Pipeline
from sembus_router.routing.kinds import LaneKind, kind_of
from sembus_router.routing.lane import Lane, Span
from sembus_router.routing.replay import Replays
from sembus_router.routing.unmatched import Unmatched
from sembus_router.sharing.checkpoint import Behind, Cursor
from sembus_router.subscriptions.state import Unit

_SMALL = 32  # units; a plan of so few is made again for each change, and a larger one is left alone
_QUIET = 0.3  # seconds without a change after which a lane is prepared for its next artifact
_MERGE_AFTER = 5.0


class Scheduler:
    def __init__(self, pipeline: Pipeline, tasks: asyncio.TaskGroup) -> None:
        self._pipeline = pipeline
        self._state = pipeline.state
        self._held = held = pipeline.lease.held
        self._tasks = tasks
        self._resumed = {number: share.after for number, share in held.items()}
        self._head = min(min(share.routed(), share.unmatched) for share in held.values())
        self._kinds: dict[LaneKind, list[Lane]] = {}
        self._by_type: dict[str | None, set[Lane]] = {}
        self._lane_of: dict[int, Lane] = {}
        self._ending: dict[Lane, list[Span]] = {}
        self._running: set[Lane] = set()
        self._changed_at = 0  # the sequence of the last change to a unit that is taken in
        self._unmatched = Unmatched(pipeline, tasks)
        self._replays = Replays(pipeline, tasks)
        self.judged = self._unmatched.judged

    async def run(self) -> None:
        follower = self._pipeline.follower
        self._unmatched.whole_after = await self._pipeline.log.end()
        await follower.position.reach(max(self._resumed.values()))
        self._changed_at = follower.position.value
        behind = {
            unit: each.cursor for share in self._held.values() for each in share.behind for unit in each.units
        }
        for unit in list(self._state.units.values()):
            if unit.share in self._held:
                self._place(unit, behind.get(unit.id, Cursor(self._resumed[unit.share])))
        self._replays.note(self._state.by_id.values(), self._resumed)
        with self._pipeline.progress.following(self):
            self._tasks.create_task(self._tidy())
            self._tasks.create_task(self._replays.run())
            async for page, entries in self._pipeline.due.pages(self._head):
                if follower.position.value < page.position:
                    await follower.position.reach(page.position)
                self._take_in(page, entries)

    def routed(self, type: str) -> int:
        lanes = chain(self._by_type.get(type, ()), self._by_type.get(None, ()))
        return min((lane.cursor.after for lane in lanes if lane.busy), default=self._head)

    def note_progress(self) -> None:
        """Write where the lanes stand into this router's part of the checkpoint."""
        for number, share in self._held.items():
            share.after, share.behind = max(self._head, self._resumed[number]), []
            share.unmatched = max(share.unmatched, self._unmatched.decided(number, self._head))
            share.waiting = self._replays.waiting
        rereading = self._head < max(self._resumed.values())
        for lane in chain(*self._kinds.values()) if rereading else self._running:
            cursor, types = self._cursor_of(lane), lane.kind.types and sorted(lane.kind.types)
            places: dict[tuple[int, Cursor], list[int]] = {}
            for id, span in lane.spans.items():
                places.setdefault((span.unit.share, max(cursor, span.start)), []).append(id)
            for (number, at), units in places.items():
                share = self._held[number]
                share.waiting = share.waiting or lane.waiting
                if at.after < share.after:
                    share.behind.append(Behind(at, units, types or None))
        for share in self._held.values():
            if share.winners:
                groups = self._state.groups
                cursors = {
                    name: share.cursor_of(groups[name].unit.id) if name in groups else Cursor(share.routed())
                    for name in {won.group for won in share.winners}
                }
                share.winners = [
                    w for w in share.winners if not cursors[w.group].covers(w.sequence, w.revision)
                ]

    def advanced(self, lane: Lane) -> None:
        if lane in self._ending:
            self._move_on(lane)
        self._pipeline.lease.position.advance()

    def may_split(self, lane: Lane) -> bool:
        return len(self._kinds.get(lane.kind, ())) < LANES_OF_A_KIND

    def split(self, lane: Lane, spans: list[Span], cursor: Cursor) -> None:
        ahead = self._new_lane(lane.kind, cursor)
        self._transfer(spans, lane, ahead)
        self._wake(ahead, self._head)
        self._move_on(ahead)

    def _take_in(self, page: Page, entries: list[Published]) -> None:
        changes = self._state.changes
        for sequence, unit in changes[
            bisect.bisect_right(changes, self._changed_at, key=lambda each: each[0]) :
        ]:
            if unit.share in self._held:
                self._change(unit, sequence)
        self._changed_at = self._pipeline.follower.position.value
        types = {entry.brief.type for entry in entries}
        for lane in {lane for type in (*types, None) if types for lane in self._by_type.get(type, ())}:
            self._wake(lane, page.position)
        self._unmatched.wake(entries, self._head, page.position)
        self._pipeline.collectors.forget(each.ref for each in page.entries if isinstance(each, Forgotten))
        self._head = page.position
        for lane in list(self._ending):
            self._move_on(lane)
        self._pipeline.lease.position.advance()

    def _change(self, unit: Unit, sequence: int) -> None:
        self._replays.note(unit.versions[-1].members, self._resumed)
        if (lane := self._lane_of.get(unit.id)) is None:
            self._place(unit, Cursor(sequence))
            return
        span = lane.spans[unit.id]
        redeclared = any(version.sequence == sequence for version in unit.versions)
        if lane.kind.only_unit is not None and not redeclared:
            lane.replan()
        elif span.end is None and sequence > span.start.after:
            self._end(lane, span, sequence)

    def _place(self, unit: Unit, cursor: Cursor) -> None:
        """Put a unit into a lane, as it was declared at that place in the log, or next after it."""
        versions = unit.versions
        first = max(bisect.bisect_right(versions, cursor.after, key=lambda each: each.sequence) - 1, 0)
        at = next((at for at in range(first, len(versions)) if versions[at].members), None)
        if at is None:
            return
        span = Span(unit, versions[at], max(cursor, Cursor(versions[at].sequence)))
        kind = kind_of(unit, [self._state.as_taught_now(member) for member in span.version.members])
        lane = self._lane_for(kind, span)
        lane.add(span)
        self._lane_of[unit.id] = lane
        if at + 1 < len(versions):
            self._end(lane, span, versions[at + 1].sequence)
        if lane.busy:
            self._wake(lane, self._head)

    def _lane_for(self, kind: LaneKind, span: Span) -> Lane:
        for lane in self._kinds.get(kind, ()) if not span.version.follows else ():
            cheap = not lane.is_planned or len(lane.spans) < _SMALL
            if cheap and lane not in self._running and self._cursor_of(lane) <= span.start:
                return lane
        return self._new_lane(kind, min(span.start, Cursor(self._head)))

    def _new_lane(self, kind: LaneKind, cursor: Cursor) -> Lane:
        lane = Lane(kind, cursor, self._head, self._pipeline, self)
        self._kinds.setdefault(kind, []).append(lane)
        for type in kind.types or [None]:
            self._by_type.setdefault(type, set()).add(lane)
        return lane

    def _end(self, lane: Lane, span: Span, sequence: int) -> None:
        span.end = sequence
        self._ending.setdefault(lane, []).append(span)

    def _move_on(self, lane: Lane) -> None:
        """Place again the units whose version the lane has finished with."""
        while done := [s for s in self._ending.get(lane, ()) if (s.end or 0) <= self._cursor_of(lane).after]:
            self._transfer(done, lane, None)
            for span in done:
                self._place(span.unit, Cursor(span.end or 0))

    def _transfer(self, spans: Iterable[Span], lane: Lane, other: Lane | None) -> None:
        for span in spans:
            lane.remove(span)
            del self._lane_of[span.unit.id]
            if other:
                other.add(span)
                self._lane_of[span.unit.id] = other
                if span.end is not None:
                    self._end(other, span, span.end)
        if ending := [span for span in self._ending.pop(lane, ()) if lane.spans.get(span.unit.id) is span]:
            self._ending[lane] = ending
        if not lane.spans:
            self._kinds[lane.kind].remove(lane)
            if not self._kinds[lane.kind]:
                del self._kinds[lane.kind]
            for type in lane.kind.types or [None]:
                self._by_type[type].discard(lane)

    def _cursor_of(self, lane: Lane) -> Cursor:
        return lane.cursor if lane.busy else max(lane.cursor, Cursor(self._head))

    def _wake(self, lane: Lane, until: int) -> None:
        lane.cursor, lane.wanted = self._cursor_of(lane), until
        if lane not in self._running:
            self._running.add(lane)
            self._tasks.create_task(self._run(lane))

    async def _run(self, lane: Lane) -> None:
        first = next(iter(lane.spans.values()), None)
        while first and lane.busy and lane.spans:
            await self._pipeline.attempt(f"routing to {first.version.members[0].spec.name}", lane.run)
        self._running.discard(lane)

    async def _tidy(self) -> None:
        """Merge the idle lanes of a kind, and fit lanes once a burst of changes is over."""
        while True:
            await asyncio.sleep(_QUIET)
            now = time.monotonic()
            for lanes in list(self._kinds.values()):
                idle = [
                    each for each in lanes if each not in self._running and now - each.changed_at > _QUIET
                ]
                settled = [lane for lane in idle if now - lane.changed_at > _MERGE_AFTER]
                if len(settled) > 1 or len(lanes) > LANES_OF_A_KIND:
                    self._merge(idle if len(lanes) > LANES_OF_A_KIND else settled)
                    continue
                for lane in idle:
                    if lane.outdated * 4 > len(lane.spans):
                        lane.replan()
                    elif not lane.is_planned:
                        self._tasks.create_task(self._prepare(lane))
            self._state.trim(self._pipeline.lease.checkpoint.routed - 1)

    def _merge(self, lanes: list[Lane]) -> None:
        for lane in lanes[1:]:
            self._transfer(list(lane.spans.values()), lane, lanes[0])

    async def _prepare(self, lane: Lane) -> None:
        engine, prepared = self._pipeline.engine, lane.prepared()
        if engine.semantic and lane.kind.waits_for != "plain" and lane.spans:
            with suppress(Unavailable):  # then the first artifact does it
                await prepared.scorer(engine)

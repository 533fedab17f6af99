"""Keeps each unit of this router's shares in a lane, and wakes the lanes that the log has work for.

An idle lane stands at the head: the place up to which the scheduler has read the log.
"""

import asyncio
import bisect
import time
from contextlib import suppress
from operator import itemgetter

from sembus_core.errors import Unavailable
from sembus_core.fairness import LANES_OF_A_KIND
from sembus_core.log import Forgotten, Page, Published
from sembus_router.parts import Pipeline
from sembus_router.routing.kinds import LaneKind, kind_of
from sembus_router.routing.lane import Lane, Span
from sembus_router.routing.lanes import Lanes
from sembus_router.routing.replay import Replays
from sembus_router.routing.unmatched import Unmatched
from sembus_router.sharing.checkpoint import Behind, Cursor, ShareProgress
from sembus_router.subscriptions.state import Unit

_SMALL_LANE_UNITS = 32  # a smaller lane is planned again for a new unit, and a larger one is left alone
_PREPARE_AFTER_SECONDS = 0.3  # without a change to the lane
_MERGE_AFTER_SECONDS = 5.0
_OUTDATED_PART = 0.25  # of a plan's rules; with more, it is made again


class Scheduler:
    def __init__(self, pipeline: Pipeline, tasks: asyncio.TaskGroup) -> None:
        self._pipeline = pipeline
        self._state = pipeline.state
        self._held = pipeline.lease.held  # this router's shares, by number
        self._tasks = tasks
        # By share: the position at which the checkpoint stood when this router took the share.
        self._resumed = {number: share.after for number, share in self._held.items()}
        self._head = min(min(share.routed(), share.unmatched) for share in self._held.values())
        self._lanes = Lanes()
        self._running: set[Lane] = set()
        self._changed_at = 0  # the sequence of the last change to a unit that is taken in
        self._unmatched = Unmatched(pipeline, tasks)
        self._replays = Replays(pipeline, tasks)
        self.judged = self._unmatched.judged

    async def run(self) -> None:
        follower = self._pipeline.follower
        self._unmatched.whole_after = await self._pipeline.log.end()
        await follower.position.reach(max(self._resumed.values()))
        self._resume()
        with self._pipeline.progress.following(self):
            self._tasks.create_task(self._tidy())
            self._tasks.create_task(self._replays.run())
            async for page, entries in self._pipeline.due.pages(self._head):
                await follower.position.reach(page.position)
                self._take_in(page, entries)

    def routed(self, type: str) -> int:
        busy = (lane.cursor.after for lane in self._lanes.wanting([type]) if lane.busy)
        return min(busy, default=self._head)

    def note_progress(self) -> None:
        """Write where the lanes stand into this router's part of the checkpoint."""
        for number, share in self._held.items():
            share.after = max(self._head, self._resumed[number])
            share.behind = []
            share.unmatched = max(share.unmatched, self._unmatched.decided(number, self._head))
            share.waiting = self._replays.waiting
        rereading = self._head < max(self._resumed.values())
        for lane in self._lanes if rereading else self._running:
            self._note_lane(lane)
        for share in self._held.values():
            if share.winners:
                self._drop_delivered_winners(share)

    def advanced(self, lane: Lane) -> None:
        self._move_on(lane)
        self._pipeline.lease.position.advance()

    def may_split(self, lane: Lane) -> bool:
        return len(self._lanes.by_kind.get(lane.kind, ())) < LANES_OF_A_KIND

    def split(self, lane: Lane, spans: list[Span], cursor: Cursor) -> None:
        ahead = self._new_lane(lane.kind, cursor)
        self._lanes.move(spans, ahead)
        self._wake(ahead, self._head)
        self._move_on(ahead)

    def _resume(self) -> None:
        """Place each unit where the checkpoint says that it stands."""
        self._changed_at = self._pipeline.follower.position.value
        behind: dict[int, Cursor] = {}
        for share in self._held.values():
            for each in share.behind:
                behind |= dict.fromkeys(each.units, each.cursor)
        for unit in list(self._state.units.values()):
            if unit.share in self._held:
                self._place(unit, behind.get(unit.id, Cursor(self._resumed[unit.share])))
        self._replays.note(self._state.by_id.values(), self._resumed)

    def _note_lane(self, lane: Lane) -> None:
        cursor = self._cursor_of(lane)
        types = sorted(lane.kind.types) if lane.kind.types else None
        places: dict[tuple[int, Cursor], list[int]] = {}
        for id, span in lane.spans.items():
            places.setdefault((span.unit.share, max(cursor, span.start)), []).append(id)
        for (number, at), units in places.items():
            share = self._held[number]
            share.waiting = share.waiting or lane.waiting
            if at.after < share.after:
                share.behind.append(Behind(at, units, types))

    def _drop_delivered_winners(self, share: ShareProgress) -> None:
        cursors: dict[str, Cursor] = {}
        for name in {won.group for won in share.winners}:
            group = self._state.groups.get(name)
            cursors[name] = share.cursor_of(group.unit.id) if group else Cursor(share.routed())
        share.winners = [
            won for won in share.winners if not cursors[won.group].covers(won.sequence, won.revision)
        ]

    def _take_in(self, page: Page, entries: list[Published]) -> None:
        """Apply the changes to units, wake the lanes that want the page's types, and move the head."""
        changes = self._state.changes
        first = bisect.bisect_right(changes, self._changed_at, key=itemgetter(0))
        for sequence, unit in changes[first:]:
            if unit.share in self._held:
                self._change(unit, sequence)
        self._changed_at = self._pipeline.follower.position.value
        for lane in self._lanes.wanting({entry.brief.type for entry in entries}):
            self._wake(lane, page.position)
        self._unmatched.wake(entries, self._head, page.position)
        self._pipeline.collectors.forget(each.ref for each in page.entries if isinstance(each, Forgotten))
        self._head = page.position
        for lane in list(self._lanes.ending):
            self._move_on(lane)
        self._pipeline.lease.position.advance()

    def _change(self, unit: Unit, sequence: int) -> None:
        self._replays.note(unit.versions[-1].members, self._resumed)
        lane = self._lanes.by_unit.get(unit.id)
        if lane is None:
            self._place(unit, Cursor(sequence))
            return
        span = lane.spans[unit.id]
        redeclared = any(version.sequence == sequence for version in unit.versions)
        if lane.kind.only_unit is not None and not redeclared:
            lane.replan()
        elif span.end is None and sequence > span.start.after:
            self._lanes.end(span, sequence)

    def _place(self, unit: Unit, cursor: Cursor) -> None:
        """Put a unit into a lane, as it was declared at that place in the log, or next after it."""
        span = _span_at(unit, cursor)
        if span is None:
            return
        kind = kind_of(unit, [self._state.as_taught_now(member) for member in span.version.members])
        lane = self._lane_for(kind, span)
        self._lanes.put(span, lane)
        if lane.busy:
            self._wake(lane, self._head)

    def _lane_for(self, kind: LaneKind, span: Span) -> Lane:
        if not span.version.follows:  # a unit that waits for an earlier one would hold up a shared lane
            for lane in self._lanes.by_kind.get(kind, ()):
                cheap_to_replan = not lane.is_planned or len(lane.spans) < _SMALL_LANE_UNITS
                if cheap_to_replan and lane not in self._running and self._cursor_of(lane) <= span.start:
                    return lane
        return self._new_lane(kind, min(span.start, Cursor(self._head)))

    def _new_lane(self, kind: LaneKind, cursor: Cursor) -> Lane:
        lane = Lane(kind, cursor, self._head, self._pipeline, self)
        self._lanes.open(lane)
        return lane

    def _move_on(self, lane: Lane) -> None:
        """Place again the units whose version the lane has finished with."""
        while lane in self._lanes.ending:
            reached = self._cursor_of(lane).after
            done = [span for span in self._lanes.ending[lane] if (span.end or 0) <= reached]
            if not done:
                return
            for span in done:
                self._lanes.take(span)
            for span in done:
                self._place(span.unit, Cursor(span.end or 0))

    def _cursor_of(self, lane: Lane) -> Cursor:
        return lane.cursor if lane.busy else max(lane.cursor, Cursor(self._head))

    def _wake(self, lane: Lane, until: int) -> None:
        lane.cursor = self._cursor_of(lane)
        lane.wanted = until
        if lane not in self._running:
            self._running.add(lane)
            self._tasks.create_task(self._run(lane))

    async def _run(self, lane: Lane) -> None:
        while lane.busy and lane.spans:
            first = next(iter(lane.spans.values()))
            await self._pipeline.attempt(f"routing to {first.version.members[0].spec.name}", lane.run)
        self._running.discard(lane)

    async def _tidy(self) -> None:
        while True:
            await asyncio.sleep(_PREPARE_AFTER_SECONDS)
            now = time.monotonic()
            for lanes in list(self._lanes.by_kind.values()):
                self._tidy_kind(lanes, now)
            self._state.trim(self._pipeline.lease.checkpoint.routed - 1)

    def _tidy_kind(self, lanes: list[Lane], now: float) -> None:
        """Merge the idle lanes of a kind, and prepare lanes once a burst of changes is over."""
        idle = [lane for lane in lanes if lane not in self._running]
        quiet = [lane for lane in idle if now - lane.changed_at > _PREPARE_AFTER_SECONDS]
        settled = [lane for lane in idle if now - lane.changed_at > _MERGE_AFTER_SECONDS]
        merged = quiet if len(lanes) > LANES_OF_A_KIND else settled
        if len(merged) > 1:
            kept, *others = merged
            for lane in others:
                self._lanes.move(lane.spans.values(), kept)
            return
        for lane in quiet:
            if lane.outdated > _OUTDATED_PART * len(lane.spans):
                lane.replan()
            elif not lane.is_planned:
                self._tasks.create_task(self._prepare(lane))

    async def _prepare(self, lane: Lane) -> None:
        engine = self._pipeline.engine
        prepared = lane.prepared()
        if engine.semantic and lane.kind.waits_for != "plain" and lane.spans:
            with suppress(Unavailable):  # the lane then prepares itself for its first artifact
                await prepared.scorer(engine)


def _span_at(unit: Unit, cursor: Cursor) -> Span | None:
    """The version in force at the cursor, or the next one with members. None if the unit has ended."""
    versions = unit.versions
    declared = bisect.bisect_right(versions, cursor.after, key=lambda version: version.sequence)
    for number in range(max(declared - 1, 0), len(versions)):
        version = versions[number]
        if version.members:
            is_last = number == len(versions) - 1
            end = None if is_last else versions[number + 1].sequence
            return Span(unit, version, max(cursor, Cursor(version.sequence)), end)
    return None

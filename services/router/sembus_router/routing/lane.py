"""Units that are matched together. A lane reads the log at its own pace, and only while it has work."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from sembus_core.fairness import (
    BACKLOG_ARTIFACTS,
    BACKLOG_ARTIFACTS_PER_UNIT,
    BATCHES_AHEAD,
    BULK_ARTIFACTS,
    GIVE_WAY_SECONDS,
    LARGEST_BATCH_ARTIFACTS,
    PAGE_ARTIFACTS,
    SLOW_BATCH_SECONDS,
)
from sembus_core.log import Published
from sembus_router.engine.match_engine import PreparedPlan
from sembus_router.history.rows import Row
from sembus_router.matching.batches import Batch
from sembus_router.matching.matcher import Decision, Matcher
from sembus_router.matching.plan import Rule, plan_for
from sembus_router.parts import Pipeline
from sembus_router.routing import first_format
from sembus_router.routing.deciding import deliver_batch
from sembus_router.routing.kinds import LaneKind
from sembus_router.sharing.checkpoint import Cursor
from sembus_router.subscriptions.state import Unit, Version

_STAGES = 3  # reading, embedding and delivering


@dataclass(slots=True, eq=False)
class Span:
    """One version of a unit, for the artifacts after `start`, and up to `end` once it has a successor."""

    unit: Unit
    version: Version
    start: Cursor
    end: int | None = None

    def covers(self, entry: Published) -> bool:
        started = not self.start.covers(entry.sequence, entry.brief.revision)
        return started and (self.end is None or entry.sequence <= self.end)


class Host(Protocol):
    """What a lane asks of the scheduler."""

    def advanced(self, lane: "Lane") -> None: ...
    def may_split(self, lane: "Lane") -> bool: ...
    def split(self, lane: "Lane", spans: list[Span], cursor: Cursor) -> None: ...
    def judged(self, taken: Iterable[int], rows: Iterable[Row]) -> None: ...


@dataclass(slots=True)
class _Step:
    """A batch that is being scored, or only a move of the cursor. After it the lane stands at `cursor`."""

    cursor: Cursor
    batch: Batch = field(default_factory=list)
    scoring: asyncio.Task[Matcher] | None = None
    rules: list[Rule] = field(default_factory=list)


class Lane:
    def __init__(self, kind: LaneKind, cursor: Cursor, wanted: int, pipeline: Pipeline, host: Host) -> None:
        self.kind = kind
        self.cursor = cursor  # all before it is delivered and recorded
        self.wanted = wanted  # the sequence up to which there is work
        self.spans: dict[int, Span] = {}  # by unit
        self.waiting: str | None = None  # why the lane stands still, for `sembus status`
        self.changed_at = time.monotonic()
        self.outdated = 0  # units that are in the plan, and have left the lane
        self._pipeline = pipeline
        self._host = host
        self._by_subscription: dict[int, Span] = {}
        self._prepared: PreparedPlan | None = None
        # How far a bus of format 1 had delivered; for any other bus, the start of the log.
        self._sent_before = pipeline.lease.checkpoint.delivered.get(kind.waits_for, Cursor())

    @property
    def busy(self) -> bool:
        return self.cursor.after < self.wanted

    @property
    def is_planned(self) -> bool:
        return self._prepared is not None

    def add(self, span: Span) -> None:
        self.spans[span.unit.id] = span
        self._by_subscription |= {member.id: span for member in span.version.members}
        self.replan()

    def remove(self, span: Span) -> None:
        """The plan stays, since making it again costs more than ignoring one of its rules."""
        del self.spans[span.unit.id]
        for member in span.version.members:
            del self._by_subscription[member.id]
        if self.is_planned:
            self.outdated += 1

    def replan(self) -> None:
        self._prepared = None
        self.outdated = 0
        self.changed_at = time.monotonic()

    def prepared(self) -> PreparedPlan:
        if self._prepared is None:
            members = [member for span in self.spans.values() for member in span.version.members]
            if self.kind.only_unit is not None:
                members = [self._pipeline.state.as_taught_now(member) for member in members]
            self._prepared = PreparedPlan(plan_for(members))
        return self._prepared

    async def run(self) -> None:
        """Work until the lane has caught up. Reading, embedding and delivering overlap."""
        await self._wait_for_earlier_units()
        while self.busy and self.spans:
            steps: asyncio.Queue[_Step | None] = asyncio.Queue(BATCHES_AHEAD)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._read(steps, tasks))
                await self._take_steps(steps)

    async def _take_steps(self, steps: asyncio.Queue[_Step | None]) -> None:
        while True:
            step = await steps.get()
            if step is None:
                return
            if step.scoring:
                matcher = await self._scored(step, step.scoring)
                await self._deliver(step.batch, matcher)
            self.cursor = max(self.cursor, step.cursor)
            self._host.advanced(self)

    async def _wait_for_earlier_units(self) -> None:
        """A subscription that has changed its group gets its deliveries from the old unit first."""
        progress = self._pipeline.progress
        for version in [span.version for span in self.spans.values() if span.version.follows]:
            earlier = self._pipeline.state.units.get(version.follows)
            if earlier:
                await progress.until(partial(progress.has_passed, earlier, version.sequence), None)

    async def _read(self, steps: asyncio.Queue[_Step | None], tasks: asyncio.TaskGroup) -> None:
        after = self.cursor.after
        while after < self._work_until():
            until = self._work_until()
            size = self._batch_size(until - after)
            async for page, entries in self._pipeline.due.pages(after, until, self.kind.types, size):
                await self._score([entry for entry in entries if self._is_due(entry)], steps, tasks)
                await steps.put(_Step(Cursor(page.position)))
                if page.position >= self._work_until():
                    break
            after = until
        await steps.put(None)

    def _batch_size(self, backlog: int) -> int:
        """Large batches cost less, but the stages overlap only if there is a batch for each."""
        for_the_units = min(BACKLOG_ARTIFACTS_PER_UNIT * len(self.spans), LARGEST_BATCH_ARTIFACTS)
        largest = max(BACKLOG_ARTIFACTS, for_the_units)
        return min(max(PAGE_ARTIFACTS, backlog // _STAGES), largest)

    async def _score(
        self, entries: list[Published], steps: asyncio.Queue[_Step | None], tasks: asyncio.TaskGroup
    ) -> None:
        if not entries:
            return
        if len(entries) > BULK_ARTIFACTS:
            # Let the rest of a burst be read first, so that the other lanes find what lies behind it.
            log = self._pipeline.log.progress
            await log.until(lambda: log.end - log.value < BULK_ARTIFACTS, GIVE_WAY_SECONDS)
        prepared = self.prepared()
        async for batch, scoring in self._pipeline.engine.match(prepared, entries, self._report):
            last, _ = batch[-1]
            await steps.put(_Step(Cursor.at(last), batch, tasks.create_task(scoring), prepared.plan.rules))

    def _work_until(self) -> int:
        """The sequence at which to stop: `wanted`, or earlier if every span ends before that."""
        if any(span.end is None for span in self.spans.values()):
            return self.wanted
        return min(self.wanted, max((span.end or 0 for span in self.spans.values()), default=0))

    def _is_due(self, entry: Published) -> bool:
        done = self.cursor.covers(entry.sequence, entry.brief.revision)
        return not done and any(span.covers(entry) for span in self.spans.values())

    def _report(self, reason: str | None) -> None:
        self.waiting = reason

    async def _scored(self, step: _Step, scoring: asyncio.Task[Matcher]) -> Matcher:
        """Wait for a batch's scores. If they are slow and more work waits, split the lane.

        The units whose cheap checks reject the whole batch then go ahead in a new lane.
        """
        while not scoring.done() and len(self.spans) > 1:
            await asyncio.wait([scoring], timeout=SLOW_BATCH_SECONDS)
            more_waits = step.cursor.after + 1 < self.wanted
            if not scoring.done() and more_waits and self._host.may_split(self):
                unconcerned = self._unconcerned(step)
                if 0 < len(unconcerned) < len(self.spans):
                    self._host.split(self, unconcerned, step.cursor)
                break
        return await scoring

    def _unconcerned(self, step: _Step) -> list[Span]:
        spans = self._by_subscription
        return [
            spans[rule.subscription.id]
            for rule in step.rules
            if rule.subscription.id in spans and all(candidate.refusal(rule) for _, candidate in step.batch)
        ]

    async def _deliver(self, batch: Batch, matcher: Matcher) -> None:
        pipeline = self._pipeline
        if self.cursor < self._sent_before:
            batch = await self._record_sent(batch, matcher)
        async with AsyncExitStack() as collecting:
            if self.kind.collects:
                entries = [entry for entry, _ in batch]
                await collecting.enter_async_context(
                    pipeline.collectors.routing(self._by_subscription, entries)
                )
            placed, rows = await deliver_batch(pipeline, batch, matcher, self._own, self._group())
        self._host.judged(placed, rows)

    async def _record_sent(self, batch: Batch, matcher: Matcher) -> Batch:
        """Record what a bus of format 1 had delivered, and return the rest."""
        sent = sum(self._sent_before.covers(entry.sequence, entry.brief.revision) for entry, _ in batch)
        rows = first_format.rows_for(batch[:sent], matcher, self._own)
        await self._pipeline.history.write(rows)
        self._host.judged((), rows)
        return batch[sent:]

    def _own(self, decisions: list[Decision], entry: Published) -> list[Decision]:
        """The plan may hold subscriptions that have left the lane, or that begin after the artifact."""
        own = []
        for decision in decisions:
            span = self._by_subscription.get(decision.rule.subscription.id)
            if span and span.covers(entry):
                own.append(decision)
        return own

    def _group(self) -> tuple[str, Unit] | None:
        if self.kind.only_unit not in self.spans:
            return None
        span = self.spans[self.kind.only_unit]
        name = span.version.members[0].spec.group
        return (name, span.unit) if name else None

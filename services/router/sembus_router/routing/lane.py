"""Units that are matched together. A lane reads the log at its own pace, and only while it has work."""

import asyncio
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from sembus_core.log import Published
from sembus_router.engine.match_engine import PreparedPlan
from sembus_router.history.rows import Row
from sembus_router.matching.batches import Batch
from sembus_router.matching.matcher import Decision, Matcher
from sembus_router.matching.plan import Rule, plan_for
from sembus_router.matching.prefilter import is_costly
from sembus_router.parts import Pipeline
from sembus_router.routing.deciding import deliver_batch
from sembus_router.sharing.checkpoint import Cursor
from sembus_router.subscriptions.state import Subscription, Unit, Version

_AHEAD = 2  # batches at the embedder while one is being delivered
_BULK, _GIVE_WAY = 64, 0.2  # artifacts in a page; the seconds that so many wait for the reader
_GATHERED = 700  # artifacts of a backlog that are matched together
_SLOW = 0.01  # seconds that a batch may hold up those whom it does not concern


class LaneKind(NamedTuple):
    """Units share a lane only if they are of one kind."""

    types: frozenset[str] | None
    waits_for: str
    alone: int = 0  # a unit whose fit, filter or join could be slow has a lane to itself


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
    """Once it is delivered, the lane stands at `cursor`."""

    cursor: Cursor
    batch: Batch = field(default_factory=list)
    matcher: asyncio.Task[Matcher] | None = None
    rules: list[Rule] = field(default_factory=list)


def waits_for(subscription: Subscription) -> str:
    """By the declaration alone. These are also the names of the lanes in a checkpoint of version 1."""
    if not subscription.needs_meaning:
        return "plain"
    if subscription.spec.on_degraded == "deliver":
        return "degradable"
    return "taught" if subscription.spec.group or subscription.spec.examples else "semantic"


def kind_of(unit: Unit, members: list[Subscription]) -> LaneKind:
    first, declared = members[0], [each.spec.type for each in members]
    types = None if None in declared else frozenset(type for each in declared for type in each or ())
    fitted = first.spec.group or first.spec.examples or first.spec.counter_examples or first.teachings
    alone = fitted or first.collects or is_costly(first.spec)
    return LaneKind(types, waits_for(first), unit.id if alone else 0)


class Lane:
    def __init__(self, kind: LaneKind, cursor: Cursor, wanted: int, pipeline: Pipeline, host: Host) -> None:
        self.kind = kind
        self.cursor = cursor  # all before it is delivered and recorded
        self.wanted = wanted  # the sequence up to which there is work
        self.spans: dict[int, Span] = {}  # by unit
        self.waiting: str | None = None
        self.changed_at = time.monotonic()
        self.outdated = 0  # units that are in the plan, and have left the lane
        self._pipeline = pipeline
        self._host = host
        self._by_subscription: dict[int, Span] = {}
        self._prepared: PreparedPlan | None = None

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
        self.outdated += self.is_planned

    def replan(self) -> None:
        self._prepared, self.outdated, self.changed_at = None, 0, time.monotonic()

    def prepared(self) -> PreparedPlan:
        if self._prepared is None:
            members: Iterable[Subscription] = (
                m for span in self.spans.values() for m in span.version.members
            )
            if self.kind.alone:
                members = map(self._pipeline.state.as_taught_now, members)
            self._prepared = PreparedPlan(plan_for(members))
        return self._prepared

    async def run(self) -> None:
        """Work until it has caught up. Reading, embedding and delivering overlap."""
        pipeline = self._pipeline
        for span in list(self.spans.values()):
            if earlier := pipeline.state.units.get(span.version.follows):
                await pipeline.progress.until(_passed(pipeline, earlier, span.version.sequence), None)
        while self.busy and self.spans:
            steps: asyncio.Queue[_Step | None] = asyncio.Queue(_AHEAD)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._read(steps, tasks))
                while step := await steps.get():
                    if step.matcher:
                        await self._deliver(step.batch, await self._scored(step, step.matcher))
                    self.cursor = max(self.cursor, step.cursor)
                    self._host.advanced(self)

    async def _read(self, steps: asyncio.Queue[_Step | None], tasks: asyncio.TaskGroup) -> None:
        after = self.cursor.after
        while after < (until := min(self.wanted, self._last_needed())):
            due: list[Published] = []
            async for page, entries in self._pipeline.due.pages(after, until, self.kind.types):
                due += filter(self._is_due, entries)
                # The server and the workers pay for each batch, but the last ones overlap with no other.
                left = min(until, self._last_needed()) - page.position
                if due and len(due) < min(_GATHERED, left // 3):
                    continue
                if len(due) > _BULK:
                    await self._let_the_log_be_read()
                if due:
                    prepared = self.prepared()
                    async for batch, scoring in self._pipeline.engine.match(prepared, due, self._report):
                        matcher = tasks.create_task(scoring)
                        await steps.put(_Step(Cursor.at(batch[-1][0]), batch, matcher, prepared.plan.rules))
                    due = []
                await steps.put(_Step(Cursor(page.position)))
                if page.position >= self._last_needed():
                    break
            after = until
        await steps.put(None)

    async def _let_the_log_be_read(self) -> None:
        """Others' artifacts may lie behind a burst, and are found only once it has been read."""
        log = self._pipeline.log.progress
        await log.until(lambda: log.end - log.value < _BULK, _GIVE_WAY)

    def _last_needed(self) -> int:
        if any(span.end is None for span in self.spans.values()):
            return 2**63
        return max((span.end or 0 for span in self.spans.values()), default=0)

    def _is_due(self, entry: Published) -> bool:
        done = self.cursor.covers(entry.sequence, entry.brief.revision)
        return not done and any(span.covers(entry) for span in self.spans.values())

    def _report(self, reason: str | None) -> None:
        self.waiting = reason

    async def _scored(self, step: _Step, matcher: asyncio.Task[Matcher]) -> Matcher:
        """While a batch is slow and more is waiting, those whose cheap checks reject all of it go ahead."""
        while not matcher.done() and len(self.spans) > 1:
            await asyncio.wait([matcher], timeout=_SLOW)
            if not matcher.done() and step.cursor.after + 1 < self.wanted and self._host.may_split(self):
                if idle := self._unconcerned(step):
                    self._host.split(self, idle, step.cursor)
                break
        return await matcher

    def _unconcerned(self, step: _Step) -> list[Span]:
        idle = [
            span
            for rule in step.rules
            if (span := self._by_subscription.get(rule.subscription.id))
            and all(each.refusal(rule) for _, each in step.batch)
        ]
        return idle if len(idle) < len(self.spans) else []

    async def _deliver(self, batch: Batch, matcher: Matcher) -> None:
        placed, rows = await deliver_batch(
            self._pipeline, batch, matcher, self._own, self._group(), self.kind.waits_for
        )
        self._host.judged(placed, rows)
        if self.kind.alone:
            members = [m for span in self.spans.values() for m in span.version.members if m.collects]
            await self._pipeline.collectors.drop_replaced(members, [entry for entry, _ in batch])

    def _own(self, decisions: list[Decision], entry: Published) -> list[Decision]:
        spans = self._by_subscription
        return [
            each
            for each in decisions
            if (span := spans.get(each.rule.subscription.id)) and span.covers(entry)
        ]

    def _group(self) -> tuple[str, Unit] | None:
        if self.kind.alone >= 0 or not (span := self.spans.get(self.kind.alone)):
            return None
        return span.version.members[0].spec.group or "", span.unit


def _passed(pipeline: Pipeline, unit: Unit, sequence: int) -> Callable[[], bool]:
    return lambda: pipeline.progress.has_passed(unit, sequence)

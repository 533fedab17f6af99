"""Following the log for one kind of subscription, while reading, embedding and delivering overlap."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from sembus_core.errors import Unavailable
from sembus_core.limits import MAX_PASSAGES
from sembus_core.log import Entry, Event, Journal, Page, Published, Rejected
from sembus_core.nats import Outgoing
from sembus_router.engine.engine import Bench, Judge
from sembus_router.matching.batches import Batch, batches
from sembus_router.matching.matcher import Matcher
from sembus_router.matching.plan import plan_for
from sembus_router.matching.reasons import verdict_of
from sembus_router.pipeline.checkpoint import DELIVERING_LANES, UNMATCHED_LANE, Cursor, Winner
from sembus_router.pipeline.lease import Lease
from sembus_router.pipeline.outbox import Outbox
from sembus_router.subscriptions.follower import Roster
from sembus_router.subscriptions.state import Member, Registry, is_change, is_teaching

_PAUSE = 0.2
_AHEAD = 2  # batches at the embedder while one is being delivered
_MATCHED_REMEMBERED = 500_000
TOO_LONG = f"its text has more than {MAX_PASSAGES:,} passages, so it is not matched by meaning; split it"


@dataclass(frozen=True)
class Parts:
    """What the routing replica's tasks share."""

    journal: Journal
    roster: Roster
    judge: Judge
    outbox: Outbox
    lease: Lease
    matched: set[int] = field(default_factory=set)  # revisions; spares the unmatched lane a second look

    def report(self, who: str, reason: str | None) -> None:
        if reason:
            self.lease.state.waiting[who] = reason
        else:
            self.lease.state.waiting.pop(who, None)


@dataclass(slots=True)
class _Step:
    """Once its messages are stored, the lane stands at `cursor`."""

    cursor: Cursor
    batch: Batch = field(default_factory=list)
    matcher: asyncio.Task[Matcher] | None = None
    messages: list[Outgoing] = field(default_factory=list)


def lane_of(member: Member) -> str:
    """By the declaration alone: lanes may see teachings at different moments, and must still agree."""
    if not member.needs_meaning:
        return "plain"
    if member.spec.on_degraded == "deliver":
        return "degradable"
    return "taught" if member.spec.group or member.spec.examples else "semantic"


class Lane:
    def __init__(self, name: str, parts: Parts) -> None:
        self._name = name
        self._parts = parts
        self._state = parts.lease.state
        self._registry = Registry()
        for event in parts.roster.changes:
            if event.sequence <= self._state.lanes[name].after:
                self._registry.apply(event)
        self._version = -1
        self._members: list[Member] = []
        self._bench = Bench(plan_for([]))
        self._steps: asyncio.Queue[_Step] = asyncio.Queue(_AHEAD)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._deliver())
            async for page in self._pages():
                for step in self._steps_of(page, tasks):
                    await self._steps.put(step)

    async def _pages(self) -> AsyncIterator[Page]:
        """It outlasts an election, so that the batches in hand are not thrown away."""
        position = self._state.lanes[self._name].after
        while True:
            with suppress(Unavailable):
                async for page in self._parts.journal.pages(position):
                    position = page.position
                    yield page
            await asyncio.sleep(_PAUSE)

    def _steps_of(self, page: Page, tasks: asyncio.TaskGroup) -> Iterator[_Step]:
        run: list[Published] = []
        for entry in page.entries:
            if isinstance(entry, Published):
                run.append(entry)
                continue
            # A teaching may overtake the artifacts before it, so that a burst of them causes one fit.
            if run and isinstance(entry, Event) and is_change(entry) and not is_teaching(entry):
                yield from self._match(run, tasks)
                run = []
            yield from self._take_in(entry)
        yield from self._match(run, tasks)
        yield _Step(Cursor(page.position))

    def _take_in(self, entry: Entry) -> Iterator[_Step]:
        created = self._registry.apply(entry)
        if self._name == "plain":  # the lane that never waits
            if created and created.start != "now":
                self._state.replays.setdefault(created.since, 0)
            if isinstance(entry, Rejected):
                yield _Step(Cursor(), messages=[self._parts.outbox.rejected(entry)])

    def _match(self, run: list[Published], tasks: asyncio.TaskGroup) -> Iterator[_Step]:
        if not run:
            return
        bench = self._current_bench()
        for batch in batches(bench.plan, (entry for entry in run if self._is_due(entry))):
            readings = [reading for _, reading in batch]
            matcher = self._parts.judge.patient_matcher(
                bench, readings, lambda reason: self._parts.report(self._name, reason)
            )
            last = batch[-1][0]
            yield _Step(Cursor(last.sequence - 1, last.artifact.revision), batch, tasks.create_task(matcher))

    def _is_due(self, entry: Published) -> bool:
        return not self._state.is_done(self._name, entry)

    def _is_mine(self, member: Member) -> bool:
        return lane_of(member) == self._name

    def _current_bench(self) -> Bench:
        if self._version != self._registry.version:
            self._version = self._registry.version
            members = [member for member in self._registry.members.values() if self._is_mine(member)]
            if members != self._members:
                self._members, self._bench = members, Bench(plan_for(members))
        return self._bench

    async def _deliver(self) -> None:
        while True:
            step = await self._steps.get()
            messages = await self._outcome(step.batch, await step.matcher) if step.matcher else step.messages
            if messages:
                await self._parts.outbox.store(messages)
            self._state.advance(self._name, step.cursor)
            self._parts.lease.announce()

    async def _outcome(self, batch: Batch, matcher: Matcher) -> list[Outgoing]:
        parts = self._parts
        recorded: dict[int, dict[str, int]] = {}
        for won in self._state.winners:
            recorded.setdefault(won.revision, {})[won.group] = won.since
        if len(parts.matched) > _MATCHED_REMEMBERED:
            parts.matched.clear()
        messages, winners = [], []
        for entry, reading in batch:
            revision = entry.artifact.revision
            reading.winners = recorded.get(revision, reading.winners)
            if reading.too_long:
                messages.append(parts.outbox.refused(entry, TOO_LONG))
            for decision in matcher.matches(reading):
                parts.matched.add(revision)
                member = decision.rule.member
                if member.spec.group and member.spec.group not in reading.winners:
                    winners.append(Winner(entry.sequence, revision, member.spec.group, member.since))
                if parts.roster.stands(member):
                    messages.append(parts.outbox.delivery(entry, decision))
        if winners:
            # Recorded first, so that whoever resumes after a crash picks the same, whatever the fit is then.
            self._state.winners += winners
            await parts.lease.save()
        return messages


class UnmatchedLane(Lane):
    def __init__(self, parts: Parts) -> None:
        super().__init__(UNMATCHED_LANE, parts)

    async def _pages(self) -> AsyncIterator[Page]:
        async for page in super()._pages():
            while any(self._state.lanes[lane].after < page.position for lane in DELIVERING_LANES):
                await self._parts.lease.changed()
            yield page

    def _is_due(self, entry: Published) -> bool:
        if entry.artifact.revision in self._parts.matched:
            self._parts.matched.discard(entry.artifact.revision)
            return False
        return super()._is_due(entry)

    def _is_mine(self, member: Member) -> bool:
        return True

    async def _outcome(self, batch: Batch, matcher: Matcher) -> list[Outgoing]:
        return [
            self._parts.outbox.unmatched(
                entry, [verdict_of(miss, entry.artifact) for miss in matcher.near_misses(reading)]
            )
            for entry, reading in batch
            if not reading.too_long and not matcher.matches(reading)
        ]

"""Following the log for one kind of subscription, while reading, embedding and delivering overlap."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from sembus_core.errors import Unavailable
from sembus_core.limits import MAX_PASSAGES
from sembus_core.log import Entry, Event, LogReader, Page, Published, Rejected
from sembus_core.nats import Outgoing
from sembus_router.engine.match_engine import MatchEngine, PreparedPlan
from sembus_router.matching.batches import Batch
from sembus_router.matching.matcher import Matcher
from sembus_router.matching.plan import plan_for
from sembus_router.matching.reasons import verdict_of
from sembus_router.pipeline.checkpoint import DELIVERING_LANES, UNMATCHED_LANE, Cursor, Winner
from sembus_router.pipeline.lease import Lease
from sembus_router.pipeline.outbox import Outbox
from sembus_router.subscriptions.follower import SubscriptionFollower
from sembus_router.subscriptions.state import Subscription, SubscriptionState, is_change, is_teaching

_PAUSE = 0.2
_AHEAD = 2  # batches at the embedder while one is being delivered
_MATCHED_REMEMBERED = 500_000
TOO_LONG = f"its text has more than {MAX_PASSAGES:,} passages, so it is not matched by meaning; split it"


@dataclass(frozen=True)
class Pipeline:
    """What the routing replica's tasks share."""

    log: LogReader
    follower: SubscriptionFollower
    engine: MatchEngine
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


def lane_of(member: Subscription) -> str:
    """By the declaration alone: lanes may see teachings at different moments, and must still agree."""
    if not member.needs_meaning:
        return "plain"
    if member.spec.on_degraded == "deliver":
        return "degradable"
    return "taught" if member.spec.group or member.spec.examples else "semantic"


class Lane:
    def __init__(self, name: str, pipeline: Pipeline) -> None:
        self._name = name
        self._pipeline = pipeline
        self._state = pipeline.lease.state
        self._subscriptions = SubscriptionState()
        for event in pipeline.follower.changes:
            if event.sequence <= self._state.lanes[name].after:
                self._subscriptions.apply(event)
        self._version = -1
        self._members: list[Subscription] = []
        self._prepared = PreparedPlan(plan_for([]))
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
                async for page in self._pipeline.log.pages(position):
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
        created = self._subscriptions.apply(entry)
        if self._name == "plain":  # the lane that never waits
            if created and created.start != "now":
                self._state.replays.setdefault(created.id, 0)
            if isinstance(entry, Rejected):
                yield _Step(Cursor(), messages=[self._pipeline.outbox.rejected(entry)])

    def _match(self, run: list[Published], tasks: asyncio.TaskGroup) -> Iterator[_Step]:
        if not run:
            return
        due, report = filter(self._is_due, run), partial(self._pipeline.report, self._name)
        for batch, matcher in self._pipeline.engine.match(self._current_plan(), due, report):
            last = batch[-1][0]
            yield _Step(Cursor(last.sequence - 1, last.artifact.revision), batch, tasks.create_task(matcher))

    def _is_due(self, entry: Published) -> bool:
        return not self._state.is_done(self._name, entry)

    def _is_mine(self, member: Subscription) -> bool:
        return lane_of(member) == self._name

    def _current_plan(self) -> PreparedPlan:
        if self._version != self._subscriptions.version:
            self._version = self._subscriptions.version
            members = [member for member in self._subscriptions.members.values() if self._is_mine(member)]
            if members != self._members:
                self._members, self._prepared = members, PreparedPlan(plan_for(members))
        return self._prepared

    async def _deliver(self) -> None:
        while True:
            step = await self._steps.get()
            messages = await self._outcome(step.batch, await step.matcher) if step.matcher else step.messages
            if messages:
                await self._pipeline.outbox.store(messages)
            self._state.advance(self._name, step.cursor)
            self._pipeline.lease.position.advance()

    async def _outcome(self, batch: Batch, matcher: Matcher) -> list[Outgoing]:
        pipeline = self._pipeline
        recorded: dict[int, dict[str, int]] = {}
        for won in self._state.winners:
            recorded.setdefault(won.revision, {})[won.group] = won.id
        if len(pipeline.matched) > _MATCHED_REMEMBERED:
            pipeline.matched.clear()
        messages, winners = [], []
        for entry, candidate in batch:
            revision = entry.artifact.revision
            candidate.winners = recorded.get(revision, candidate.winners)
            if candidate.too_long:
                messages.append(pipeline.outbox.refused(entry, TOO_LONG))
            for decision in matcher.matches(candidate):
                pipeline.matched.add(revision)
                member = decision.rule.subscription
                if member.spec.group and member.spec.group not in candidate.winners:
                    winners.append(Winner(entry.sequence, revision, member.spec.group, member.id))
                if pipeline.follower.is_active(member):
                    messages.append(pipeline.outbox.delivery(entry, decision))
        if winners:
            # Recorded first, so that whoever resumes after a crash picks the same, whatever the fit is then.
            self._state.winners += winners
            await pipeline.lease.save()
        return messages


class UnmatchedLane(Lane):
    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__(UNMATCHED_LANE, pipeline)

    async def _pages(self) -> AsyncIterator[Page]:
        async for page in super()._pages():
            await self._pipeline.lease.position.until(partial(self._is_delivered, page), None)
            yield page

    def _is_delivered(self, page: Page) -> bool:
        return all(self._state.lanes[lane].after >= page.position for lane in DELIVERING_LANES)

    def _is_due(self, entry: Published) -> bool:
        if entry.artifact.revision in self._pipeline.matched:
            self._pipeline.matched.discard(entry.artifact.revision)
            return False
        return super()._is_due(entry)

    def _is_mine(self, member: Subscription) -> bool:
        return True

    async def _outcome(self, batch: Batch, matcher: Matcher) -> list[Outgoing]:
        return [
            self._pipeline.outbox.unmatched(
                entry, [verdict_of(miss, entry.artifact) for miss in matcher.near_misses(candidate)]
            )
            for entry, candidate in batch
            if not candidate.too_long and not matcher.matches(candidate)
        ]

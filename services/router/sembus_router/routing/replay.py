"""Giving a new subscription what came before it. Its lane has all that follows its declaration."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import nullcontext, suppress
from datetime import datetime

from sembus_core.log import Published
from sembus_core.nats import MESSAGE_ID, StreamReader
from sembus_router.delivery.delivering import Match
from sembus_router.delivery.outbox import origin_of
from sembus_router.engine.match_engine import PreparedPlan
from sembus_router.history.rows import Delivered
from sembus_router.matching.batches import Batch
from sembus_router.matching.matcher import Matcher
from sembus_router.matching.plan import plan_for
from sembus_router.parts import Pipeline
from sembus_router.routing.kinds import LaneKind, kind_of
from sembus_router.subscriptions.state import Subscription

_LONGEST_GATHERING_SECONDS = 5.0


class Replays:
    def __init__(self, pipeline: Pipeline, tasks: asyncio.TaskGroup) -> None:
        self.waiting: str | None = None
        self._pipeline = pipeline
        self._state = pipeline.state
        self._held = pipeline.lease.held
        self._tasks = tasks
        self._noted: set[int] = set()
        self._running: set[int] = set()
        self._wanted = asyncio.Event()
        self._group_turns: dict[str, asyncio.Lock] = {}

    def note(self, subscriptions: Iterable[Subscription], resumed: Mapping[int, int]) -> None:
        """Those declared after the place from which their share resumed have yet to begin their replay."""
        for each in subscriptions:
            current = self._state.by_id.get(each.id)
            if each.start == "now" or each.id in self._noted or current is None:
                continue
            self._noted.add(each.id)
            share = self._state.unit_of(current).share
            if share in resumed and each.id > resumed[share]:
                self._held[share].replays.setdefault(each.id, 0)
                self._wanted.set()

    async def run(self) -> None:
        while True:
            if not self._due():
                await self._wanted.wait()
            # Subscriptions declared together share one pass, and a group is whole before it is asked.
            with suppress(TimeoutError):
                async with asyncio.timeout(_LONGEST_GATHERING_SECONDS):
                    await self._pipeline.follower.wait_for_pause()
            self._wanted.clear()
            cohorts: dict[LaneKind, list[Subscription]] = {}
            for id, number in self._due():
                known = self._state.by_id.get(id)
                if known and self._is_own(known, number):
                    self._running.add(id)
                    cohorts.setdefault(kind_of(self._state.unit_of(known), [known]), []).append(known)
                else:
                    del self._held[number].replays[id]
            self._pipeline.lease.position.advance()
            for kind, cohort in cohorts.items():
                self._tasks.create_task(self._replay(cohort, kind.types))

    def _due(self) -> list[tuple[int, int]]:
        """The subscriptions whose replay is to be started, each with the number of its share."""
        return [
            (id, number)
            for number, share in self._held.items()
            for id in share.replays
            if id not in self._running
        ]

    def _is_own(self, subscription: Subscription, number: int) -> bool:
        """A checkpoint of version 1 gives its replays to every share."""
        migrated = subscription.id <= self._pipeline.lease.checkpoint.history_from
        return not migrated or self._state.unit_of(subscription).share == number

    async def _replay(self, cohort: list[Subscription], types: frozenset[str] | None) -> None:
        pipeline = self._pipeline
        group = cohort[0].spec.group
        own = {each.id for each in cohort}
        turn = self._group_turns.setdefault(group, asyncio.Lock()) if group else nullcontext()
        async with turn:
            known = self._state.groups.get(group or "")
            if known:
                # What live routing gives to a group's older members must be known first.
                await pipeline.progress.until(
                    lambda: pipeline.progress.has_passed(known.unit, max(own)), None
                )
            await pipeline.attempt(f"replaying to {cohort[0].spec.name}", lambda: self._pass(cohort, types))
        for share in self._held.values():
            share.replays = {id: after for id, after in share.replays.items() if id not in own}
        self._running -= own
        pipeline.lease.position.advance()

    async def _pass(self, cohort: list[Subscription], types: frozenset[str] | None) -> None:
        """Read the log once for the whole cohort, from where the checkpoint says that its replay stands."""
        pipeline = self._pipeline
        own = {each.id for each in cohort}
        members = {}
        for subscription in cohort:
            for member in (*pipeline.follower.rivals(subscription), subscription):
                members[member.key] = member
        grouped = {each.id: each for each in members.values() if each.spec.group}
        # A group gives an artifact to one member, so a replay leaves out what the group has handed out.
        taken = await self._in_streams_of(grouped.values())
        prepared = PreparedPlan(plan_for(members.values()))
        shares = [share for share in self._held.values() if own & share.replays.keys()]
        start = min(after for share in shares for id, after in share.replays.items() if id in own)
        async for page, entries in pipeline.due.pages(start, max(own), types):
            current = [entry for entry in entries if pipeline.log.current(entry.ref) == entry.brief.revision]
            if grouped:
                taken |= await self._in_history_of(grouped.keys() - own, current)
            untaken = [entry for entry in current if entry.brief.revision not in taken]
            async for batch, scoring in pipeline.engine.match(prepared, untaken, self._report):
                matcher = await scoring
                await pipeline.deliverer.deliver(_matches(batch, matcher, own))
            for share in shares:
                share.replays.update(dict.fromkeys(own & share.replays.keys(), page.position))
            if own.isdisjoint(self._state.by_id):  # all have unsubscribed
                return

    async def _in_history_of(self, members: set[int], entries: list[Published]) -> set[int]:
        """The revisions among the entries that the history shows as delivered to one of the members."""
        recorded = await self._pipeline.history.read(entry.brief.revision for entry in entries)
        return {
            revision
            for revision, rows in recorded.items()
            if any(isinstance(row, Delivered) and row.subscription in members for _, row in rows)
        }

    def _report(self, reason: str | None) -> None:
        self.waiting = reason

    async def _in_streams_of(self, members: Iterable[Subscription]) -> set[int]:
        """The revisions that a group has handed out, also where there is no history of that."""
        taken = set()
        for member in members:
            stream, subject = self._pipeline.consumers.address(member.key)
            async with StreamReader(
                self._pipeline.connection, stream, subject=subject, headers_only=True
            ) as reader:
                async for messages in reader.drain():
                    ids = [message.headers[MESSAGE_ID] for message in messages]
                    taken |= {origin_of(id)[1] for id in ids if id.split("-")[2] == str(member.id)}
        return taken


def _matches(batch: Batch, matcher: Matcher, own: set[int]) -> list[Match]:
    matches = []
    for entry, candidate in batch:
        for decision in matcher.matches(candidate):
            subscription = decision.rule.subscription
            if subscription.id in own and _is_in_range(entry, subscription):
                matches.append(Match(entry, subscription, decision, "replay"))
    return matches


def _is_in_range(entry: Published, subscription: Subscription) -> bool:
    """A subscription's id is the sequence of its declaration, where its replay ends."""
    if entry.sequence >= subscription.id:
        return False
    start = subscription.start
    return not isinstance(start, datetime) or entry.artifact.created_at >= start

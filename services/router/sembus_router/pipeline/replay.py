"""Giving a new subscription what came before it. Its lane has all that follows `id`, and this the rest."""

import asyncio
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from datetime import datetime
from functools import partial

from sembus_core.log import Published
from sembus_core.nats import MESSAGE_ID, Connection, StreamReader
from sembus_router.engine.match_engine import PreparedPlan
from sembus_router.matching.plan import plan_for
from sembus_router.pipeline.lane import Pipeline, lane_of
from sembus_router.pipeline.outbox import origin_of
from sembus_router.subscriptions.state import Subscription

_LONGEST_GATHERING = 5.0


class Replays:
    def __init__(self, connection: Connection, pipeline: Pipeline) -> None:
        self._connection = connection
        self._pipeline = pipeline
        self._state = pipeline.lease.state
        self._running: set[int] = set()
        self._one_group_at_a_time = asyncio.Lock()

    async def run(self) -> None:
        follower = self._pipeline.follower
        async with asyncio.TaskGroup() as tasks:
            while True:
                await self._pipeline.lease.position.until(
                    lambda: self._state.replays.keys() - self._running, None
                )
                # Subscriptions declared together share one pass, and a group is whole before it is asked.
                with suppress(TimeoutError):
                    await asyncio.wait_for(follower.wait_for_pause(), _LONGEST_GATHERING)
                due = self._state.replays.keys() - self._running
                await follower.position.reach(max(due))
                cohorts: dict[str, list[Subscription]] = {}
                for member in follower.state.members.values():
                    if member.id in due:
                        self._running.add(member.id)
                        cohorts.setdefault(lane_of(member), []).append(member)
                self._finish(due - self._running)
                for cohort in cohorts.values():
                    tasks.create_task(self._replay(cohort))

    async def _replay(self, cohort: list[Subscription]) -> None:
        grouped = [member for member in cohort if member.spec.group]
        async with self._one_group_at_a_time if grouped else nullcontext():
            # What live routing gives to a group's older members must be known first.
            newest = max((member.id for member in grouped), default=0)
            await self._pipeline.lease.position.until(
                lambda: self._state.lanes["taught"].after >= newest, None
            )
            await self._pass(cohort)
        self._finish({member.id for member in cohort})

    async def _pass(self, cohort: list[Subscription]) -> None:
        pipeline = self._pipeline
        own = {member.id for member in cohort}
        members = {
            each.key: each for member in cohort for each in (*pipeline.follower.rivals(member), member)
        }
        taken = await self._given_to(member for member in members.values() if member.spec.group)
        prepared = PreparedPlan(plan_for(members.values()))
        who = f"replay {min(own)}"
        async for page in pipeline.log.pages(min(self._state.replays[id] for id in own), max(own)):
            current = (
                entry
                for entry in page.entries
                if isinstance(entry, Published) and pipeline.log.current(entry.ref) == entry.artifact.revision
            )
            for batch, scoring in pipeline.engine.match(prepared, current, partial(pipeline.report, who)):
                matcher = await scoring
                await pipeline.outbox.store(
                    [
                        pipeline.outbox.delivery(entry, decision)
                        for entry, candidate in batch
                        for decision in matcher.matches(candidate)
                        if (member := decision.rule.subscription).id in own
                        and _is_in_range(entry, member)
                        and (member.spec.group, entry.artifact.revision) not in taken
                        and pipeline.follower.is_active(member)
                    ]
                )
            self._state.replays.update(dict.fromkeys(own, page.position))
            if not any(map(pipeline.follower.is_active, cohort)):
                return

    async def _given_to(self, members: Iterable[Subscription]) -> set[tuple[str | None, int]]:
        """The revisions that each group has already handed to a member."""
        taken = set()
        for member in members:
            stream, subject = self._pipeline.outbox.address(*member.key)
            async with StreamReader(self._connection, stream, subject=subject, headers_only=True) as reader:
                async for messages in reader.drain():
                    ids = [message.headers[MESSAGE_ID] for message in messages]
                    mine = [id for id in ids if id.split("-")[2] == str(member.id)]
                    taken |= {(member.spec.group, origin_of(id)[1]) for id in mine}
        return taken

    def _finish(self, finished: set[int]) -> None:
        self._running -= finished
        for id in finished:
            del self._state.replays[id]
        self._pipeline.lease.position.advance()


def _is_in_range(entry: Published, member: Subscription) -> bool:
    too_old = isinstance(member.start, datetime) and entry.artifact.created_at < member.start
    return entry.sequence < member.id and not too_old

"""Giving a new subscription what came before it. Its lane has all that follows `since`, and this the rest."""

import asyncio
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from datetime import datetime

from sembus_core.log import Published
from sembus_core.nats import MESSAGE_ID, Link, StreamReader
from sembus_router.engine.engine import Bench
from sembus_router.matching.batches import batches
from sembus_router.matching.plan import plan_for
from sembus_router.pipeline.lane import Parts, lane_of
from sembus_router.pipeline.outbox import origin_of
from sembus_router.subscriptions.state import Member

_LONGEST_GATHERING = 5.0


class Replays:
    def __init__(self, link: Link, parts: Parts) -> None:
        self._link = link
        self._parts = parts
        self._state = parts.lease.state
        self._running: set[int] = set()
        self._one_group_at_a_time = asyncio.Lock()

    async def run(self) -> None:
        roster = self._parts.roster
        async with asyncio.TaskGroup() as tasks:
            while True:
                while not self._state.replays.keys() - self._running:
                    await self._parts.lease.changed()
                # Subscriptions declared together share one pass, and a group is whole before it is asked.
                with suppress(TimeoutError):
                    await asyncio.wait_for(roster.calm(), _LONGEST_GATHERING)
                due = self._state.replays.keys() - self._running
                await roster.reach(max(due))
                cohorts: dict[str, list[Member]] = {}
                for member in roster.registry.members.values():
                    if member.since in due:
                        self._running.add(member.since)
                        cohorts.setdefault(lane_of(member), []).append(member)
                self._finish(due - self._running)
                for cohort in cohorts.values():
                    tasks.create_task(self._replay(cohort))

    async def _replay(self, cohort: list[Member]) -> None:
        grouped = [member for member in cohort if member.spec.group]
        async with self._one_group_at_a_time if grouped else nullcontext():
            # What live routing gives to a group's older members must be known first.
            while any(self._state.lanes["taught"].after < member.since for member in grouped):
                await self._parts.lease.changed()
            await self._pass(cohort)
        self._finish({member.since for member in cohort})

    async def _pass(self, cohort: list[Member]) -> None:
        parts = self._parts
        own = {member.since for member in cohort}
        members = {each.key: each for member in cohort for each in (*parts.roster.rivals(member), member)}
        taken = await self._given_to(member for member in members.values() if member.spec.group)
        bench = Bench(plan_for(members.values()))
        who = f"replay {min(own)}"
        async for page in parts.journal.pages(min(self._state.replays[since] for since in own), max(own)):
            current = (
                entry
                for entry in page.entries
                if isinstance(entry, Published)
                and parts.journal.current(entry.ref) == entry.artifact.revision
            )
            for batch in batches(bench.plan, current):
                readings = [reading for _, reading in batch]
                matcher = await parts.judge.patient_matcher(
                    bench, readings, lambda why: parts.report(who, why)
                )
                await parts.outbox.store(
                    [
                        parts.outbox.delivery(entry, decision)
                        for entry, reading in batch
                        for decision in matcher.matches(reading)
                        if (member := decision.rule.member).since in own
                        and _is_in_range(entry, member)
                        and (member.spec.group, entry.artifact.revision) not in taken
                        and parts.roster.stands(member)
                    ]
                )
            self._state.replays.update(dict.fromkeys(own, page.position))
            if not any(map(parts.roster.stands, cohort)):
                return

    async def _given_to(self, members: Iterable[Member]) -> set[tuple[str | None, int]]:
        """The revisions that each group has already handed to a member."""
        taken = set()
        for member in members:
            stream, subject = self._parts.outbox.address(*member.key)
            async with StreamReader(self._link, stream, subject=subject, headers_only=True) as reader:
                async for messages in reader.drain():
                    ids = [message.headers[MESSAGE_ID] for message in messages]
                    mine = [id for id in ids if id.split("-")[2] == str(member.since)]
                    taken |= {(member.spec.group, origin_of(id)[1]) for id in mine}
        return taken

    def _finish(self, finished: set[int]) -> None:
        self._running -= finished
        for since in finished:
            del self._state.replays[since]
        self._parts.lease.announce()


def _is_in_range(entry: Published, member: Member) -> bool:
    too_old = isinstance(member.start, datetime) and entry.artifact.created_at < member.start
    return entry.sequence < member.since and not too_old

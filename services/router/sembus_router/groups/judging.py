"""The artifacts that wait for a judge: ask it, hear its answers, and route each when it is due.

They are listed in their share of the checkpoint, so whoever takes the share over goes on with them.
"""

import asyncio
import time
from functools import partial

from sembus_core.log import Forgotten, Published
from sembus_core.protocol.artifacts import StoredArtifact, ref_of
from sembus_core.protocol.deliveries import DeliveryRecord
from sembus_router.delivery.delivering import delivery_id
from sembus_router.engine.match_engine import PreparedPlan
from sembus_router.groups.choices import question_id, question_of, verdict_in
from sembus_router.groups.delivering import deliver_picks
from sembus_router.groups.lessons import Lessons, Teach
from sembus_router.groups.picking import Picker
from sembus_router.groups.unmatched import queue_unmatched
from sembus_router.history.rows import Assigning, Picked
from sembus_router.matching.plan import plan_for
from sembus_router.parts import Pipeline
from sembus_router.sharing.checkpoint import Deferred
from sembus_router.subscriptions.state import Subscription, Unit

_LOOK_SECONDS = 0.05  # while nothing is written to the log, for new questions and for time-outs


async def hear_judges(pipeline: Pipeline, teach: Teach) -> None:
    """For the shares that this router holds, until it is cancelled."""
    hearings: dict[int, Hearing] = {}  # by unit
    running: set[int] = set()

    def unheard() -> set[int]:
        return {each.unit for share in pipeline.lease.held.values() for each in share.deferred} - running

    async def hear(unit: int) -> None:
        await pipeline.attempt("hearing a judge", hearings[unit].run)
        running.discard(unit)
        pipeline.lease.position.advance()

    follower = pipeline.follower
    await follower.position.until(lambda: follower.settings.has_had_judges, None)
    async with asyncio.TaskGroup() as tasks:
        while True:
            await pipeline.lease.position.until(unheard, None)
            for unit in unheard():
                if unit not in hearings:
                    hearings[unit] = Hearing(pipeline, unit, Lessons(pipeline.state, teach))
                running.add(unit)
                tasks.create_task(hear(unit))


class Hearing:
    """One group's questions to its judge."""

    def __init__(self, pipeline: Pipeline, unit: int, lessons: Lessons) -> None:
        self._pipeline = pipeline
        self._unit = unit
        shares = pipeline.lease.held.items()
        number, self._share = next((n, s) for n, s in shares if any(each.unit == unit for each in s.deferred))
        self._group = pipeline.state.units.get(unit) or Unit(unit, number)
        self._lessons = lessons
        self._asked: dict[int, int] = {}  # by revision: the question's sequence in the judge's stream
        self._verdicts: dict[int, int | None] = {}  # by revision

    async def run(self) -> None:
        """Until nothing waits, and all that the judge said is taught."""
        log = self._pipeline.log
        heard = min((each.sequence for each in self._waiting()), default=log.position)
        while self._waiting() or self._lessons:
            if not self._waiting():
                heard = log.position
            await self._ask(
                [each for each in self._waiting() if each.judge and each.revision not in self._asked]
            )
            now_ms = time.time() * 1000
            end = log.position
            await self._listen(heard, end)
            heard = end
            due = self._due(now_ms)
            if due:
                await self._route(due)
            await self._lessons.teach_if_due()
            if due:
                await self._close(due)
            await log.progress.until(partial(self._has_news, heard), _LOOK_SECONDS)

    def _has_news(self, heard: int) -> bool:
        return self._pipeline.log.position > heard

    def _waiting(self) -> list[Deferred]:
        return [each for each in self._share.deferred if each.unit == self._unit]

    def _candidates(self, deferred: Deferred) -> list[Subscription]:
        return list(filter(None, map(self._pipeline.state.by_id.get, deferred.candidates)))

    async def _ask(self, new: list[Deferred]) -> None:
        pipeline = self._pipeline
        artifacts = await pipeline.log.artifacts(each.revision for each in new)
        questions = {}
        for each in new:
            artifact = artifacts.get(each.revision)
            judge = pipeline.state.by_id.get(each.judge)
            candidates = self._candidates(each)
            if artifact and judge and candidates:
                id = delivery_id(ref_of(artifact.producer, artifact.id), each.revision, judge.id, -self._unit)
                question = question_of(each, artifact, judge, candidates)
                body = DeliveryRecord(id=id, subscription=judge.spec.name, artifact=question).encode()
                if pipeline.outbox.fits(body):
                    questions[each.revision] = pipeline.outbox.delivery(judge.key, id, body)
        sequences = await pipeline.outbox.store(list(questions.values()))
        self._asked |= dict.fromkeys((each.revision for each in new), 0)
        self._asked |= zip(questions, sequences, strict=True)

    async def _listen(self, after: int, until: int) -> None:
        """The judge's first answer in time counts."""
        pipeline = self._pipeline
        open = {question_id(each): each for each in self._waiting() if each.judge}
        async for page in pipeline.log.pages(after, until):
            if any(isinstance(entry, Forgotten) for entry in page.entries):
                kept = await pipeline.log.artifacts(each.revision for each in open.values())
                self._verdicts |= {each.revision: 0 for each in open.values() if each.revision not in kept}
            for entry in page.entries:
                answer = entry.brief if isinstance(entry, Published) else None
                if not isinstance(answer, StoredArtifact) or answer.reply_to is None:
                    continue
                deferred = open.get(answer.reply_to.id)
                judge = deferred and pipeline.state.by_id.get(deferred.judge)
                if deferred and judge and answer.producer == judge.agent:
                    self._verdicts.setdefault(
                        deferred.revision, verdict_in(answer, self._candidates(deferred))
                    )

    def _due(self, now_ms: float) -> list[Deferred]:
        """Those that need wait no longer, and have no earlier message of their thread that must."""
        due = []
        busy = set()
        for each in self._waiting():
            is_over = each.revision in self._verdicts or each.until_ms < now_ms or each.winners
            if (is_over or self._asked.get(each.revision) == 0) and each.thread not in busy:
                due.append(each)
            elif each.thread:
                busy.add(each.thread)
        return due

    async def _route(self, due: list[Deferred]) -> None:
        pipeline = self._pipeline
        members = [each for each in pipeline.state.members.values() if self._is_member(each)]
        entries = await self._entries(due, {each.id for each in members})
        recorded = {each.revision: each.winners for each in due if each.winners}
        verdicts = {each.revision: self._verdicts.get(each.revision, 0) for each in due if each.judge}
        undecided = {each.revision for each in due}
        async for batch, scoring in pipeline.engine.match(PreparedPlan(plan_for(members)), entries):
            picks = await Picker(pipeline, self._group, await scoring).picks(batch, recorded, (), verdicts)
            winners = {pick.revision: pick.winners for pick in picks}
            self._share.deferred = [
                each._replace(winners=winners.get(each.revision, each.winners))
                if each.unit == self._unit
                else each
                for each in self._share.deferred
            ]
            await deliver_picks(pipeline, self._group, picks)
            undecided -= winners.keys()
            self._lessons.add([pick for pick in picks if pick.why == "judged"])
        await pipeline.history.write([Picked(revision, self._unit, "unjudged") for revision in undecided])

    def _is_member(self, subscription: Subscription) -> bool:
        return bool(subscription.spec.group) and self._pipeline.state.unit_of(subscription).id == self._unit

    async def _entries(self, due: list[Deferred], members: set[int]) -> list[Published]:
        """But for those that were forgotten meanwhile, or that a person has assigned."""
        pipeline = self._pipeline
        artifacts = await pipeline.log.artifacts(each.revision for each in due)
        rows = await pipeline.history.read(artifacts)
        entries = []
        for each in due:
            artifact = artifacts.get(each.revision)
            assigned = {
                row.subscription for _, row in rows.get(each.revision, ()) if isinstance(row, Assigning)
            }
            if artifact and assigned.isdisjoint(members):
                entries.append(
                    Published(each.sequence, ref_of(artifact.producer, artifact.id), artifact, time.time_ns())
                )
        return entries

    async def _close(self, due: list[Deferred]) -> None:
        """Take back the questions that got no answer, and record what nobody got."""
        pipeline = self._pipeline
        for each in due:
            judge = pipeline.state.by_id.get(each.judge)
            sequence = self._asked.get(each.revision)
            if judge and sequence and each.revision not in self._verdicts:
                await pipeline.connection.jetstream.erase(pipeline.consumers.address(judge.key)[0], sequence)
        revisions = {each.revision for each in due}
        untaken = [
            each for each in self._waiting() if each.revision in revisions and not self._is_taken(each)
        ]
        entries = await self._entries(untaken, set())
        for entry in entries:
            await pipeline.progress.reach(entry.artifact.type, entry.sequence, None)
        await queue_unmatched(
            pipeline, entries, await pipeline.history.read(e.brief.revision for e in entries)
        )
        self._share.deferred = [
            each for each in self._share.deferred if each.unit != self._unit or each.revision not in revisions
        ]
        for revision in revisions:
            self._asked.pop(revision, None)
            self._verdicts.pop(revision, None)
        pipeline.lease.position.advance()

    def _is_taken(self, deferred: Deferred) -> bool:
        winners = filter(None, map(self._pipeline.state.by_id.get, deferred.winners))
        return any(map(self._is_member, winners))

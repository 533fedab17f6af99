"""Joins, batches, deadlines, delays, a schedule and questions."""

import asyncio
import itertools
import time
from contextlib import suppress

from sembus import Artifact, Batch, Join, NoAnswer, NoMatch
from tests.chaos import history as names
from tests.chaos.clients.workload import ACK_WAIT, WORD, seen
from tests.chaos.history import BATCHED, ESCALATED, JOINED, URGENT, Question, Tick
from tests.support.stack import eventually


class Coordinating:
    agents = ("planner", "doer", "expert")

    def __init__(self, workload):
        self._work = workload
        self._planner = workload.buses["planner"]

    async def declare(self):
        work, expert = self._work, self._work.buses["expert"]

        async def subscribe(name, type, **options):
            return await work.buses["doer"].subscribe(name, type, ack_wait=ACK_WAIT, **options)

        @expert.consumes("Question", semantic_match=WORD, ack_wait=ACK_WAIT, max_attempts=1000)
        async def answer(artifact):
            return Artifact(type="Answer", payload={"question": artifact.id, "given_at": time.time()})

        join = Join(by="key", within=names.WITHIN, on_timeout="deliver")
        batch = Batch(size=names.BATCH_SIZE, wait=names.BATCH_WAIT, by="key")
        loops = [
            work.receive(await subscribe(JOINED, ["Left", "Right"], join=join), joined=True),
            work.receive(await subscribe(BATCHED, "Item", semantic_match=WORD, batch=batch), joined=True),
            work.receive(await subscribe(ESCALATED, "Alarm", tags=["never"])),
            self._hear_alarms(
                await subscribe(URGENT, "Alarm", deadline=names.DEADLINE, escalate_to=ESCALATED)
            ),
            work.receive(await subscribe("reminders", "Reminder")),
            self._hear_ticks(await subscribe("ticks", "Tick")),
            expert.run(),
        ]
        await expert.publish("declares the handler", type="Hello")
        await self._planner.schedule("clock", {"job": "tick"}, type="Tick", every=names.TICK)
        return loops

    def writers(self):
        return [
            self._join(),
            self._batch(),
            self._alarm(),
            self._remind(),
            self._schedule(),
            self._question(),
        ]

    async def _join(self):
        """Halves come in either order, and some never."""
        work, rng, late = self._work, self._work.rng("join"), []
        keys = itertools.count()
        while await work.pause(0.3):
            key, (first, second) = next(keys), rng.sample(["Left", "Right"], 2)
            if rng.random() < 0.9:
                late.insert(rng.randint(0, len(late)), (second, key))
            halves = [(first, key), *([late.pop()] if len(late) > 3 else [])]
            await work.publish(self._planner, *(work.draft(type, {JOINED}, key=key) for type, key in halves))

    async def _batch(self):
        work, rng = self._work, self._work.rng("batch")
        while await work.pause(rng.uniform(0.1, 1.2)):
            drafts = [work.draft("Item", {BATCHED}, key=rng.randrange(3)) for _ in range(rng.randint(1, 8))]
            await work.publish(self._planner, *drafts)

    async def _alarm(self):
        work, rng = self._work, self._work.rng("alarm")
        while await work.pause(0.4):
            payload = {"ignored": rng.random() < 0.4}
            await work.publish(
                self._planner, work.draft("Alarm", (), may_reach={URGENT, ESCALATED}, payload=payload)
            )

    async def _hear_alarms(self, subscription):
        async for delivery in self._work.deliveries(subscription):
            if delivery.artifact.payload["ignored"]:
                self._work.history.received += seen(delivery, acked=False)
            else:
                await self._work.acknowledge(delivery)

    async def _remind(self):
        """Some are cancelled, by a new revision or by `forget`."""
        work, rng = self._work, self._work.rng("remind")
        while await work.pause(0.4):
            publish, _ = draft = work.draft("Reminder", {"reminders"}, delay=rng.uniform(1, 4))
            if await work.publish(self._planner, draft) and (chance := rng.random()) < 0.3:
                if chance < 0.1:
                    done = await work.forget(self._planner, publish.id)
                else:
                    again = work.draft("Reminder", {"reminders"}, id=publish.id, delay=1)
                    done = await work.publish(self._planner, again)
                in_time = done and time.monotonic() < publish.started + publish.delay
                publish.must_reach, publish.may_reach = set(), set() if in_time else {"reminders"}

    async def _hear_ticks(self, subscription):
        async for delivery in self._work.deliveries(subscription):
            tick = delivery.artifact
            self._work.history.ticks.append(
                Tick(tick.id, tick.revision, tick.created_at.timestamp(), delivery.id)
            )
            with self._work.trying():
                await delivery.ack()

    async def _schedule(self):
        history = self._work.history
        await self._work.stopping.wait()
        stopped = time.time()
        try:
            await eventually(lambda: any(tick.due > stopped for tick in history.ticks))
        except AssertionError:
            history.incidents.append("the schedule no longer ticks")
        await self._planner.unschedule("clock")

    async def _question(self):
        """Each is asked once among the faults, and once more after them."""
        work, rng = self._work, self._work.rng("ask")
        questions = work.history.questions
        async with asyncio.TaskGroup() as asking:
            while await work.pause(0.7):
                id = f"question-{len(questions)}"
                questions[id] = Question(answerable=rng.random() < 0.8)
                asking.create_task(self._ask(id, timeout=10))
        for _ in range(2):  # the last fault may not be over for the first
            await asyncio.gather(*(self._ask(id, timeout=60) for id in questions))
            if all(question.outcomes for question in questions.values()):
                break

    async def _ask(self, id, timeout):
        question = self._work.history.questions[id]
        type = "Question" if question.answerable else "Riddle"
        with self._work.trying(), suppress(NoAnswer):
            try:
                question.outcomes.add((await self._planner.ask(WORD, type=type, id=id, timeout=timeout)).id)
            except NoMatch:
                question.outcomes.add("NoMatch")

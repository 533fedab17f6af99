"""Conversations: threads, streamed answers, declines, cancellations, hand-backs and updates."""

import asyncio
import itertools
import time

from sembus import NoAnswer, NoMatch, RetryAfter
from tests.chaos.clients.routing import TOPICS
from tests.chaos.clients.workload import ACK_WAIT
from tests.chaos.history import Turn

GROUP, FALLBACK = "front", "front-people"
MEMBERS = {f"front-{name}": examples for name, examples in TOPICS.items()}
THREADS = 4
WORDS = ["one ", "two ", "three"]
ACTS = ["answer"] * 5 + ["decline", "bounce", "hand back", "fail", "cancel"]


class Conversing:
    agents = ("caller", "front")

    def __init__(self, workload):
        self._work = workload
        self._caller, self._front = workload.buses["caller"], workload.buses["front"]
        self._turns = workload.history.turns
        self._done_once = set()

    async def declare(self):
        # Faults use attempts too, and a dead turn would break no promise.
        options = {"ack_wait": ACK_WAIT, "max_attempts": 100, "backoff": 0.1, "concurrency": 3}
        for name, examples in MEMBERS.items():
            self._front.consumes("Chat", name=name, group=GROUP, examples=examples, **options)(self._handle)
        self._front.consumes("Chat", name=FALLBACK, tags=["never"], **options)(self._handle)
        await self._front.settle(timeout=600)
        await self._front.configure_group(GROUP, fallback=FALLBACK)
        return [self._front.run()]

    def writers(self):
        return [*map(self._talk, range(THREADS)), self._update()]

    def _is_first(self, turn, what):
        is_first = (turn.id, what) not in self._done_once
        self._done_once.add((turn.id, what))
        return is_first

    async def _handle(self, message: dict, delivery):
        turn = self._turns[delivery.artifact.id]
        turn.handlings.append((delivery.subscription, time.monotonic()))
        others = [name for name in MEMBERS if name != delivery.subscription]
        if turn.act == "decline" and delivery.subscription != FALLBACK:
            await delivery.decline("not mine")
        elif turn.act == "bounce" and self._is_first(turn, "there"):
            await delivery.reroute(others[0])
        elif turn.act == "bounce" and turn.handlings[0][0] in others and self._is_first(turn, "back"):
            await delivery.reroute(turn.handlings[0][0])
        elif turn.act == "hand back" and self._is_first(turn, "back"):
            raise RetryAfter(0.1)
        else:
            for word in WORDS:
                yield word
                await asyncio.sleep(0.02)
            if turn.act == "fail" and self._is_first(turn, "fail"):
                raise ConnectionError("a planned failure")

    async def _talk(self, thread):
        """Turns are sent in twos, so that the second waits for the first."""
        work = self._work
        rng, numbers = work.rng(f"thread-{thread}"), itertools.count()
        while await work.pause(0.5):
            asked = []
            for number in itertools.islice(numbers, 2):
                turn = Turn(f"turn-{thread}-{number}", thread, number, rng.choice(ACTS))
                self._turns[turn.id] = turn
                text = rng.choice(rng.choice(list(TOPICS.values())))
                with work.trying():
                    receipt = await self._caller.publish(
                        text, type="Chat", id=turn.id, thread=f"thread-{thread}", question=True
                    )
                    turn.revision = receipt.revision
                    asked.append(self._hear(turn, receipt))
            await asyncio.gather(*asked)

    async def _hear(self, turn, receipt):
        if turn.act == "cancel":
            with self._work.trying():
                await self._caller.cancel(receipt)
        texts = {}
        try:
            async for part in self._caller.follow(receipt, timeout=600):
                start = part.subscription, part.attempt
                texts[start] = texts.get(start, "") + part.text
            turn.streamed, turn.answer = texts[start], part.answer.payload["text"]
        except (NoAnswer, NoMatch) as error:
            turn.error = str(error)

    async def _update(self):
        rng = self._work.rng("updates")
        changes = [{"ack_wait": ACK_WAIT}, {"ack_wait": 2 * ACK_WAIT}, {"max_in_flight": 2}]
        changes += [{"max_in_flight": None}, {"rate_limit": "50/s"}, {"rate_limit": None}]
        while await self._work.pause(2):
            with self._work.trying():
                await self._front.update(rng.choice(list(MEMBERS)), **rng.choice(changes))

"""Assigning, rerouting, pausing and expiring, and traces that are read meanwhile."""

import asyncio
import time
from contextlib import suppress

from sembus import NotFound
from tests.chaos.clients.routing import TEXTS, TOPICS
from tests.chaos.clients.workload import ACK_WAIT, seen
from tests.chaos.history import GROUP, PARKED, Trace

MAX_AGE = 3
MEMBERS = {f"{name}-claims": examples for name, examples in TOPICS.items()}


def as_seen(trace, final):
    deliveries = tuple((each.subscription, each.id, each.state) for each in trace.deliveries)
    serial = trace.artifact.payload["serial"]
    return Trace(serial, trace.status, deliveries, trace.complete, final, time.monotonic())


class Correcting:
    agents = ("clerk", "claims")

    def __init__(self, workload):
        self._work = workload
        self._clerk, self._claims = workload.buses["clerk"], workload.buses["claims"]

    async def declare(self):
        bus = self._claims
        await bus.retain("Log", max_age=MAX_AGE)
        await bus.subscribe(PARKED, "Claim", where={"third": 0}, ack_wait=ACK_WAIT)
        await bus.pause(PARKED)
        logs = await bus.subscribe(
            "logs", "Log", semantic_match="log", semantic_threshold=0, ack_wait=ACK_WAIT
        )
        loops = [self._work.receive(logs), self._work.receive(await bus.subscription(PARKED))]
        for name, examples in MEMBERS.items():
            member = await bus.subscribe(name, "Claim", group="claims", examples=examples, ack_wait=ACK_WAIT)
            loops.append(self._handle_claims(member))
        return loops

    def writers(self):
        return [self._claim(), self._log()]

    async def _handle_claims(self, subscription):
        work = self._work
        async for delivery in work.deliveries(subscription):
            payload = delivery.artifact.payload
            if payload["reroute"] in (None, subscription.name):
                await work.acknowledge(delivery, in_group=True)
            else:
                work.history.received += seen(delivery, in_group=True, acked=False)
                await self._correct(payload["serial"], payload["reroute"], delivery.reroute)

    async def _correct(self, serial, target, call, *arguments):
        assignments = self._work.history.assignments
        assignments.setdefault((serial, target), False)
        with self._work.trying():
            await call(target, *arguments, teach=serial % 8 == 0)
            assignments[serial, target] = True

    async def _claim(self):
        work = self._work
        rng = work.rng("claims")
        async with asyncio.TaskGroup() as following:
            while await work.pause(0.3):
                target, rerouted = rng.choice(list(MEMBERS)), rng.random() < 0.4
                payload = {"reroute": target if rerouted else None}
                publish, _ = draft = work.draft("Claim", {GROUP}, text=rng.choice(TEXTS), payload=payload)
                if publish.serial % 3 == 0:  # somebody takes it, so it is not unmatched if the group does not
                    publish.must_reach, publish.may_reach = {PARKED}, {GROUP}
                for receipt in await work.publish(self._clerk, draft):
                    pause = rng.choice([0, 0.01, 0.3])
                    following.create_task(self._follow(publish, receipt, None if rerouted else target, pause))

    async def _follow(self, publish, receipt, target, pause):
        """An assignment comes before, during or after the routing of its claim."""
        await asyncio.sleep(pause)
        if target:
            await self._correct(publish.serial, target, self._claims.assign, receipt)
        await self._trace(receipt)

    async def _log(self):
        work = self._work
        async with asyncio.TaskGroup() as following:
            while await work.pause(0.5):
                drafts = [work.draft("Log", {"logs"}, text="request log", expires=True) for _ in range(3)]
                for receipt in (await work.publish(self._clerk, *drafts))[:1]:
                    following.create_task(self._trace(receipt, excused=NotFound))

    async def _trace(self, receipt, excused=()):
        with self._work.trying(), suppress(excused):
            self._work.history.traces.append(as_seen(await self._clerk.trace(receipt), final=False))

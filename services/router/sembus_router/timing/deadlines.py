"""Deliveries that stay unfinished for too long: past their deadline, or past the age at which all expire."""

import asyncio
import time

import structlog
from prometheus_client import Counter

from sembus_core.log import Published
from sembus_core.nats import StreamReader
from sembus_core.nats.streams import nanoseconds
from sembus_core.protocol.artifacts import ref_of
from sembus_core.protocol.durations import spelt
from sembus_router.delivery.delivering import Match
from sembus_router.delivery.outbox import AnyRecord, record_of, revisions_in
from sembus_router.delivery.states import UNFINISHED, outcome_of
from sembus_router.history.rows import Ended, EndState, Row
from sembus_router.parts import Pipeline
from sembus_router.subscriptions.state import Subscription

_INTERVAL = 0.1
_AT_ONCE = 4  # subscriptions
_OVERDUE = Counter("sembus_overdue_deliveries", "Deliveries that were unfinished for too long", ["outcome"])
_BY_OUTCOME = {name: _OVERDUE.labels(name) for name in ("rerouted", "dead", "expired")}

logger = structlog.get_logger()


class Deadlines:
    """It stores nothing of its own: what is overdue leaves its stream, and the consumer knows the rest."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._max_age = pipeline.connection.settings.delivery_max_age
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def run(self) -> None:
        state, held = self._pipeline.state, self._pipeline.lease.held
        watched: dict[tuple[int, float | None], asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                version = state.version
                wanted = {
                    (id, each.spec.deadline)
                    for id, each in state.by_id.items()
                    if state.unit_of(each).share in held
                }
                for key in watched.keys() - wanted:
                    watched.pop(key).cancel()
                for key in wanted - watched.keys():
                    watched[key] = tasks.create_task(self._watch(*key))
                await self._pipeline.follower.position.until(lambda: state.version != version, None)  # noqa: B023
                await asyncio.sleep(_INTERVAL)

    async def _watch(self, id: int, deadline: float | None) -> None:
        pipeline, after = self._pipeline, 0
        allowed = min(deadline or self._max_age, self._max_age)
        async with self._turns:
            if subscription := pipeline.state.by_id.get(id):
                await pipeline.consumers.upgrade(subscription.key)
        while subscription := pipeline.state.by_id.get(id):
            stream, subject = pipeline.consumers.address(subscription.key)
            async with self._turns:
                after = max(after, (await pipeline.consumers.sequences(subscription.key))[1])
                oldest = await pipeline.connection.jetstream.next(stream, after, subject)
                wait = allowed - (time.time_ns() - oldest.time_ns) / 1e9 if oldest else allowed
                if wait <= 0 and pipeline.lease.is_fresh():
                    after = await self._sweep(subscription, after, allowed, allowed == deadline)
                    continue
            await asyncio.sleep(max(wait, _INTERVAL))

    async def _sweep(self, subscription: Subscription, after: int, allowed: float, has_deadline: bool) -> int:
        """Deal with the next overdue deliveries, and return the sequence of the last."""
        pipeline = self._pipeline
        stream, subject = pipeline.consumers.address(subscription.key)
        before = time.time_ns() - nanoseconds(allowed)
        async with StreamReader(pipeline.connection, stream, after=after, subject=subject) as reader:
            overdue = [each for each in await reader.read(wait=_INTERVAL) if each.time_ns <= before]
        found = await pipeline.outcomes.answers({subscription.id: [each.sequence for each in overdue]})
        consumer, answers = found[subscription.id]
        states = {
            each.sequence: outcome_of(each.sequence, answers[each.sequence], consumer).state
            for each in overdue
        }
        unfinished = {
            each.sequence: record_of(each.body) for each in overdue if states[each.sequence] in UNFINISHED
        }
        if has_deadline:
            await self._escalate(subscription, unfinished, f"it was not acknowledged within {spelt(allowed)}")
        elif unfinished:
            detail = f"nobody handled it within {spelt(allowed)}"
            await pipeline.history.write(
                [
                    row
                    for at, record in unfinished.items()
                    for row in _ended(subscription, at, record, "expired", detail)
                ]
            )
            logger.warning(
                "deliveries_expired",
                agent=subscription.agent,
                name=subscription.spec.name,
                count=len(unfinished),
            )
        # Last, so that a crash on the way leaves them to be found again.
        # One that was given up goes too, since a consumer that forgets that would hand it out for ever.
        over = [at for at, state in states.items() if at in unfinished or state == "discarded"]
        await asyncio.gather(*(pipeline.consumers.withdraw(subscription.key, at) for at in over))
        return overdue[-1].sequence if overdue else after

    async def _escalate(self, subscription: Subscription, unfinished: dict[int, AnyRecord], why: str) -> None:
        pipeline, named = self._pipeline, subscription.spec.escalate_to
        target = pipeline.state.members.get(subscription.escalates_to or ("", ""))
        found = await pipeline.log.artifacts(
            [r for record in unfinished.values() for r in revisions_in(record)]
        )
        matches: list[Match] = []
        rows: list[Row] = []
        dead = []
        for sequence, record in unfinished.items():
            artifacts = [found[revision] for revision in revisions_in(record) if revision in found]
            if target and artifacts and all(each.is_visible_to(target.agent) for each in artifacts):
                entries = (
                    Published(each.revision, ref_of(each.producer, each.id), each) for each in artifacts
                )
                matches += [
                    Match(entry, target, via="escalation", source=subscription.id) for entry in entries
                ]
                rows += _ended(subscription, sequence, record, "rerouted", f"{why}, so it went to {named}")
            else:
                lack = (
                    "no longer exists"
                    if target is None
                    else "may not see it"
                    if artifacts
                    else "came too late"
                )
                reason = f"{why}, and {named} {lack}" if named else why
                dead.append(pipeline.outbox.dead(subscription.agent, record, reason, sequence))
                rows += _ended(subscription, sequence, record, "dead", reason)
        await pipeline.outbox.store(dead)
        await pipeline.deliverer.deliver(matches, rows)


def _ended(
    subscription: Subscription, sequence: int, record: AnyRecord, state: EndState, detail: str
) -> list[Ended]:
    _BY_OUTCOME[state].inc()
    return [Ended(each, subscription.id, sequence, state, detail) for each in revisions_in(record)]

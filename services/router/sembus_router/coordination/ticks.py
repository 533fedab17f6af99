"""Publishing the ticks of schedules. A tick's id and key follow from its time, so a repeat adds nothing."""

import asyncio
from datetime import UTC, datetime

from sembus_core.log import LogReader
from sembus_core.log.messages import artifact_message
from sembus_core.nats import Connection, Outgoing
from sembus_core.protocol.artifacts import Artifact, ref_of
from sembus_router.sharing.lease import Lease
from sembus_router.subscriptions.follower import SubscriptionFollower
from sembus_router.subscriptions.schedules import Schedule

_INTERVAL_SECONDS = 0.1


def tick_id(name: str, tick: datetime) -> str:
    return f"{name}-{tick.isoformat().replace('+00:00', 'Z')}"


def tick_message(connection: Connection, schedule: Schedule, tick: datetime) -> Outgoing:
    id = tick_id(schedule.name, tick)
    fields = schedule.stored.artifact | {"id": id, "idempotency_key": id, "created_at": tick}
    return artifact_message(connection, schedule.agent, Artifact.checked(**fields))


async def publish_ticks(
    connection: Connection, log: LogReader, follower: SubscriptionFollower, lease: Lease
) -> None:
    schedules = follower.schedules
    share = lease.held[0]
    version = -1  # of the schedules, when `soonest` was worked out
    soonest: datetime | None = None
    while True:
        if soonest is None:
            await follower.position.until(lambda: schedules.version != version, None)  # noqa: B023
        await asyncio.sleep(_INTERVAL_SECONDS)
        now = datetime.now(UTC)
        if version == schedules.version and (soonest is None or now < soonest):
            continue
        await follower.catch_up()  # a schedule may have been ended, or ticked by an earlier holder
        if not lease.is_fresh():
            continue
        version = schedules.version
        current = list(schedules.by_key.values())
        ticks = {each.id: share.ticks[each.id] for each in current if each.id in share.ticks}
        messages = []
        for schedule in current:
            tick = schedule.latest_tick(ticks.get(schedule.id) or schedule.ticked_until, now)
            if tick is None:
                continue
            ticks[schedule.id] = tick
            if log.current(ref_of(schedule.agent, tick_id(schedule.name, tick))) is None:
                messages.append(tick_message(connection, schedule, tick))
        await connection.store_many(messages)
        share.ticks = ticks
        next_ticks = [schedule.next_tick(now) for schedule in current]
        soonest = min(filter(None, next_ticks), default=None)

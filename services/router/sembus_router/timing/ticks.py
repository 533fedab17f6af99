"""Publishing the ticks of schedules. A tick's id and key follow from its time, so a repeat adds nothing."""

import asyncio
from datetime import UTC, datetime

from sembus_core.log.codec import encode_artifact, payload_limit
from sembus_core.nats import Connection, Outgoing
from sembus_core.protocol.artifacts import Artifact, ref_of
from sembus_router.parts import Pipeline
from sembus_router.subscriptions.schedules import Schedule

_INTERVAL = 0.1


def tick_id(name: str, tick: datetime) -> str:
    return f"{name}-{tick.isoformat().replace('+00:00', 'Z')}"


def tick_message(connection: Connection, schedule: Schedule, tick: datetime) -> Outgoing:
    id = tick_id(schedule.name, tick)
    artifact = Artifact.checked(
        **schedule.stored.artifact | {"id": id, "idempotency_key": id, "created_at": tick}
    )
    body, headers = encode_artifact(artifact, payload_limit(connection.nc.max_payload))
    return Outgoing(
        connection.streams.log, connection.subjects.publish(schedule.agent, artifact.type), body, headers
    )


async def publish_ticks(pipeline: Pipeline) -> None:
    schedules, share = pipeline.follower.schedules, pipeline.lease.held[0]
    version, soonest = -1, None
    while True:
        if soonest is None:
            await pipeline.follower.position.until(lambda: schedules.version != version, None)  # noqa: B023
        await asyncio.sleep(_INTERVAL)
        now = datetime.now(UTC)
        if version == schedules.version and (soonest is None or now < soonest):
            continue
        await pipeline.follower.catch_up()  # it may have been ended, or published by an earlier holder
        if not pipeline.lease.is_fresh():
            continue
        version, current = schedules.version, list(schedules.by_key.values())
        last = {each.id: share.ticks.get(each.id, each.declared_at) for each in current}
        due = [(each, tick) for each in current if (tick := each.latest_tick(last[each.id], now))]
        await pipeline.connection.store_many(
            [
                tick_message(pipeline.connection, each, tick)
                for each, tick in due
                if pipeline.log.current(ref_of(each.agent, tick_id(each.name, tick))) is None
            ]
        )
        share.ticks = {id: at for id, at in share.ticks.items() if id in last} | {
            each.id: tick for each, tick in due
        }
        soonest = min((tick for each in current if (tick := each.next_tick(now))), default=None)

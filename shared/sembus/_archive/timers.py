"""What an export must know for delays and schedules to keep their time on the new bus."""

from contextlib import suppress
from datetime import datetime

from pydantic import BaseModel

from sembus_core.errors import InvalidInput
from sembus_core.log import Event, LogReader
from sembus_core.nats import Connection
from sembus_core.protocol.changes import DUE_TOPIC, Due, ScheduleChange


class _Share(BaseModel):
    ticks: dict[int, datetime] = {}


class _Checkpoint(BaseModel):
    """The part of the routers' checkpoint that concerns schedules."""

    epoch: str
    shares: list[_Share] = []


async def released_revisions(log: LogReader, end: int) -> set[int]:
    """The delayed artifacts that have fallen due on this bus."""
    released: set[int] = set()
    previous = 0
    async for event in log.events(DUE_TOPIC, until=end):
        due = Due.decode(event.body)
        if previous <= due.seen:  # else a router that had been replaced wrote it
            released.update(due.revisions)
        previous = event.sequence
    return released


async def last_ticks(connection: Connection) -> dict[int, datetime]:
    """By the sequence of each schedule's declaration."""
    subject = connection.subjects.checkpoint("router")
    stored = await connection.jetstream.last(connection.streams.checkpoints, subject)
    if stored is None:
        return {}
    checkpoint = _Checkpoint.model_validate_json(stored.body)
    epoch = await connection.jetstream.epoch(connection.streams.log)
    return checkpoint.shares[0].ticks if checkpoint.shares and checkpoint.epoch == epoch else {}


def with_its_times(event: Event, ticks: dict[int, datetime]) -> bytes:
    """A change to a schedule, saying when it was made and last ticked. One that cannot be read stays."""
    with suppress(InvalidInput):
        change = ScheduleChange.decode(event.body)
        return ScheduleChange(
            name=change.name,
            schedule=change.schedule,
            declared_at=change.declared_at or event.time,
            last_tick=ticks.get(event.sequence, change.last_tick),
        ).encode()
    return event.body

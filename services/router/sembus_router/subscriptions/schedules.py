"""The schedules, as a pure fold over the log, and when each ticks."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from sembus_core.errors import InvalidInput
from sembus_core.log.entries import Entry, Event
from sembus_core.protocol.artifacts import Artifact
from sembus_core.protocol.changes import SCHEDULE_TOPIC, ScheduleChange, StoredSchedule

# A change of daylight saving moves ticks by less than this, so counting on from before it finds them all.
_CLOCK_CHANGE = timedelta(hours=3)
_CRON_FIELDS = 5


@dataclass(frozen=True)
class Schedule:
    agent: str
    name: str
    id: int  # the sequence of its declaration
    declared_at: datetime
    stored: StoredSchedule
    imported_tick: datetime | None = None  # the last one on the bus that it was exported from

    @property
    def ticked_until(self) -> datetime:
        return self.imported_tick or self.declared_at

    def next_tick(self, after: datetime) -> datetime | None:
        after = max(after, self.declared_at)
        if self.stored.every:
            every = timedelta(seconds=self.stored.every)
            passed = (after - self.declared_at) // every
            return self.declared_at + every * (passed + 1)
        ticks = (tick.astimezone(UTC) for tick in cron_ticks(self.stored, after))
        return next((tick for tick in ticks if tick > after), None)

    def latest_tick(self, after: datetime, now: datetime) -> datetime | None:
        """The last one after `after`, up to `now`."""
        tick = self.next_tick(after)
        if tick is None or tick > now:
            return None
        if self.stored.every:
            every = timedelta(seconds=self.stored.every)
            return tick + every * ((now - tick) // every)
        recent = next(cron_ticks(self.stored, now - _CLOCK_CHANGE, reverse=True), None)
        if recent:
            tick = max(tick, recent.astimezone(UTC))
        later = self.next_tick(tick)
        while later and later <= now:
            tick = later
            later = self.next_tick(tick)
        return tick


def check_cron(line: str | None) -> None:
    """For requests only: a line of six fields that is stored already goes on, with its seconds first."""
    fields = len(line.split()) if line else _CRON_FIELDS
    if fields != _CRON_FIELDS:
        raise InvalidInput(
            f"a cron line has five fields, and this one has {fields}; give minute, hour, day, month and "
            'weekday, as in "0 3 * * *", or use `every` for seconds'
        )


def cron_ticks(stored: StoredSchedule, start: datetime, reverse: bool = False) -> CronSim:
    try:
        zone = ZoneInfo(stored.timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InvalidInput(
            f"{stored.timezone!r} is no time zone; give an IANA name, such as Europe/Berlin"
        ) from None
    try:
        return CronSim(stored.cron or "* * * * *", start.astimezone(zone), reverse=reverse)
    except CronSimError as error:
        raise InvalidInput(
            f'the cron line is wrong ({error}); give minute, hour, day, month and weekday, as in "0 3 * * *"'
        ) from None


class ScheduleState:
    def __init__(self) -> None:
        self.by_key: dict[tuple[str, str], Schedule] = {}
        self.unreadable: dict[int, str] = {}
        self.version = 0

    def apply(self, entry: Entry) -> None:
        if not (isinstance(entry, Event) and entry.topic == SCHEDULE_TOPIC):
            return
        try:
            change = ScheduleChange.decode(entry.body)
            if change.schedule:
                cron_ticks(change.schedule, entry.time)
                Artifact.checked(**change.schedule.artifact)
        except ValueError:
            self.unreadable[entry.sequence] = f"{entry.agent} changed a schedule; upgrade the router"
            return
        self.version += 1
        key = entry.agent, change.name
        if change.schedule:
            self.by_key[key] = Schedule(
                *key, entry.sequence, change.declared_at or entry.time, change.schedule, change.last_tick
            )
        else:
            self.by_key.pop(key, None)

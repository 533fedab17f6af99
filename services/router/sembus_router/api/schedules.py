"""Requests that declare, list and end schedules."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from sembus_core.errors import InvalidInput, NotFound, TooLarge
from sembus_core.protocol.artifacts import Artifact
from sembus_core.protocol.base import Empty
from sembus_core.protocol.changes import SCHEDULE_TOPIC, ScheduleChange, StoredSchedule
from sembus_core.protocol.coordination import (
    MAX_SCHEDULES,
    ListSchedules,
    ScheduleInfo,
    ScheduleList,
    ScheduleSpec,
    UnscheduleRequest,
)
from sembus_router.api.access import owner_for
from sembus_router.coordination.ticks import tick_message
from sembus_router.parts import Pipeline
from sembus_router.subscriptions.schedules import Schedule, check_cron, cron_ticks


class ScheduleApi:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._settings = pipeline.connection.settings
        self._follower = pipeline.follower
        self._known = pipeline.follower.schedules.by_key

    async def schedule(self, spec: ScheduleSpec, agent: str) -> ScheduleInfo:
        artifact = spec.artifact.model_dump(
            mode="json", exclude_defaults=True, exclude={"producer", "revision"}
        )
        stored = StoredSchedule(artifact=artifact, cron=spec.cron, timezone=spec.timezone, every=spec.every)
        now = datetime.now(UTC)
        check_cron(spec.cron)
        cron_ticks(stored, now)
        draft = Schedule(agent, spec.name, 0, now, stored)
        if draft.next_tick(now) is None:
            raise InvalidInput("that cron line names no time that will come; check its day and month")
        tick_message(self._pipeline.connection, draft, now)  # refuses now what could not be published then

        def decide() -> ScheduleChange | None:
            known = self._known.get((agent, spec.name))
            if known is None and sum(owner == agent for owner, _ in self._known) >= MAX_SCHEDULES:
                raise TooLarge(f"an agent has at most {MAX_SCHEDULES:,} schedules; end one first")
            if known and known.stored == stored:
                return None  # declaring it as it stands keeps its rhythm
            return ScheduleChange(name=spec.name, schedule=stored)

        await self._write(agent, decide)
        return self._info(self._known.get((agent, spec.name), draft))

    async def schedules(self, request: ListSchedules, caller: str) -> ScheduleList:
        if request.all_agents:
            self._settings.require_operator(caller, "list other agents' schedules")
        await self._follower.catch_up()
        keys = sorted(key for key in self._known if request.all_agents or key[0] == caller)
        return ScheduleList(schedules=[self._info(self._known[key]) for key in keys])

    async def unschedule(self, request: UnscheduleRequest, caller: str) -> Empty:
        agent = owner_for(self._settings, caller, request.owner, "end another agent's schedule")

        def decide() -> ScheduleChange:
            if (agent, request.name) not in self._known:
                raise NotFound(f"{agent} has no schedule {request.name!r}; see `sembus schedules`")
            return ScheduleChange(name=request.name, schedule=None)

        await self._write(agent, decide)
        return Empty()

    async def _write(self, agent: str, decide: Callable[[], ScheduleChange | None]) -> None:
        log = self._pipeline.log
        await log.conditional.event(SCHEDULE_TOPIC, agent, decide, follower=self._follower.position)

    def _info(self, schedule: Schedule) -> ScheduleInfo:
        fields: dict[str, Any] = dict(schedule.stored) | {
            "name": schedule.name,
            "artifact": Artifact(**schedule.stored.artifact),
        }
        return ScheduleInfo(
            agent=schedule.agent,
            name=schedule.name,
            spec=ScheduleSpec.model_construct(**fields),
            next_tick=schedule.next_tick(datetime.now(UTC)),
            last_tick=self._pipeline.lease.checkpoint.shares[0].ticks.get(
                schedule.id, schedule.imported_tick
            ),
        )

"""Schedules."""

from typing import Unpack

from sembus._client.drafts import Labels, Publishable, one_artifact
from sembus._client.session import Session
from sembus._client.subscribing import Subscriptions
from sembus_core.protocol import coordination as wire
from sembus_core.protocol.coordination import ScheduleInfo
from sembus_core.protocol.durations import DurationLike


class Schedules:
    def __init__(self, session: Session, subscriptions: Subscriptions) -> None:
        self._call = session.call
        self._subscriptions = subscriptions

    async def schedule(
        self,
        name: str,
        item: Publishable,
        *,
        cron: str | None = None,
        timezone: str = "UTC",
        every: DurationLike | None = None,
        **labels: Unpack[Labels],
    ) -> ScheduleInfo:
        """Publish the item at each tick of a `cron` line in a `timezone`, or `every` so often.

        Declaring it again replaces it. After downtime only the latest missed tick is published.
        """
        artifact = one_artifact(item, labels)
        spec = wire.ScheduleSpec.checked(
            name=name, artifact=artifact, cron=cron, timezone=timezone, every=every
        )
        await self._subscriptions.declare_now()  # so that this bus's handlers miss no tick
        return await self._call(wire.SCHEDULE, spec)

    async def schedules(self, *, all_agents: bool = False) -> list[ScheduleInfo]:
        """This agent's schedules, each with its next tick; for an operator, on request, everyone's."""
        return (await self._call(wire.SCHEDULES, wire.ListSchedules(all_agents=all_agents))).schedules

    async def unschedule(self, name: str, *, owner: str | None = None) -> None:
        """End a schedule. An operator may name another agent as its `owner`."""
        await self._call(wire.UNSCHEDULE, wire.UnscheduleRequest.checked(name=name, owner=owner))

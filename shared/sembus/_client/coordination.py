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
        """Publish an item again and again, on a schedule that the bus holds.

        Declaring it again replaces it. After downtime only the latest missed tick is published.

        Args:
            name: The schedule's.
            item: A model, a dict or a text, as for `publish`.
            cron: A cron line of five fields, such as "0 3 * * *".
            timezone: The zone in which `cron` is read, such as "Europe/Berlin".
            every: In place of `cron`: the time between two ticks.
            **labels: As for `publish`. A dict or a text needs a `type`.

        Returns:
            The schedule, with its `next_tick`.

        Raises:
            InvalidInput: There is not exactly one of `cron` and `every`, or it cannot be read.
            TooLarge: This agent has as many schedules as it may.
        """
        artifact = one_artifact(item, labels)
        spec = wire.ScheduleSpec.checked(
            name=name, artifact=artifact, cron=cron, timezone=timezone, every=every
        )
        await self._subscriptions.declare_now()  # so that this bus's handlers miss no tick
        return await self._call(wire.SCHEDULE, spec)

    async def schedules(self, *, all_agents: bool = False) -> list[ScheduleInfo]:
        """List this agent's schedules.

        Args:
            all_agents: List everyone's; for operators.

        Returns:
            Each with its `next_tick`.

        Raises:
            Forbidden: `all_agents` is set, and the caller is no operator.
        """
        return (await self._call(wire.SCHEDULES, wire.ListSchedules(all_agents=all_agents))).schedules

    async def unschedule(self, name: str, *, owner: str | None = None) -> None:
        """End a schedule.

        Args:
            name: The schedule's.
            owner: Its agent, for an operator.

        Raises:
            NotFound: There is no such schedule.
        """
        await self._call(wire.UNSCHEDULE, wire.UnscheduleRequest.checked(name=name, owner=owner))

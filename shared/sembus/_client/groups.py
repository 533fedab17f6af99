"""Listing groups, and changing their settings."""

from types import EllipsisType

from sembus._client.session import Session
from sembus._client.subscribing import Subscriptions
from sembus_core.protocol.durations import DurationLike
from sembus_core.protocol.groups import CONFIGURE_GROUP, GROUPS, ConfigureGroup, GroupInfo, ListGroups


class Groups:
    def __init__(self, session: Session, subscriptions: Subscriptions) -> None:
        self._session = session
        self._subscriptions = subscriptions

    async def configure_group(
        self,
        name: str,
        *,
        fallback: str | EllipsisType | None = ...,
        winners: int | EllipsisType | None = ...,
        judge: str | EllipsisType | None = ...,
        judge_share: float | EllipsisType | None = ...,
        judge_timeout: DurationLike | EllipsisType | None = ...,
        thread_idle: DurationLike | EllipsisType | None = ...,
    ) -> GroupInfo:
        """Change the settings that are named, for what is published from now on. None clears one.

        Args:
            name: The group.
            fallback: The subscription that gets what no member takes, as NAME or AGENT/NAME.
            winners: How many members a message with several requests may reach; 1 by default.
            judge: The subscription that is asked when the group is unsure, as NAME or AGENT/NAME.
            judge_share: The most of the group's traffic that the judge is asked about; 0.2 by default.
            judge_timeout: How long a message waits for the judge; 10 seconds by default.
            thread_idle: After how long an idle thread starts afresh; 24 hours by default.

        Returns:
            The group as it is now.

        Raises:
            NotFound: There is no such group, fallback or judge.
            Forbidden: This agent neither made the group nor is an operator.
        """
        settings = {
            "fallback": fallback,
            "winners": winners,
            "judge": judge,
            "judge_share": judge_share,
            "judge_timeout": judge_timeout,
            "thread_idle": thread_idle,
        }
        given = {setting: value for setting, value in settings.items() if value is not ...}
        request = ConfigureGroup.checked(name=name, **given)
        await self._subscriptions.declare_now()  # this agent's handlers may be the members or the judge
        return await self._session.call(CONFIGURE_GROUP, request)

    async def groups(self, name: str | None = None) -> list[GroupInfo]:
        """List the groups of all agents, with their members and settings.

        Args:
            name: Only this group.

        Returns:
            The groups, each with its members and settings.

        Raises:
            NotFound: There is no group of that name.
        """
        request = ListGroups.checked(name=name)
        await self._subscriptions.declare_now()
        return (await self._session.call(GROUPS, request)).groups

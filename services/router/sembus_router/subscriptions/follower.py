"""The subscriptions, groups' settings and schedules as they stand at the end of the log, on every replica."""

import asyncio
from collections.abc import Callable

from sembus_core.errors import NotFound
from sembus_core.log import Entry, LogReader
from sembus_core.position import Position
from sembus_core.protocol.base import Message
from sembus_core.protocol.changes import SCHEDULE_TOPIC, TOPIC
from sembus_core.protocol.groups import TOPIC as GROUP_TOPIC
from sembus_core.protocol.threads import MOVE_TOPIC
from sembus_router.subscriptions.directory import Directory
from sembus_router.subscriptions.group_settings import SettingsState
from sembus_router.subscriptions.moves import MoveState
from sembus_router.subscriptions.schedules import ScheduleState
from sembus_router.subscriptions.state import Subscription, SubscriptionState

_TOPICS = (TOPIC, GROUP_TOPIC, MOVE_TOPIC, SCHEDULE_TOPIC)
_QUIET = 0.3  # changes closer together than this are one burst


class SubscriptionFollower:
    def __init__(self, log: LogReader, report: Callable[[str, str], None]) -> None:
        self.state = SubscriptionState()
        self.settings = SettingsState(self.state)
        self.moves = MoveState(self.state, self.settings)
        self.schedules = ScheduleState()
        self.directory = Directory(self.state, self.settings)
        self._folds = self.state, self.settings, self.moves, self.schedules
        self.position = Position("the router")
        self._log = log
        self._report = report

    @property
    def reads_all(self) -> bool:
        return not any(fold.unreadable for fold in self._folds)

    async def load(self) -> None:
        end = await self._log.end()
        events = [event for topic in _TOPICS async for event in self._log.events(topic, until=end)]
        for event in sorted(events, key=lambda event: event.sequence):
            self._apply(event)
        self.position.advance(end)

    async def follow(self) -> None:
        async for page in self._log.pages(self.position.value, types=frozenset()):
            for entry in page.entries:
                self._apply(entry)
            self.position.advance(page.position)

    async def wait_for_pause(self) -> int:
        """Wait for a pause in the changes, and return the state's version."""
        version = None
        while version != self.state.version:
            version = self.state.version
            await asyncio.sleep(_QUIET)
        return self.state.version

    async def changed(self, version: int, settle: float = 0.1) -> None:
        """Wait until the state has another version, and `settle` seconds for the changes that follow."""
        await self.position.until(lambda: self.state.version != version, None)
        await asyncio.sleep(settle)

    async def catch_up(self) -> None:
        """See all that any replica has acknowledged so far."""
        await self.position.reach(await self._log.end())

    async def change(self, agent: str, change: Message, about: str | None = None, topic: str = TOPIC) -> None:
        await self.position.reach(await self._log.append(topic, agent, change, about=about))

    async def write(self, agent: str, decide: Callable[[], Message | None]) -> None:
        """A change that rests on the subscriptions. `decide` is called again if another change came first."""
        await self._log.conditional.event(TOPIC, agent, decide, follower=self.position)

    def member(self, agent: str, name: str) -> Subscription:
        member = self.state.members.get((agent, name))
        if member:
            return member
        raise NotFound(f"{agent} has no subscription {name!r}; see `sembus subscriptions`")

    def rivals(self, member: Subscription) -> list[Subscription]:
        """The other members of its group."""
        group = self.state.groups.get(member.spec.group or "")
        return [self.state.members[key] for key in sorted(group.members - {member.key})] if group else []

    def _apply(self, entry: Entry) -> None:
        for fold in self._folds:
            fold.apply(entry)
            reason = fold.unreadable.get(entry.sequence)
            if reason:
                self._report(f"log record {entry.sequence}", reason)

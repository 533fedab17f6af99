"""The subscriptions as they stand at the end of the log, on every replica."""

import asyncio
from collections.abc import Callable

from sembus_core.errors import NotFound
from sembus_core.log import Entry, Event, Forgotten, LogReader
from sembus_core.position import Position
from sembus_core.protocol.changes import TOPIC, SubscriptionChange
from sembus_router.subscriptions.state import Subscription, SubscriptionState, is_change

_QUIET = 0.3  # changes closer together than this are one burst


class SubscriptionFollower:
    def __init__(self, log: LogReader, report: Callable[[str, str], None]) -> None:
        self.state = SubscriptionState()
        self.position = Position("the router")
        # Kept so that a replica can start routing without reading the log, which needs a healthy cluster.
        self.changes: list[Event] = []
        self._log = log
        self._report = report

    async def load(self) -> None:
        end = await self._log.end()
        for event in [event async for event in self._log.events(TOPIC, until=end)]:
            self._apply(event)
        self.position.advance(end)

    async def follow(self) -> None:
        async for page in self._log.pages(self.position.value):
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

    async def catch_up(self) -> None:
        """See all that any replica has acknowledged so far."""
        await self.position.reach(await self._log.end())

    async def change(self, agent: str, change: SubscriptionChange, about: str | None = None) -> None:
        await self.position.reach(await self._log.append(TOPIC, agent, change, about=about))

    def member(self, agent: str, name: str) -> Subscription:
        if member := self.state.members.get((agent, name)):
            return member
        raise NotFound(f"{agent} has no subscription {name!r}; see `sembus subscriptions`")

    def is_active(self, member: Subscription) -> bool:
        """False once it has ended, even if another has taken its name."""
        now = self.state.members.get(member.key)
        return member.id > self.position.value or (now is not None and now.id == member.id)

    def rivals(self, member: Subscription) -> list[Subscription]:
        """The other members of its group."""
        group = self.state.groups.get(member.spec.group or "")
        return [self.state.members[key] for key in sorted(group.members - {member.key})] if group else []

    def _apply(self, entry: Entry) -> None:
        self.state.apply(entry)
        if isinstance(entry, Forgotten):
            self.changes = [event for event in self.changes if event.ref != entry.ref]
        elif isinstance(entry, Event) and is_change(entry):
            self.changes.append(entry)
            if reason := self.state.unreadable.get(entry.sequence):
                self._report(f"log record {entry.sequence}", reason)

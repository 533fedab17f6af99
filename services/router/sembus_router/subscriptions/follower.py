"""The subscriptions as they stand at the end of the log, on every replica."""

import asyncio
from contextlib import suppress

from sembus_core.errors import NotFound, Unavailable
from sembus_core.log import Entry, Event, Forgotten, Journal
from sembus_core.protocol.changes import TOPIC, Change
from sembus_router.engine.engine import Bench, Judge
from sembus_router.matching.plan import plan_for
from sembus_router.subscriptions.state import Member, Registry, is_change

_QUIET = 0.3  # changes closer together than this are one burst


class Roster:
    def __init__(self, journal: Journal) -> None:
        self.registry = Registry()
        self.position = 0
        # Kept so that a replica can start routing without reading the log, which needs a healthy cluster.
        self.changes: list[Event] = []
        self._journal = journal
        self._advanced = asyncio.Event()
        self._bench: tuple[int, Bench] | None = None

    async def load(self) -> None:
        end = await self._journal.end()
        for event in [event async for event in self._journal.events(TOPIC, until=end)]:
            self._apply(event)
        self.position = end

    async def follow(self) -> None:
        async for page in self._journal.pages(self.position):
            for entry in page.entries:
                self._apply(entry)
            self.position = page.position
            self._advanced.set()
            self._advanced = asyncio.Event()

    async def keep_fitted(self, judge: Judge) -> None:
        """Fit once a burst of changes is over, so that the next artifact need not wait for it."""
        while True:
            version = await self.calm()
            if judge.semantic and self.bench().plan.phrases():
                with suppress(Unavailable):  # then whoever needs the fit makes it
                    await self.bench().scorer(judge)
            while self.registry.version == version:
                await self._advanced.wait()

    async def calm(self) -> int:
        """Wait for a pause in the changes, and return the registry's version."""
        version = None
        while version != self.registry.version:
            version = self.registry.version
            await asyncio.sleep(_QUIET)
        return self.registry.version

    async def reach(self, sequence: int) -> None:
        while self.position < sequence:
            await self._advanced.wait()

    async def catch_up(self) -> None:
        """See all that any replica has acknowledged so far."""
        await self.reach(await self._journal.end())

    async def change(self, agent: str, change: Change, about: str | None = None) -> None:
        await self.reach(await self._journal.append(TOPIC, agent, change, about=about))

    def member(self, agent: str, name: str) -> Member:
        if member := self.registry.members.get((agent, name)):
            return member
        raise NotFound(f"{agent} has no subscription {name!r}; see `sembus subscriptions`")

    def stands(self, member: Member) -> bool:
        """False once it has ended, even if another has taken its name."""
        now = self.registry.members.get(member.key)
        return member.since > self.position or (now is not None and now.since == member.since)

    def rivals(self, member: Member) -> list[Member]:
        """The other members of its group."""
        group = self.registry.groups.get(member.spec.group or "")
        return [self.registry.members[key] for key in sorted(group.members - {member.key})] if group else []

    def bench(self) -> Bench:
        if self._bench is None or self._bench[0] != self.registry.version:
            self._bench = self.registry.version, Bench(plan_for(self.registry.members.values()))
        return self._bench[1]

    def _apply(self, entry: Entry) -> None:
        self.registry.apply(entry)
        if isinstance(entry, Forgotten):
            self.changes = [event for event in self.changes if event.ref != entry.ref]
        elif isinstance(entry, Event) and is_change(entry):
            self.changes.append(entry)

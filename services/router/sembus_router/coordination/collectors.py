"""Feeding the joins and batches of subscriptions. Any router may add a member, since all fold alike."""

import asyncio
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial

from sembus_core.log import LogReader, Published
from sembus_core.nats import Connection
from sembus_router.coordination.collecting import Collecting
from sembus_router.coordination.collector import Change, Collector
from sembus_router.coordination.recorded import RecordedFold
from sembus_router.coordination.records import Arrival, arrival_of
from sembus_router.coordination.results import deliver_results
from sembus_router.delivery.outbox import Outbox
from sembus_router.history.store import History
from sembus_router.subscriptions.state import Subscription, SubscriptionState

_GONE = "it was forgotten, or it expired"
_REPLACED = "a later revision replaced it"


class Collectors:
    def __init__(
        self,
        connection: Connection,
        log: LogReader,
        state: SubscriptionState,
        outbox: Outbox,
        history: History,
    ) -> None:
        self.by_id: dict[int, Collector] = {}
        self.loaded = asyncio.Event()  # set while `by_id` has all that is open in this router's shares
        self.changed: set[int] = set()  # for `Closer` to look at
        self.has_changed = asyncio.Event()
        self._connection = connection
        self._log = log
        self._state = state
        self._outbox = outbox
        self._history = history

    async def add(self, arrivals: Sequence[tuple[Published, Subscription, str]]) -> None:
        """Each artifact comes with its subscription, and the way by which it came."""
        changes: dict[int, Change] = {}
        own: dict[int, list[Arrival]] = {}
        for entry, subscription, via in arrivals:
            if subscription.id not in changes:
                changes[subscription.id] = Change(subscription.spec, own.setdefault(subscription.id, []))
            if not self._log.is_forgotten(entry.ref, entry.brief.revision):
                own[subscription.id].append(arrival_of(subscription.spec, via, entry))
        await self.write(changes)
        # A tombstone that was read during the write did not find these among the members.
        self.forget({e.ref for e, _, _ in arrivals if self._log.is_forgotten(e.ref, e.brief.revision)})

    async def remove(self, subscription: Subscription, refs: Mapping[str, int], reason: str) -> None:
        """Take out the waiting revisions of each ref that are under its number."""
        collector = await self.refreshed(subscription.id)
        for ref, below in refs.items():
            collector.remove(ref, below, reason)
        if collector.removals:
            await self.write({subscription.id: Change()})

    async def drop_replaced(self, subscriptions: Container[int], entries: Sequence[Published]) -> None:
        """A new revision replaces a waiting one, also when it does not match."""
        await self.loaded.wait()
        revisions = {entry.ref: entry.brief.revision for entry in entries}
        changes = {}
        for id, collector in self.by_id.items():
            if id in subscriptions:
                for ref in collector.fold.state.members.keys() & revisions.keys():
                    collector.remove(ref, revisions[ref], _REPLACED)
                if collector.removals:
                    changes[id] = Change()
        await self.write(changes)

    def forget(self, refs: Iterable[str]) -> None:
        """Have the members with these refs leave, if they are forgotten or have expired."""
        gone = dict.fromkeys(refs)
        for id, collector in self.by_id.items() if gone else ():
            self._drop_gone(id, collector.fold.state.members.keys() & gone.keys())

    async def open_in(self, subscription: Subscription) -> Collecting:
        """What is open now."""
        return (await self.refreshed(subscription.id)).fold.state

    async def refreshed(self, id: int) -> Collector:
        """The collector, with all that other routers have added."""
        collector = self._collector(id)
        async with collector.fold.lock:
            before = collector.fold.state
            await collector.fold.refresh()
            if collector.fold.state is not before:
                self._drop_gone(id, collector.fold.state.members)
        self.note_change([id])
        return collector

    async def write(self, changes: Mapping[int, Change]) -> None:
        """Append a record for each of these subscriptions, and deliver what closes."""
        collectors = {id: self._collector(id) for id in sorted(changes)}
        if not collectors:
            return
        async with AsyncExitStack() as locks:
            locks.callback(self.note_change, collectors)
            for collector in collectors.values():
                await collector.fold.lock.acquire()
                locks.callback(collector.fold.lock.release)
            before = {id: each.fold.state for id, each in collectors.items()}
            makers = {each.fold: partial(each.record, changes[id]) for id, each in collectors.items()}
            await RecordedFold.append_all(self._connection, makers)
            live = self._state.by_id
            results = [
                (live[id], r) for id, each in collectors.items() if id in live for r in each.undelivered()
            ]
            await deliver_results(self._outbox, self._history, results)
            for id, collector in collectors.items():
                collector.note_delivered()
                collector.drop_stored_removals()
                if collector.fold.state is not before[id]:
                    self._drop_gone(id, collector.fold.state.members)

    async def delete(self, id: int) -> None:
        await self._collector(id).fold.purge()
        self.by_id.pop(id, None)

    def note_change(self, ids: Iterable[int]) -> None:
        self.changed.update(ids)
        if self.changed:
            self.has_changed.set()

    def _collector(self, id: int) -> Collector:
        if id not in self.by_id:
            self.by_id[id] = Collector(RecordedFold(self._connection, id, Collecting))
        return self.by_id[id]

    def _drop_gone(self, id: int, refs: Iterable[str]) -> None:
        collector = self._collector(id)
        for ref in refs:
            revision = collector.fold.state.members[ref].revision
            if self._log.is_gone(ref, revision):
                collector.remove(ref, revision + 1, _GONE)
                self.note_change([id])

"""Feeding the joins and batches of subscriptions. Any router may add a member, since all fold alike."""

import asyncio
from collections.abc import AsyncIterator, Container, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial

from sembus_core.log import LogReader, Published
from sembus_core.nats import Connection
from sembus_router.coordination.collecting import REPLACED, Collecting
from sembus_router.coordination.collector import Change, Collector
from sembus_router.coordination.recorded import RecordedFold
from sembus_router.coordination.records import Arrival, arrival_of
from sembus_router.coordination.results import deliver_results
from sembus_router.delivery.outbox import Outbox
from sembus_router.history.store import History
from sembus_router.subscriptions.state import Subscription, SubscriptionState

_GONE = "it was forgotten, or it expired"


@dataclass(eq=False)
class _Routed:
    subscriptions: Container[int]
    by_ref: dict[str, list[Published]]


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
        self._routing: set[_Routed] = set()

    async def add(self, arrivals: Sequence[tuple[Published, Subscription, str]]) -> None:
        """Each artifact comes with its subscription, and the way by which it came."""
        specs = {subscription.id: subscription.spec for _, subscription, _ in arrivals}
        own: dict[int, list[Arrival]] = {id: [] for id in specs}
        for entry, subscription, via in arrivals:
            if not self._log.is_forgotten(entry.ref, entry.brief.revision):
                own[subscription.id].append(arrival_of(subscription.spec, via, entry))
        await self.write({id: Change(specs[id], self._with_replacements(id, own[id])) for id in specs})
        # A tombstone that was read during the write did not find these among the members.
        entries = [entry for entry, _, _ in arrivals]
        self.forget(
            {entry.ref for entry in entries if self._log.is_forgotten(entry.ref, entry.brief.revision)}
        )

    async def remove(self, subscription: Subscription, refs: Mapping[str, int], reason: str) -> None:
        """Take out the waiting revisions of each ref that are under its number."""
        collector = await self.refreshed(subscription.id)
        for ref, below in refs.items():
            collector.remove(ref, below, reason)
        if collector.removals:
            await self.write({subscription.id: Change()})

    @asynccontextmanager
    async def routing(
        self, subscriptions: Container[int], entries: Sequence[Published]
    ) -> AsyncIterator[None]:
        """Held while these entries are routed. Each replaces a waiting revision, matching or not."""
        await self.loaded.wait()
        routed = _Routed(subscriptions, {})
        for entry in entries:
            routed.by_ref.setdefault(entry.ref, []).append(entry)
        self._routing.add(routed)
        try:
            yield
        finally:
            self._routing.remove(routed)
        changes = {}
        for id, collector in self.by_id.items():
            if id in subscriptions:
                for ref in collector.fold.state.members.keys() & routed.by_ref.keys():
                    collector.remove(ref, routed.by_ref[ref][-1].brief.revision, REPLACED)
                if collector.removals:
                    changes[id] = Change()
        await self.write(changes)

    def forget(self, refs: Iterable[str]) -> None:
        """Have the members with these refs leave, if they are forgotten or have expired."""
        gone = dict.fromkeys(refs)
        if not gone:
            return
        for id, collector in self.by_id.items():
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
            if collector.fold.state is not before:  # it was loaded anew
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
            results = []
            for id, collector in collectors.items():
                subscription = self._state.by_id.get(id)
                if subscription:
                    results += [(subscription, result) for result in collector.undelivered()]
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

    def _with_replacements(self, id: int, arrivals: list[Arrival]) -> list[Arrival]:
        """Put in the revisions that did not match, so that no arrival closes with a replaced member."""
        routed = next((each.by_ref for each in self._routing if id in each.subscriptions), None)
        if not routed or any(each.via != "match" for each in arrivals):
            return arrivals
        matched = {each.revision for each in arrivals}
        waiting = self._collector(id).fold.state.members.keys() & routed.keys()
        refs = waiting | {each.ref for each in arrivals}
        replacements = [
            Arrival("replace", entry.sequence, entry.brief.revision, ref, slot=0, key=None)
            for ref in refs
            for entry in routed.get(ref, ())
            if entry.brief.revision not in matched
        ]
        return sorted(arrivals + replacements, key=lambda each: (each.sequence, each.revision))

    def _drop_gone(self, id: int, refs: Iterable[str]) -> None:
        collector = self._collector(id)
        for ref in refs:
            revision = collector.fold.state.members[ref].revision
            if self._log.is_gone(ref, revision):
                collector.remove(ref, revision + 1, _GONE)
                self.note_change([id])

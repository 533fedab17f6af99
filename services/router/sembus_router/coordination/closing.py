"""Closing the joins and batches of a router's shares when their time is up or their terms change.

It looks only at subscriptions that have changed or are due, so idle ones cost nothing.
"""

import asyncio
import time
from collections.abc import Mapping

from sembus_core.log import LogReader
from sembus_core.nats import Connection, Stored, StreamReader
from sembus_core.waiting import wait_until_set
from sembus_router.coordination.collector import Change, Collector, Overdue
from sembus_router.coordination.collectors import Collectors
from sembus_router.coordination.records import terms_of
from sembus_router.sharing.checkpoint import ShareProgress
from sembus_router.subscriptions.follower import SubscriptionFollower
from sembus_router.subscriptions.state import Subscription

_INTERVAL_SECONDS = 0.1
_LONGEST_PULL_SECONDS = 5.0
_RECORDS_PER_READ = 4_096


class Closer:
    def __init__(
        self,
        connection: Connection,
        log: LogReader,
        follower: SubscriptionFollower,
        collectors: Collectors,
        held: Mapping[int, ShareProgress],
    ) -> None:
        self._connection = connection
        self._log = log
        self._follower = follower
        self._state = follower.state
        self._collectors = collectors
        self._held = held
        self._latest: dict[int, int] = {}  # by subscription: the sequence of its last record
        self._due_ns: dict[int, int] = {}  # by subscription: when its oldest join or batch closes

    async def run(self) -> None:
        connection = self._connection
        try:
            async with StreamReader(connection, connection.streams.coordination, headers_only=True) as reader:
                async for messages in reader.drain():
                    self._note_records(messages)
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._watch_records(reader))
                    tasks.create_task(self._watch_subscriptions())
                    tasks.create_task(self._close_when_due())
        finally:
            self._collectors.loaded.clear()

    async def _watch_records(self, reader: StreamReader) -> None:
        """Other routers add members too, such as those that are assigned."""
        while True:
            self._note_records(await reader.read(_LONGEST_PULL_SECONDS, _RECORDS_PER_READ))
            await asyncio.sleep(_INTERVAL_SECONDS)

    def _note_records(self, messages: list[Stored]) -> None:
        latest = {}
        for message in messages:
            name = message.subject.rpartition(".")[2]
            if name.isdigit():  # a subscription's id; the timers share the stream
                latest[int(name)] = message.sequence
        self._latest |= latest
        self._collectors.note_change(id for id in latest if self._is_stale(id))

    def _is_stale(self, id: int) -> bool:
        collector = self._collectors.by_id.get(id)
        folded = collector.fold.position if collector else 0
        return folded < self._latest.get(id, 0)

    async def _watch_subscriptions(self) -> None:
        while True:
            version = self._state.version
            self._collectors.note_change([*self._latest, *self._collectors.by_id])
            await self._follower.position.until(lambda: self._state.version != version, None)  # noqa: B023

    async def _close_when_due(self) -> None:
        collectors = self._collectors
        while True:
            now = time.time_ns()
            ids = collectors.changed | {id for id, due in self._due_ns.items() if due <= now}
            collectors.changed.clear()
            collectors.has_changed.clear()
            await self._look_at(ids)
            collectors.loaded.set()
            await asyncio.sleep(_INTERVAL_SECONDS)
            wait = (min(self._due_ns.values()) - time.time_ns()) / 1e9 if self._due_ns else None
            await wait_until_set(collectors.has_changed, wait)

    async def _look_at(self, ids: set[int]) -> None:
        own: list[tuple[Subscription, Collector]] = []
        for id in ids:
            self._due_ns.pop(id, None)
            subscription = self._state.by_id.get(id)
            if subscription is None:
                await self._delete_if_ended(id)
            elif self._state.unit_of(subscription).share in self._held:
                if self._is_stale(id):
                    await self._collectors.refreshed(id)
                if id in self._collectors.by_id:
                    own.append((subscription, self._collectors.by_id[id]))
        await self._note_times(own)
        changes = {
            each.id: self._change_for(each, collector)
            for each, collector in own
            if each.id in self._state.by_id
        }
        await self._collectors.write({id: change for id, change in changes.items() if change})

    async def _note_times(self, own: list[tuple[Subscription, Collector]]) -> None:
        """Note when each is due next, and for those that are due now, where the log ends."""
        now = time.time_ns()
        overdue = None
        for subscription, collector in own:
            due = collector.fold.state.next_due_ns
            if due is None:
                continue
            self._due_ns[subscription.id] = due
            if due <= now and collector.overdue is None:
                overdue = overdue or Overdue(now, await self._log.end())
                collector.overdue = overdue

    def _change_for(self, subscription: Subscription, collector: Collector) -> Change | None:
        """What to record for a subscription now; None if there is nothing."""
        fold = collector.fold.state
        unit = self._state.unit_of(subscription)
        if unit.share not in self._held or not (fold.members or fold.results):
            return None
        routed = self._held[unit.share].cursor_of(unit.id).after
        until_ns = 0
        if collector.overdue and routed >= collector.overdue.log_end:
            until_ns = collector.overdue.time_ns
            collector.overdue = None
        spec = None
        if fold.members and terms_of(subscription.spec, fold.terms) != fold.terms:
            # A new declaration holds only for what follows it, so it waits for what came before.
            if routed >= unit.versions[-1].sequence:
                spec = subscription.spec
            else:
                self._collectors.note_change([subscription.id])
        if spec or until_ns or fold.results or collector.removals:
            return Change(spec, until_ns=until_ns)
        return None

    async def _delete_if_ended(self, id: int) -> None:
        """A subscription's id is the sequence that declared it, which this router may not have read yet."""
        if id <= self._follower.position.value and not self._state.unreadable:
            await self._collectors.delete(id)
            self._latest.pop(id, None)

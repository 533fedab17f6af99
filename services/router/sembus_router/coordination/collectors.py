"""Feeding the joins and batches of subscriptions, and delivering those that close."""

import asyncio
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from sembus_core.log import LogReader, Published
from sembus_core.nats import Connection, Outgoing
from sembus_core.position import Position
from sembus_core.protocol.deliveries import JoinedRecord
from sembus_router.coordination.collecting import (
    Arrival,
    Collecting,
    CollectorRecord,
    Terms,
    arrival_of,
    terms_of,
)
from sembus_router.coordination.recorded import RecordedFold
from sembus_router.delivery.outbox import JOINED, Outbox
from sembus_router.history.rows import Ended, Joined, Row
from sembus_router.history.store import History
from sembus_router.sharing.checkpoint import ShareProgress
from sembus_router.subscriptions.state import Subscription, SubscriptionState

_INTERVAL = 0.1
_REFRESH = 1.0  # another router may add a member, by `assign`
_GONE = "it was forgotten, or it expired"
_REMOVALS_PER_RECORD = 4_000


@dataclass
class _Collector:
    fold: RecordedFold[Collecting]
    delivered: int = 0  # results, counted as the fold does
    refreshed_at: float = 0
    late: tuple[int, int] | None = None  # a time at which something was due, and where the log ended then
    removals: dict[str, tuple[int, str]] = field(default_factory=dict)


class Collectors:
    """Any router may add a member, since all fold alike. Only the holder of the share watches the time."""

    def __init__(
        self,
        connection: Connection,
        log: LogReader,
        state: SubscriptionState,
        outbox: Outbox,
        history: History,
    ) -> None:
        self._connection = connection
        self._log = log
        self._state = state
        self._outbox = outbox
        self._history = history
        self._open: dict[int, _Collector] = {}

    async def add(self, arrivals: Sequence[tuple[Published, Subscription, str]]) -> None:
        """All are for one subscription."""
        declared = arrivals[0][1]
        await self._append(
            declared,
            terms_of(declared.spec),
            [
                arrival_of(declared.spec, via, each.sequence, each.ref, each.artifact)._replace(
                    time_ns=each.time_ns if via == "match" else 0
                )
                for each, _, via in arrivals
            ],
        )

    async def remove(self, subscription: Subscription, refs: Mapping[str, int], reason: str) -> None:
        """Take out the waiting revisions of each ref that are under its number."""
        collector = await self.view(subscription)
        for ref, below in refs.items():
            if (member := collector.fold.state.members.get(ref)) and member.revision < below:
                collector.removals[ref] = below, reason
        if collector.removals:
            await self._append(subscription)

    async def drop_replaced(
        self, subscriptions: Iterable[Subscription], entries: Sequence[Published]
    ) -> None:
        """A new revision replaces a waiting one, also when it does not match."""
        for each in subscriptions:
            revisions = {entry.ref: entry.artifact.revision for entry in entries}
            await self.remove(each, revisions, "a later revision replaced it")

    def forget(self, refs: Iterable[str]) -> None:
        for ref in refs:
            for collector in self._open.values():
                if (member := collector.fold.state.members.get(ref)) and self._log.is_gone(
                    ref, member.revision
                ):
                    collector.removals[ref] = member.revision + 1, _GONE

    async def view(self, subscription: Subscription, fresh: bool = False) -> _Collector:
        if (collector := self._open.get(subscription.id)) is None:
            fold = RecordedFold(self._connection, subscription.id, Collecting)
            collector = self._open[subscription.id] = _Collector(fold)
        if fresh or time.monotonic() - collector.refreshed_at > _REFRESH:
            async with collector.fold.lock:
                before = collector.fold.state
                await collector.fold.refresh()
                collector.refreshed_at = time.monotonic()
                if collector.fold.state is not before:
                    self.forget(list(collector.fold.state.members))
        return collector

    async def run(self, held: Mapping[int, ShareProgress], changes: Position) -> None:
        """`changes` advances whenever the subscriptions may have changed."""
        state, version, collecting = self._state, -1, list[int]()
        while True:
            if version != state.version:
                version, collecting = state.version, [id for id, each in state.by_id.items() if each.collects]
            known = {*collecting, *self._open, *(id for share in held.values() for id in share.open)}
            for id in known:
                if (subscription := state.by_id.get(id)) is None:
                    await self._end(id, held)
                elif share := held.get(state.unit_of(subscription).share):
                    share.open[id] = await self._tend(
                        subscription, share.cursor_of(state.unit_of(subscription).id).after
                    )
            if not known:
                await changes.until(lambda: state.version != version or self._open, None)  # noqa: B023
            await asyncio.sleep(_INTERVAL)

    async def _tend(self, subscription: Subscription, routed: int) -> int:
        collector = await self.view(subscription)
        fold = collector.fold.state
        # A new declaration holds only for what follows it, so it waits for what came before.
        current = routed >= self._state.unit_of(subscription).versions[-1].sequence
        terms = terms_of(subscription.spec) if current else fold.terms
        now, until = time.time_ns(), 0
        if collector.late is None and (fold.next_due_ns or 2**63) <= now:
            collector.late = now, await self._log.end()
        if collector.late and routed >= collector.late[1]:
            until, collector.late = collector.late[0], None
        if until or fold.results or collector.removals or (fold.members and terms != fold.terms):
            await self._append(subscription, terms, until_ns=until)
        return collector.fold.state.open

    async def _end(self, id: int, held: Mapping[int, ShareProgress]) -> None:
        if id in self._state.ended and not self._state.unreadable:
            await RecordedFold(self._connection, id, Collecting).purge()
        self._open.pop(id, None)
        for share in held.values():
            share.open.pop(id, None)

    async def _append(
        self,
        subscription: Subscription,
        terms: Terms | None = None,
        arrivals: Sequence[Arrival] = (),
        until_ns: int = 0,
    ) -> None:
        collector = await self.view(subscription)
        async with collector.fold.lock:
            removals = [(ref, *why) for ref, why in collector.removals.items()][:_REMOVALS_PER_RECORD]
            record = CollectorRecord.model_construct(
                terms=terms or collector.fold.state.terms,
                arrivals=tuple(
                    each for each in arrivals if not self._log.is_forgotten(each.ref, each.revision)
                ),
                removals=tuple(removals),
                until_ns=until_ns,
                stored=collector.delivered,
            )
            await collector.fold.append(record)
            for ref, *_ in removals:
                collector.removals.pop(ref, None)
            # A tombstone that was read during the write did not find these among the members.
            self.forget(each.ref for each in arrivals if self._log.is_forgotten(each.ref, each.revision))
            await self._deliver(subscription, collector)

    async def _deliver(self, subscription: Subscription, collector: _Collector) -> None:
        fold, outbox, id = collector.fold.state, self._outbox, subscription.id
        results = fold.results[max(collector.delivered - fold.stored, 0) :]
        sent: list[list[int]] = []
        deliveries: list[Outgoing] = []
        dead: list[Outgoing] = []
        rows: list[Row] = []
        for kind, revisions, reason in results:
            if kind == "removed":
                rows.append(Ended(revisions[0], id, 0, "discarded", reason))
                continue
            record = JoinedRecord(
                members=revisions,
                id=joined_id(revisions[0], id),
                subscription=subscription.spec.name,
                partial=kind != "whole",
            )
            if kind == "dead":
                dead.append(outbox.dead(subscription.agent, record, reason, "open"))
                rows += [Ended(revision, id, 0, "dead", reason) for revision in revisions]
            else:
                sent.append(revisions)
                deliveries.append(outbox.delivery(subscription.key, record.id, record.encode()))
        if id in self._state.by_id:
            for revisions, sequence in zip(sent, await outbox.store([*deliveries, *dead]), strict=False):
                rows += [Joined(revision, id, sequence, revisions[0]) for revision in revisions]
            await self._history.write(rows)
        collector.delivered = fold.stored + len(fold.results)


def joined_id(first: int, subscription: int) -> str:
    """Each artifact is used once, so the first member names a join or a batch."""
    return f"{JOINED}-{first}-{subscription}"

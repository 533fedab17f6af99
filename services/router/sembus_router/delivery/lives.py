"""Applying the table of a delivery's life. Only the dispatcher does, in the turn of the artifact.

Every change has the same order: the next holder is stored, then the end is recorded, and then the copy is
erased. So a crash in between can repeat a delivery, and never loses one.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

from sembus_core.nats import MESSAGE_ID, Connection, Stored
from sembus_core.nats.streams import nanoseconds
from sembus_core.protocol.durations import spelt
from sembus_core.protocol.history import DeliveryState
from sembus_router.delivery.consumers import Consumers
from sembus_router.delivery.gates import Gates
from sembus_router.delivery.handover import Handover, Leaving
from sembus_router.delivery.life import Event, Life, backoff_of, life_of
from sembus_router.delivery.outbox import AnyRecord, Outbox, origin_of, record_of, revisions_in, since_ns
from sembus_router.delivery.outcomes import Outcomes
from sembus_router.delivery.reports import Heard, Reports
from sembus_router.delivery.states import Outcome, RecordedDelivery
from sembus_router.delivery.turns import Turns
from sembus_router.history.rows import Ended, EndState, Issued
from sembus_router.history.store import History
from sembus_router.subscriptions.state import Key, Subscription, SubscriptionState

_FAILED = "its handler failed; the dead queue has the error"
_RETURNED_AT_ONCE = 32


class Copy(NamedTuple):
    """A stored delivery, and its life so far."""

    subscription: Subscription
    message: Stored
    record: AnyRecord
    life: Life
    is_held: bool = False

    @property
    def sequence(self) -> int:
        """As the history knows it."""
        return 0 if self.is_held else self.message.sequence


class Lives:
    def __init__(
        self,
        connection: Connection,
        state: SubscriptionState,
        outbox: Outbox,
        history: History,
        consumers: Consumers,
        reports: Reports,
        outcomes: Outcomes,
        gates: Gates,
        turns: Turns,
        handover: Handover,
    ) -> None:
        self.turns = turns
        # Each hears of a delivery that the router has ended: its artifact's revision, and its copies.
        self.listeners: list[Callable[[Subscription, int, Sequence[int], EndState], None]] = []
        self._connection = connection
        self._state = state
        self._outbox = outbox
        self._history = history
        self._consumers = consumers
        self._reports = reports
        self._outcomes = outcomes
        self._gates = gates
        self._handover = handover
        self._returned: dict[tuple[Key, int], None] = {}
        self._has_returned = asyncio.Event()
        reports.listeners.append(self._hear)

    @asynccontextmanager
    async def copy(
        self, subscription: Subscription, sequence: int, is_held: bool = False
    ) -> AsyncIterator[Copy | None]:
        """A copy, in its artifact's turn. None if it is gone: finished, withdrawn or forgotten."""
        stream, subject = self._consumers.address(subscription.key)
        if is_held:
            stream = self._connection.streams.held
            subject = self._connection.subjects.held(subscription.id)
        get = self._connection.jetstream.get
        message = await get(stream, sequence)
        if message is None or message.subject != subject:
            yield None
            return
        _, revision = origin_of(message.headers[MESSAGE_ID])
        async with self.turns.of([revision]):
            wanted = {subscription.id: [] if is_held else [sequence]}
            reports = (await self._outcomes.reports(wanted))[subscription.id].get(sequence, [])
            if is_held:
                is_there = self._gates.holds(subscription, revision, sequence)
            else:
                is_there = await get(stream, sequence) is not None
            record = record_of(message.body)
            life = life_of(reports, record.attempt)
            yield Copy(subscription, message, record, life, is_held) if is_there else None

    async def fail(self, copy: Copy, token: str, handouts: int, error: str, final: bool) -> DeliveryState:
        """A worker reports a failure. `final` says that no further attempt could mend it."""
        spec = copy.subscription.spec
        if handouts < copy.life.handouts:  # its time was up, which has used that attempt already
            return copy.life.state
        life = copy.life.at_handout(handouts).after("fail", spec.max_attempts)
        if final:
            life = life.after("bury")
        if life.state in ("waiting", "dead"):
            await self._reports.add_failure(copy.subscription.key, copy.sequence, handouts)
        if life.state == "dead":
            await self.bury(copy, error, _FAILED)
        elif life.state == "waiting":
            delay_ns = int(backoff_of(life, spec.backoff) * 1e9)
            await self._consumers.answer(copy.subscription.key, token, b'-NAK {"delay": %d}' % delay_ns)
        return life.state

    async def attempt_of(self, copy: Copy, handouts: int) -> int | None:
        """A worker has taken a copy again. None if its attempts are used up, and then it is dead."""
        life = copy.life.at_handout(handouts)
        if life.failures >= copy.subscription.spec.max_attempts:
            await self._bury_unanswered(copy._replace(life=life))
            return None
        return life.attempt

    async def bury(self, copy: Copy, reason: str, detail: str) -> None:
        """`reason` goes to the dead queue. `detail` goes to the history, so it may hold no user's text."""
        subscription = copy.subscription
        occasion = f"held-{copy.message.sequence}" if copy.is_held else copy.sequence
        await self._outbox.store([self._outbox.dead(subscription.agent, copy.record, reason, occasion)])
        await self.end(copy, "bury", detail)

    async def escalate(self, copy: Copy) -> EndState:
        """Its deadline has passed. Return whether it is `rerouted` or `dead`."""
        subscription = copy.subscription
        why = f"it was not acknowledged within {spelt(subscription.spec.deadline or 0)}"
        leaving = [Leaving(copy.record, copy.sequence)]
        [moved] = await self._handover.pass_on(
            subscription, leaving, subscription.escalates_to, why, "escalation"
        )
        state: EndState = "rerouted" if moved else "dead"
        await self.take_away(copy, state)
        return state

    async def end(self, copy: Copy, event: Event, detail: str, note: int = 0) -> None:
        """Record what an event makes of an unfinished copy, and take the copy away."""
        state = _end_after(event)
        subscription = copy.subscription
        revisions = revisions_in(copy.record)
        used_by_earlier_copies = copy.record.attempt - 1
        running = int(copy.life.state == "working")
        attempts = copy.life.failures - used_by_earlier_copies + running
        await self._history.write(
            [Ended(each, subscription.id, copy.sequence, state, detail, attempts, note) for each in revisions]
        )
        await self.take_away(copy, state)

    async def take_away(self, copy: Copy, state: EndState) -> None:
        """Erase a copy whose end is recorded."""
        await self._take_away(copy.subscription, revisions_in(copy.record)[0], [copy.sequence], state)

    async def withdraw(self, delivery: RecordedDelivery, outcome: Outcome, event: Event, detail: str) -> None:
        """The same for every copy of a recorded delivery. A worker that holds one may still finish it."""
        state = _end_after(event)
        revision = delivery.origin.revision
        id = delivery.origin.subscription
        running = int(outcome.state == "working")
        sequences = list(delivery.copies)
        await self._history.write([Ended(revision, id, sequences[-1], state, detail, running)])
        await self._erase_all(delivery, sequences, state)

    async def erase(self, delivery: RecordedDelivery, state: EndState) -> None:
        """Once more, after a crash. Not what is held back, which may be a later delivery of the artifact."""
        await self._erase_all(delivery, delivery.sequences, state)

    async def _erase_all(self, delivery: RecordedDelivery, sequences: Sequence[int], state: EndState) -> None:
        subscription = self._state.by_id.get(delivery.origin.subscription)
        if subscription:
            await self._take_away(subscription, delivery.origin.revision, sequences, state)

    @property
    def has_returned(self) -> bool:
        return bool(self._returned)

    def note_returned(self, key: Key, sequence: int) -> None:
        self._returned[key, sequence] = None
        self._has_returned.set()

    async def run(self) -> None:
        """Deal with the copies that the server has stopped handing out."""
        while True:
            self._has_returned.clear()
            while self._returned:
                due = list(self._returned)[:_RETURNED_AT_ONCE]
                await asyncio.gather(*(self._take_back(*each) for each in due))
                for each in due:
                    self._returned.pop(each, None)
            await self._has_returned.wait()

    def _hear(self, heard: Sequence[Heard]) -> None:
        for _, key, report in heard:
            if report.kind == "returned":
                self.note_returned(key, report.sequence)

    async def _take_back(self, key: Key, sequence: int) -> None:
        """The server counts handing back as an attempt, and the table does not: the delivery may go on."""
        subscription = self._state.members.get(key)
        if subscription is None:
            return
        async with self.copy(subscription, sequence) as copy:
            if copy is None:
                return
            life = copy.life.at_handout(1).after("time_out").within(subscription.spec.max_attempts)
            if life.state == "dead":
                await self._bury_unanswered(copy._replace(life=life))
            elif life.state == "waiting":
                await self._issue_again(copy, life.attempt)

    async def _issue_again(self, copy: Copy, attempt: int) -> None:
        subscription = copy.subscription
        revisions = revisions_in(copy.record)
        record = copy.record.model_copy(update={"attempt": attempt})
        [sequence] = await self._outbox.store([self._outbox.again(subscription, copy.message, record)])
        await self._history.write([Issued(each, subscription.id, sequence) for each in revisions])
        await self._erase_copy(subscription, copy.sequence)

    async def _bury_unanswered(self, copy: Copy) -> None:
        deadline = copy.subscription.spec.deadline
        if deadline and time.time_ns() - since_ns(copy.message) >= nanoseconds(deadline):
            await self.escalate(copy)  # both ran out while no router looked
            return
        reason = f"no answer to attempt {copy.life.failures}: its worker was killed, hung or cut off"
        await self.bury(copy._replace(life=copy.life._replace(state="dead")), reason, reason)

    async def _take_away(
        self, subscription: Subscription, revision: int, sequences: Sequence[int], state: EndState
    ) -> None:
        for listener in self.listeners:
            listener(subscription, revision, sequences, state)
        for sequence in sequences:
            if sequence:
                await self._erase_copy(subscription, sequence)
            else:
                await self._gates.withdraw(subscription, revision)

    async def _erase_copy(self, subscription: Subscription, sequence: int) -> None:
        stream, _ = self._consumers.address(subscription.key)
        await self._connection.jetstream.erase(stream, sequence)
        self._gates.finish(subscription, sequence)


def _end_after(event: Event) -> EndState:
    state = Life().after(event).state
    assert state != "waiting" and state != "working" and state != "acked"
    return state

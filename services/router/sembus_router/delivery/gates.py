"""Holding deliveries back, for the order of their thread and the limits of their subscription.

What may not be handed out yet waits in the stream `held`. The dispatcher keeps a `Gate` for each subscription
that has such deliveries, and can make it again from the two streams. Other routers hold back all of them.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing

from sembus_core.errors import SembusError
from sembus_core.nats import MESSAGE_ID, Connection, Stored, StreamReader
from sembus_core.position import Position
from sembus_router.delivery.consumers import Consumers, is_limited
from sembus_router.delivery.gate import Gate, Held, gate_for
from sembus_router.delivery.outbox import THREAD_HEADER, Gated, Outbox, origin_of, record_of, revisions_in
from sembus_router.delivery.outcomes import Outcomes
from sembus_router.delivery.recalling import Recaller
from sembus_router.delivery.reports import Heard, Reports
from sembus_router.delivery.turns import Turns
from sembus_router.history.rows import Issued
from sembus_router.history.store import History
from sembus_router.subscriptions.follower import SubscriptionFollower
from sembus_router.subscriptions.state import Subscription

_RELEASED_AT_ONCE = 128
_FIRST_LOOK_SECONDS = 0.01  # until a consumer is asked what its workers have taken; doubled each time
_LONGEST_LOOK_SECONDS = 0.5
_CHECK_SECONDS = 2.0
_CHECKING_SHARE = 0.02  # of the time, at most


class GatesInDoubt(SembusError):
    """It is not known whether a copy was stored, so the gates are made again from the streams."""


class Gates:
    def __init__(
        self,
        connection: Connection,
        follower: SubscriptionFollower,
        outbox: Outbox,
        history: History,
        consumers: Consumers,
        reports: Reports,
        outcomes: Outcomes,
        turns: Turns,
    ) -> None:
        self._connection = connection
        self._stream = connection.streams.held
        self._follower = follower
        self._state = follower.state
        self._outbox = outbox
        self._history = history
        self._consumers = consumers
        self._reports = reports
        self._outcomes = outcomes
        self._turns = turns
        self._recaller = Recaller(connection, follower.state, outbox, history, consumers)
        self._position = Position("the reader of held deliveries")
        self._tasks: asyncio.TaskGroup | None = None  # set while this router is the dispatcher
        self._gates: dict[int, Gate] = {}
        self._held: dict[int, dict[int, list[int]]] = {}  # by subscription and revision: the sequences
        self._releasing: dict[int, asyncio.Event] = {}  # by subscription: wakes the task that releases
        self._loading = asyncio.Lock()
        self._doubt = asyncio.Event()
        reports.listeners.append(self._hear)

    @property
    def is_open(self) -> bool:
        """Whether it knows every held delivery."""
        return self._tasks is not None

    @property
    def has_copies_out(self) -> bool:
        return any(gate.out for gate in self._gates.values())

    def unreleased(self) -> tuple[set[int], int]:
        """The sequences that are still held, among those up to a position."""
        held = set()
        for by_revision in self._held.values():
            for sequences in by_revision.values():
                held.update(sequences)
        return held, self._position.value

    async def oldest(self, subscription: Subscription) -> Stored | None:
        first = min((own[0] for own in self._held.get(subscription.id, {}).values()), default=0)
        return await self._connection.jetstream.get(self._stream, first) if first else None

    async def run(self) -> None:
        """The dispatcher's part."""
        while True:
            try:
                await self._run()
            except* GatesInDoubt:
                pass
            finally:
                self._tasks = None
                self._gates = {}
                self._held = {}
                self._releasing = {}
                self._position.advance()

    # What the outbox asks, around each write.

    async def admit(self, messages: Sequence[Gated]) -> list[Gate | None]:
        """For each, the gate that has let it through; None if it is to be held back."""
        if not self.is_open:
            return [None] * len(messages)
        subscriptions = {each.subscription.id: each.subscription for each in messages}
        gates = {id: await self._gate_of(each) for id, each in subscriptions.items()}
        now = time.monotonic()
        admitted: list[Gate | None] = []
        for message in messages:
            gate = gates[message.subscription.id]
            is_current = self._gates.get(message.subscription.id) is gate
            admitted.append(gate if is_current and gate.admit(message.thread, now) else None)
        return admitted

    def stored(self, gate: Gate, message: Gated, sequence: int) -> None:
        gate.stored(sequence, message.thread)
        self._hear_latest(message.subscription, [sequence])
        self._wake(message.subscription.id)

    async def know(self, sequence: int) -> None:
        """Wait until a held delivery is in its gate, so that no later one of its thread overtakes it."""
        self._position.end = max(self._position.end, sequence)
        await self._position.until(lambda: self._position.value >= sequence or not self.is_open, None)

    def doubt(self) -> None:
        self._doubt.set()

    # What the other decisions on a delivery ask.

    def finish(self, subscription: Subscription, sequence: int) -> None:
        gate = self._gates.get(subscription.id)
        if gate:
            gate.finish(sequence)
            self._wake(subscription.id)

    async def withdraw(self, subscription: Subscription, revision: int) -> None:
        """Its place in the gate stays, and is passed over when its turn comes."""
        await self.know((await self._connection.jetstream.state(self._stream)).end)
        for sequence in self._held.get(subscription.id, {}).pop(revision, ()):
            await self._connection.jetstream.erase(self._stream, sequence)

    def holds(self, subscription: Subscription, revision: int, sequence: int) -> bool:
        return sequence in self._held.get(subscription.id, {}).get(revision, ())

    async def held(
        self, subscription: Subscription, *, headers_only: bool = True
    ) -> AsyncGenerator[list[Stored]]:
        """Pages of its held deliveries, oldest first. Any router may ask."""
        subject = self._connection.subjects.held(subscription.id)
        reader = StreamReader(self._connection, self._stream, subject=subject, headers_only=headers_only)
        async with reader:
            async for messages in reader.drain():
                yield await self._unreleased(messages)

    async def held_count(self, subscription: Subscription) -> int:
        if self.is_open:
            return len(self._held.get(subscription.id, ()))
        return sum([len(page) async for page in self.held(subscription)])

    async def _run(self) -> None:
        self._doubt.clear()
        version = self._state.version
        limits = self._limits()
        for id in limits:
            await self._recaller.recall_if_past_limits(id)
        state = await self._connection.ensure_stream(self._stream)
        self._position.value = 0
        self._position.end = state.end
        self._position.mark = None
        async with StreamReader(self._connection, self._stream, headers_only=True) as reader:
            found = []
            async for page in reader.drain(state.end):
                found += await self._unreleased(page)
            async with asyncio.TaskGroup() as tasks:
                # By revision: a delivery that came back for a retry was held after those behind it.
                await self._take_in(sorted(found, key=_held_of))
                self._position.advance(reader.position)
                self._tasks = tasks
                for id in self._gates:
                    self._wake(id)
                tasks.create_task(self._follow(reader))
                tasks.create_task(self._follow_declarations(version, limits))
                tasks.create_task(self._check())
                await self._doubt.wait()
                raise GatesInDoubt

    async def _unreleased(self, messages: list[Stored]) -> list[Stored]:
        """A released delivery stays in the stream until the next sweep."""
        recorded = await self._history.read(_held_of(each).revision for each in messages)
        released = {row.held for rows in recorded.values() for _, row in rows if isinstance(row, Issued)}
        return [each for each in messages if each.sequence not in released]

    async def _follow(self, reader: StreamReader) -> None:
        while True:
            await self._take_in(await reader.follow(self._position) or [])
            self._position.advance(reader.position)

    async def _take_in(self, messages: list[Stored]) -> None:
        for message in messages:
            id = int(message.subject.rpartition(".")[2])
            held = _held_of(message)
            await self._follower.position.reach(id)
            subscription = self._state.by_id.get(id)
            # A declaration that cannot be read counts as ended, and its deliveries wait for a newer router.
            if subscription or self._state.unreadable:
                self._held.setdefault(id, {}).setdefault(held.revision, []).append(held.sequence)
            if subscription:
                (await self._gate_of(subscription)).hold(held)
                self._wake(id)

    async def _gate_of(self, subscription: Subscription) -> Gate:
        gates = self._gates
        if subscription.id not in gates:
            async with self._loading:
                if subscription.id not in gates:
                    gates[subscription.id] = await self._load(subscription)
                    self._hear_latest(subscription, gates[subscription.id].out)
        return gates[subscription.id]

    async def _load(self, subscription: Subscription) -> Gate:
        gate = gate_for(subscription.spec)
        now = time.monotonic()
        wall_clock = time.time()
        for report in self._reports.latest_of(subscription.key):  # what the rate's period has seen so far
            if report.kind != "returned":
                gate.count_handout(now - (wall_clock - report.time_ms / 1000))
        async for copies in self._outcomes.copies(subscription):
            for copy in copies:
                thread = copy.message.headers.get(THREAD_HEADER, "")
                if thread or is_limited(subscription.spec):
                    gate.found(copy.message.sequence, thread)
                if copy.reports:
                    gate.rest(copy.message.sequence)
        return gate

    def _hear_latest(self, subscription: Subscription, sequences: Iterable[int]) -> None:
        """A quick worker's report can come before the gate knows of the copy."""
        key = subscription.key
        self._hear(
            [Heard(0, key, report) for each in sequences for report in self._reports.latest(key, each)]
        )

    def _hear(self, heard: Sequence[Heard]) -> None:
        now = time.monotonic()
        if not self._gates:
            return
        for _, key, report in heard:
            subscription = self._state.members.get(key)
            gate = self._gates.get(subscription.id) if subscription else None
            if subscription is None or gate is None or report.sequence not in gate.out:
                continue
            gate.taken(report.sequence, now)
            if report.kind in ("ack", "term"):
                gate.finish(report.sequence)
            else:
                gate.rest(report.sequence)
            self._wake(subscription.id)

    def _wake(self, id: int) -> None:
        gate = self._gates.get(id)
        if id in self._releasing:
            self._releasing[id].set()
        elif self._tasks and gate and gate.has_ready:
            self._releasing[id] = asyncio.Event()
            try:
                self._tasks.create_task(self._release(id, gate, self._releasing))
            except RuntimeError:  # the dispatcher is stopping
                del self._releasing[id]

    async def _release(self, id: int, gate: Gate, releasing: dict[int, asyncio.Event]) -> None:
        woken = releasing[id]
        look = _FIRST_LOOK_SECONDS
        while gate.has_ready and id in self._state.by_id:
            subscription = self._state.by_id[id]
            woken.clear()
            due = gate.release(time.monotonic(), _RELEASED_AT_ONCE)
            if due:
                await self._issue(subscription, gate, due)
                look = _FIRST_LOOK_SECONDS
                continue
            wait = min(gate.seconds_until_room(time.monotonic()), _CHECK_SECONDS)
            counts_handouts = bool(gate.rate and gate.untaken)
            try:
                async with asyncio.timeout(min(wait, look) if counts_handouts else wait):
                    await woken.wait()
            except TimeoutError:
                if counts_handouts:
                    look = min(2 * look, _LONGEST_LOOK_SECONDS)
                    await self._count_handouts(subscription, gate)
        del releasing[id]

    async def _count_handouts(self, subscription: Subscription, gate: Gate) -> None:
        """The server does not report that a worker has taken a copy."""
        handed = (await self._consumers.view(subscription.key)).handed
        for sequence in [each for each in gate.untaken if each <= handed]:
            gate.taken(sequence, time.monotonic())

    async def _issue(self, subscription: Subscription, gate: Gate, due: list[Held]) -> None:
        get = self._connection.jetstream.get
        async with self._turns.of(each.revision for each in due):
            found = await asyncio.gather(*(get(self._stream, each.sequence) for each in due))
            kept = [message for message in found if message]
            copies = [self._outbox.released(subscription, message) for message in kept]
            sequences = await self._outbox.store_as_addressed(copies)
            await self._history.write(
                [
                    Issued(revision, subscription.id, sequence, message.sequence)
                    for message, sequence in zip(kept, sequences, strict=True)
                    for revision in revisions_in(record_of(message.body))
                ]
            )
            for held, message in zip(due, found, strict=True):
                self._forget(subscription, held)
                if message is None:
                    gate.stored(0, held.thread)
            for copy, sequence in zip(copies, sequences, strict=True):
                self.stored(gate, copy, sequence)

    def _forget(self, subscription: Subscription, held: Held) -> None:
        own = self._held.get(subscription.id, {})
        rest = [each for each in own.pop(held.revision, ()) if each != held.sequence]
        if rest:
            own[held.revision] = rest

    async def _follow_declarations(self, version: int, limits: dict[int, object]) -> None:
        while True:
            await self._follower.changed(version)
            version = self._state.version
            for id in (self._gates.keys() | self._held.keys()) - self._state.by_id.keys():
                self._gates.pop(id, None)
                if not self._state.unreadable:
                    self._held.pop(id, None)
            earlier = limits
            limits = self._limits()
            for id in earlier.keys() | limits.keys():
                subscription = self._state.by_id.get(id)
                if subscription and earlier.get(id) != limits.get(id):
                    view = await self._consumers.view(subscription.key)
                    if id in self._gates or view.waiting or view.working:
                        raise GatesInDoubt  # the new limits hold for what it has already

    def _limits(self) -> dict[int, object]:
        limited = (each for each in self._state.by_id.values() if is_limited(each.spec))
        return {each.id: (each.spec.rate_limit, each.spec.max_in_flight) for each in limited}

    async def _check(self) -> None:
        """Nothing tells of a copy whose report was lost, or that was forgotten before it was handed out."""
        while True:
            started = time.monotonic()
            for id, gate in list(self._gates.items()):
                subscription = self._state.by_id.get(id)
                if subscription and gate.has_held and gate.out:
                    await self._finish_missing(subscription, gate)
            await asyncio.sleep(max(_CHECK_SECONDS, (time.monotonic() - started) / _CHECKING_SHARE))

    async def _finish_missing(self, subscription: Subscription, gate: Gate) -> None:
        missing = set(gate.out)
        async with aclosing(self._outcomes.copies(subscription)) as pages:
            async for copies in pages:
                missing -= {each.message.sequence for each in copies}
        for sequence in missing:
            gate.taken(sequence, time.monotonic())
            self.finish(subscription, sequence)


def _held_of(message: Stored) -> Held:
    _, revision = origin_of(message.headers[MESSAGE_ID])
    return Held(revision, message.sequence, message.headers.get(THREAD_HEADER, ""))

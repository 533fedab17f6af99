"""What workers report of a delivery, and cancelling one. The dispatcher answers these."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from sembus_core.errors import Forbidden, InvalidInput
from sembus_core.log import Published
from sembus_core.position import Position
from sembus_core.protocol import working as wire
from sembus_core.protocol.artifacts import StoredArtifact, ref_of
from sembus_core.protocol.deliveries import DeliveryRecord
from sembus_core.protocol.working import Token
from sembus_router.api.assignments import recorded_deliveries, withdraw
from sembus_router.api.places import place_of, routed_revision
from sembus_router.delivery.life import UNFINISHED
from sembus_router.delivery.lives import Copy
from sembus_router.dispatch import Dispatch
from sembus_router.groups.passing import move_thread, next_taker
from sembus_router.groups.unmatched import set_aside
from sembus_router.history.picks import awaits_judge, is_listener
from sembus_router.history.rows import EndState, Queued
from sembus_router.parts import Pipeline
from sembus_router.subscriptions.state import Subscription

_REMEMBERED_CANCELLATIONS = 1_000  # of one agent
_CANCEL_WAIT_SECONDS = 5.0
_JUDGE_PAUSE_SECONDS = 0.2


class DeliveryApi:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._lives = pipeline.lives
        self._follower = pipeline.follower
        # By agent: its cancelled copies, by subscription and sequence, each with a rising number.
        self._cancelled: dict[str, OrderedDict[tuple[str, int], int]] = {}
        self._changes = Position("the dispatcher")
        self._cancelling: set[asyncio.Task[list[str]]] = set()
        pipeline.lives.listeners.append(self._note_end)

    def serve(self, dispatch: Dispatch) -> None:
        dispatch.serve(wire.FAIL, self.fail)
        dispatch.serve(wire.ATTEMPTS, self.attempts)
        dispatch.serve(wire.DECLINE, self.decline)
        dispatch.serve(wire.CANCEL, self.cancel)
        dispatch.serve(wire.HOLDING, self.holding, concurrency=256)
        dispatch.duties["telling workers of changes"] = self._follow_declarations

    async def fail(self, request: wire.FailRequest, caller: str) -> wire.Failed:
        async with self._copy(request, caller) as copy:
            if copy is None:
                return wire.Failed(state=None)
            handouts = Token.parse(request.ack).handouts
            state = await self._lives.fail(copy, request.ack, handouts, request.error, request.final)
        return wire.Failed(state=state)

    async def attempts(self, request: wire.AttemptsRequest, caller: str) -> wire.Attempts:
        subscription = await self._own(request.subscription, caller)

        async def attempt_of(token: Token) -> int | None:
            async with self._lives.copy(subscription, token.sequence) as copy:
                return await self._lives.attempt_of(copy, token.handouts) if copy else None

        attempts = await asyncio.gather(*(attempt_of(Token.parse(each)) for each in request.acks))
        return wire.Attempts(attempts=attempts)

    async def decline(self, request: wire.DeclineRequest, caller: str) -> wire.Declined:
        async with self._copy(request, caller) as copy:
            if copy is None or copy.life.state not in UNFINISHED:
                return wire.Declined(to=None)
            if not isinstance(copy.record, DeliveryRecord):
                raise InvalidInput("a join or a batch cannot be declined; `assign` one of its artifacts")
            artifact = copy.record.artifact
            entry = Published(artifact.revision, ref_of(artifact.producer, artifact.id), artifact)
            taker = await self._pass_on(entry, copy.subscription)
            # The history holds no user's text, so the reason is a record that `forget` erases.
            reason = wire.DeclineNote(reason=request.reason)
            note = await self._pipeline.log.append(wire.NOTE_TOPIC, caller, reason, about=entry.ref)
            detail = f"it went on to {taker}" if taker else "nobody else takes it"
            life = copy.life.at_handout(Token.parse(request.ack).handouts)
            await self._lives.end(copy._replace(life=life), "decline", detail, note)
        return wire.Declined(to=taker)

    async def cancel(self, request: wire.CancelRequest, caller: str) -> wire.Cancelled:
        pipeline = self._pipeline
        await self._follower.catch_up()
        artifact = await routed_revision(pipeline.log, request.artifact, caller, request.revision)
        if artifact.producer != caller and not pipeline.connection.settings.is_operator(caller):
            raise Forbidden(f"only {artifact.producer}, who published it, or an operator cancels it")
        sequence = (await place_of(pipeline, artifact)).sequence
        if not sequence:
            raise InvalidInput("the artifact is delayed and not yet due; `forget` it, and it is never routed")
        # Routing may be waiting for the embedder. The cancellation then waits too, also without its caller.
        task = asyncio.create_task(self._cancel_when_routed(artifact, sequence))
        self._cancelling.add(task)
        task.add_done_callback(self._cancelling.discard)
        await asyncio.wait([task], timeout=_CANCEL_WAIT_SECONDS)
        return wire.Cancelled(withdrawn=task.result() if task.done() else [], routing=not task.done())

    async def holding(self, request: wire.HoldingRequest, caller: str) -> wire.Holding:
        members = self._pipeline.state.members
        start = self._changes.value
        held = {(name, sequence) for name, sequences in request.sequences.items() for sequence in sequences}

        def news() -> wire.Holding | None:
            numbers = self._cancelled.get(caller, OrderedDict())
            cancelled = [copy for copy, number in numbers.items() if number > start or copy in held]
            current = {name: members.get((caller, name)) for name in request.ack_waits}
            ack_waits = {
                name: each.spec.ack_wait
                for name, each in current.items()
                if each and each.spec.ack_wait != request.ack_waits[name]
            }
            return wire.Holding(cancelled=cancelled, ack_waits=ack_waits) if cancelled or ack_waits else None

        await self._changes.until(news, request.wait)
        return news() or wire.Holding()

    async def _follow_declarations(self) -> None:
        while True:
            await self._follower.changed(self._pipeline.state.version, settle=0)
            self._changes.advance()

    def _note_end(
        self, subscription: Subscription, _: int, sequences: Sequence[int], state: EndState
    ) -> None:
        if state != "cancelled":
            return
        self._changes.advance(self._changes.value + 1)
        own = self._cancelled.setdefault(subscription.agent, OrderedDict())
        own.update({(subscription.spec.name, each): self._changes.value for each in sequences if each})
        while len(own) > _REMEMBERED_CANCELLATIONS:
            own.popitem(last=False)

    async def _own(self, name: str, caller: str) -> Subscription:
        if (caller, name) not in self._pipeline.state.members:
            await self._follower.catch_up()
        return self._follower.member(caller, name)

    @asynccontextmanager
    async def _copy(self, request: wire.HeldDelivery, caller: str) -> AsyncIterator[Copy | None]:
        await self._follower.catch_up()
        subscription = self._pipeline.state.members.get((caller, request.subscription))
        if subscription is None:  # it has ended meanwhile
            yield None
            return
        async with self._lives.copy(subscription, Token.parse(request.ack).sequence) as copy:
            yield copy

    async def _pass_on(self, entry: Published, decliner: Subscription) -> str | None:
        """Give a declined artifact to whoever comes next, and return that subscription's name."""
        pipeline = self._pipeline
        artifact = entry.artifact
        await pipeline.progress.until(lambda: pipeline.progress.has_decided(artifact.type, entry.sequence), 5)
        recorded = await recorded_deliveries(pipeline, artifact)
        had = {decliner.id, *(delivery.origin.subscription for delivery, _ in recorded)}
        match = await next_taker(pipeline, entry, decliner.spec.group, had) if decliner.spec.group else None
        if match:
            await move_thread(pipeline, artifact, match.subscription)
            await pipeline.deliverer.deliver([match])
        is_taken = any(
            delivery.origin.subscription != decliner.id
            and outcome.state in (*UNFINISHED, "acked")
            and not is_listener(delivery.origin)
            for delivery, outcome in recorded
        )
        if not is_taken and (match is None or match.via == "fallback"):
            rows = await pipeline.history.read([artifact.revision])
            if not any(isinstance(row, Queued) for _, row in rows[artifact.revision]):
                await set_aside(pipeline, [(entry, f"{decliner.spec.name} declined it")], rows)
        return match.subscription.spec.name if match else None

    async def _cancel_when_routed(self, artifact: StoredArtifact, sequence: int) -> list[str]:
        pipeline = self._pipeline
        revision = artifact.revision
        await pipeline.progress.reach(artifact.type, sequence, None)
        while awaits_judge((await pipeline.history.read([revision]))[revision]):  # noqa: ASYNC110
            await asyncio.sleep(_JUDGE_PAUSE_SECONDS)
        async with self._lives.turns.of([revision]):
            recorded = await recorded_deliveries(pipeline, artifact)
            return await withdraw(pipeline, artifact, recorded, "cancel", "it was cancelled")

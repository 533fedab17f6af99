"""Giving an artifact to one subscription of a scope, or to none, and taking it from the others."""

import time

from sembus_core.log import Published
from sembus_core.nats import MESSAGE_ID
from sembus_core.protocol.artifacts import ArtifactName, StoredArtifact, ref_of
from sembus_core.protocol.deliveries import QueueSelection
from sembus_core.protocol.history import AssignRequest
from sembus_router.api.assign import AssignApi
from sembus_router.api.assignments import give, recorded_deliveries, withdraw
from sembus_router.delivery.queues import Queues
from sembus_router.delivery.states import UNFINISHED
from sembus_router.history.rows import Queued
from sembus_router.history.verdicts import near_misses
from sembus_router.parts import Pipeline
from sembus_router.quality.holders import deliveries_of
from sembus_router.quality.routings import Scope
from sembus_router.subscriptions.state import Subscription


class Placer:
    """It runs on the dispatcher. The next holder is stored first, so a crash loses nothing."""

    def __init__(self, pipeline: Pipeline, assigning: AssignApi) -> None:
        self._pipeline = pipeline
        self._assigning = assigning
        self._queues = Queues(pipeline.connection, pipeline.outbox)

    async def place(
        self, scope: Scope, artifact: StoredArtifact, target: Subscription | None, why: str
    ) -> bool:
        """Returns whether anything moved. `why` goes to the history, so it holds no user's text."""
        pipeline = self._pipeline
        # The fallback's own conditions do not apply, and what it has also stays in `unmatched`.
        is_member = target is not None and Scope.of(target) == scope
        moved = target is not None and is_member and await self._assign(artifact, target)
        async with pipeline.lives.turns.of([artifact.revision]):
            others = [
                (delivery, outcome)
                for delivery, outcome in await deliveries_of(pipeline, scope, artifact)
                if outcome.state in UNFINISHED and not (target and target.id == delivery.origin.subscription)
            ]
            if others and not is_member:
                if target:
                    await self._give_to_fallback(artifact, target)
                await self._queue_again(artifact, why)
            return bool(await withdraw(pipeline, artifact, others, "reroute", why)) or moved

    async def _assign(self, artifact: StoredArtifact, member: Subscription) -> bool:
        name = ArtifactName(producer=artifact.producer, id=artifact.id)
        request = AssignRequest(name=member.spec.name, artifact=name, revision=artifact.revision, teach=False)
        assigned = await self._assigning.assign(request, member.agent)
        return assigned.delivered or bool(assigned.withdrawn)

    async def _give_to_fallback(self, artifact: StoredArtifact, fallback: Subscription) -> None:
        recorded = await recorded_deliveries(self._pipeline, artifact)
        entry = Published(artifact.revision, ref_of(artifact.producer, artifact.id), artifact)
        await give(self._pipeline, entry, fallback, recorded)

    async def _queue_again(self, artifact: StoredArtifact, reason: str) -> None:
        """Its new entry in `unmatched` takes the place of any earlier one."""
        pipeline = self._pipeline
        revision = artifact.revision
        rows = (await pipeline.history.read([revision]))[revision]
        entry = Published(revision, ref_of(artifact.producer, artifact.id), artifact)
        message = pipeline.outbox.unmatched(entry, near_misses(pipeline.state, rows, artifact), reason)
        message.headers[MESSAGE_ID] += f"-{time.time_ns()}"  # or the server would drop it as a repeat
        [sequence] = await pipeline.outbox.store([message])
        await pipeline.history.write([Queued(revision, "unmatched", sequence)])
        earlier = {row.sequence for _, row in rows if isinstance(row, Queued) and row.queue == "unmatched"}
        if earlier:
            selection = QueueSelection(queue="unmatched", agent=artifact.producer)
            async for page in self._queues.entries(selection, earlier):
                await self._queues.erase([stored for stored, _ in page])

"""The request that delivers an artifact to a subscription, whatever its score."""

from contextlib import suppress

from sembus_core.errors import Forbidden, InvalidInput, NotFound, Unavailable
from sembus_core.log import Published
from sembus_core.position import DEADLINE
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.history import Assigned, AssignRequest
from sembus_core.protocol.teaching import UnteachRequest
from sembus_core.settings import OPERATOR_REMEDY
from sembus_router.api.assignments import give, recorded_deliveries, withdraw
from sembus_router.api.places import place_of, routed_revision
from sembus_router.api.teach import TeachApi
from sembus_router.delivery.queues import Queues
from sembus_router.history.rows import Delivered, Queued
from sembus_router.parts import Pipeline
from sembus_router.subscriptions.state import Subscription


class AssignApi:
    def __init__(self, pipeline: Pipeline, teaching: TeachApi) -> None:
        self._pipeline = pipeline
        self._state = pipeline.state
        self._teaching = teaching
        self._queues = Queues(pipeline.connection, pipeline.outbox)

    async def assign(self, request: AssignRequest, caller: str) -> Assigned:
        pipeline = self._pipeline
        await pipeline.follower.catch_up()
        target = self._target(request, caller)
        source = pipeline.follower.member(caller, request.instead_of) if request.instead_of else None
        artifact = await routed_revision(pipeline.log, request.artifact, caller, request.revision)
        self._check(artifact, request.artifact.ref, target, source)
        # Routing comes first, or a group could still choose another member afterwards.
        sequence = (await place_of(pipeline, artifact)).sequence
        if not sequence:
            raise InvalidInput(
                "the artifact is delayed and not yet due; assign it then, or publish it again now"
            )
        if not await pipeline.progress.until(
            lambda: pipeline.progress.has_decided(artifact.type, sequence), DEADLINE
        ):
            raise Unavailable(
                f"it is still being routed ({pipeline.progress.lagging(sequence)}); try again later"
            )
        entry = Published(artifact.revision, request.artifact.ref, artifact)

        teaches = source is None if request.teach is None else request.teach
        async with pipeline.lives.turns.of([artifact.revision]):
            delivered, withdrawn = await self._move(entry, target, source)
        await self._resolve(entry, target)
        if teaches or source is None:
            await self._unteach_rivals(request, target)
        taught = teaches and target.teachable
        if taught:
            await self._teaching.teach_artifact(target, artifact)
        if teaches and source and not (source.spec.group and source.spec.group == target.spec.group):
            await self._teaching.teach_artifact(source, artifact, belongs=False)
        return Assigned(delivered=delivered, withdrawn=withdrawn, taught=taught)

    async def _unteach_rivals(self, request: AssignRequest, target: Subscription) -> None:
        """An earlier assignment of this artifact has proved wrong, and so has what it taught."""
        for rival in self._pipeline.follower.rivals(target):
            if any(each.belongs and each.ref == request.artifact.ref for each in rival.teachings):
                with suppress(NotFound):  # it was taken back meanwhile
                    lesson = UnteachRequest(name=rival.spec.name, artifact=request.artifact)
                    await self._teaching.unteach(lesson, rival.agent)

    def _target(self, request: AssignRequest, caller: str) -> Subscription:
        state = self._state
        groups = [
            group for group in state.groups.values() if any(agent == caller for agent, _ in group.members)
        ]
        mates = sorted({key for group in groups for key in group.members if key[1] == request.name})
        key = request.owner or caller, request.name
        if request.owner is None and key not in state.members and mates:
            if len(mates) > 1:
                owners = " and ".join(agent for agent, _ in mates)
                raise InvalidInput(f"{owners} each have a subscription {request.name!r}; name the owner")
            key = mates[0]
        owner, _ = key
        is_operator = self._pipeline.connection.settings.is_operator(caller)
        if not (owner == caller or key in mates or is_operator):
            raise Forbidden(
                f"only {owner}, an agent in that subscription's group, or an operator assigns to it; "
                f"{OPERATOR_REMEDY}"
            )
        return self._pipeline.follower.member(*key)

    def _check(
        self, artifact: StoredArtifact, ref: str, target: Subscription, source: Subscription | None
    ) -> None:
        name = target.spec.name
        if source is target:
            raise InvalidInput(f"the delivery is {name}'s already; name another subscription, or use `nak`")
        if target.spec.type and artifact.type not in target.spec.type:
            raise InvalidInput(
                f"{name} does not take the type {artifact.type}; add that with `update`, or choose another"
            )
        if not (artifact.is_visible_to(target.agent) and self._pipeline.log.is_visible(ref, target.agent)):
            raise Forbidden(
                f"{target.agent} may not see this artifact; publish it again with that agent in `visible_to`"
            )

    async def _move(
        self, entry: Published, target: Subscription, source: Subscription | None
    ) -> tuple[bool, list[str]]:
        """Give it to the target, and take it from the source and the rest of the group."""
        pipeline = self._pipeline
        artifact = entry.artifact
        recorded = await recorded_deliveries(pipeline, artifact)
        is_new = await give(pipeline, entry, target, recorded)
        rivals = {each.id for each in [*pipeline.follower.rivals(target), source] if each}
        theirs = [
            (delivery, outcome) for delivery, outcome in recorded if delivery.origin.subscription in rivals
        ]
        detail = f"it was assigned to {target.spec.name}"
        return is_new, await withdraw(pipeline, artifact, theirs, "reroute", detail)

    async def _resolve(self, entry: Published, target: Subscription) -> None:
        artifact = entry.artifact
        rows = [row for _, row in (await self._pipeline.history.read([artifact.revision]))[artifact.revision]]
        queued = [row.sequence for row in rows if isinstance(row, Queued) and row.queue == "unmatched"]
        unrecorded = not any(isinstance(row, Delivered) and row.via != "assign" for row in rows)
        if queued or unrecorded:
            origin = f"{entry.ref}-{artifact.revision}-"
            await self._queues.resolve(artifact.producer, origin, max(queued, default=None), target.spec.name)

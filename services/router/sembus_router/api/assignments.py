"""Delivering by assignment. Nobody does it again after a crash, so it is announced in the history first."""

from sembus_core.log import Published
from sembus_core.nats import MESSAGE_ID
from sembus_core.nats.streams import nanoseconds
from sembus_core.protocol.artifacts import StoredArtifact, ref_of
from sembus_router.delivery.delivering import Match, delivery_id
from sembus_router.delivery.life import UNFINISHED, Event
from sembus_router.delivery.states import Outcome, RecordedDelivery, deliveries_in
from sembus_router.groups.passing import move_thread
from sembus_router.history.rows import Assigning, Delivered, Timed
from sembus_router.history.store import messages_on
from sembus_router.parts import Pipeline
from sembus_router.subscriptions.state import Subscription

_STORED_WITHIN_SECONDS = 300  # of its announcement

Recorded = tuple[RecordedDelivery, Outcome]


async def give(pipeline: Pipeline, entry: Published, target: Subscription, recorded: list[Recorded]) -> bool:
    """Move the artifact's thread to the target, and deliver the artifact unless the target has it already.

    Returns whether it was delivered now.
    """
    own = [outcome.state for delivery, outcome in recorded if delivery.origin.subscription == target.id]
    await move_thread(pipeline, entry.artifact, target)
    if any(state in (*UNFINISHED, "acked") for state in own):
        return False
    await assign(pipeline, entry, target, f"-assigned-{len(own)}" if own else "")
    return True


async def assign(pipeline: Pipeline, entry: Published, target: Subscription, occasion: str) -> None:
    stream, _ = pipeline.consumers.address(target.key)
    end = (await pipeline.connection.jetstream.state(stream)).end
    await pipeline.history.write([Assigning(entry.artifact.revision, target.id, end)])
    await pipeline.deliverer.deliver([Match(entry, target, via="assign", occasion=occasion)])


async def recorded_deliveries(pipeline: Pipeline, artifact: StoredArtifact) -> list[Recorded]:
    """Those to subscriptions that exist."""
    rows = (await pipeline.history.read([artifact.revision]))[artifact.revision]
    rows = await with_unrecorded(pipeline, artifact, rows)
    deliveries = [each for each in deliveries_in(rows) if each.origin.subscription in pipeline.state.by_id]
    return list(zip(deliveries, await pipeline.outcomes.of(deliveries), strict=True))


async def withdraw(
    pipeline: Pipeline, artifact: StoredArtifact, recorded: list[Recorded], event: Event, detail: str
) -> list[str]:
    """End the unfinished ones, in the artifact's turn. Return the names of their subscriptions."""
    withdrawn = []
    for delivery, outcome in recorded:
        subscription = pipeline.state.by_id.get(delivery.origin.subscription)
        # One that has left in a join or a batch stays, since the other members are rightly there.
        if subscription is None or delivery.first:
            continue
        if outcome.state in UNFINISHED:
            if subscription.collects:
                ref = ref_of(artifact.producer, artifact.id)
                await pipeline.collectors.remove(subscription, {ref: artifact.revision + 1}, detail)
            await pipeline.lives.withdraw(delivery, outcome, event, detail)
            withdrawn.append(subscription.spec.name)
        elif outcome.state == "rerouted" or outcome.state == "cancelled":
            # A crash may have come between recording the end and erasing the copy.
            await pipeline.lives.erase(delivery, outcome.state)
    return withdrawn


async def with_unrecorded(pipeline: Pipeline, artifact: StoredArtifact, rows: list[Timed]) -> list[Timed]:
    """An artifact's rows, after recording each copy that a router stored just before it died."""
    announced: dict[int, tuple[int, Assigning]] = {}
    for time_ns, row in rows:
        if isinstance(row, Assigning):
            announced[row.subscription] = time_ns, row
        elif isinstance(row, Delivered) and row.via == "assign":
            announced.pop(row.subscription, None)
    for time_ns, row in announced.values():
        sequence = await _stored_at(pipeline, artifact, row, time_ns)
        if sequence:
            found = Delivered(row.revision, row.subscription, sequence, "assign")
            await pipeline.history.write([found], time_ns)
            rows = [*rows, (time_ns, found)]
    return rows


async def _stored_at(
    pipeline: Pipeline, artifact: StoredArtifact, row: Assigning, time_ns: int
) -> int | None:
    target = pipeline.state.by_id.get(row.subscription)
    if target is None:
        return None
    id = delivery_id(ref_of(artifact.producer, artifact.id), row.revision, target.id)
    async for message in messages_on(pipeline.connection, *pipeline.consumers.address(target.key), row.after):
        if message.headers.get(MESSAGE_ID, "").partition("-assigned-")[0] == id:
            return message.sequence
        if message.time_ns > time_ns + nanoseconds(_STORED_WITHIN_SECONDS):
            break
    return None

"""Delivering by assignment. Nobody does it again after a crash, so it is announced in the history first."""

from sembus_core.log import Published
from sembus_core.nats import MESSAGE_ID
from sembus_core.nats.streams import nanoseconds
from sembus_core.protocol.artifacts import StoredArtifact, ref_of
from sembus_router.delivery.delivering import Match, delivery_id
from sembus_router.history.rows import Assigning, Delivered, Timed
from sembus_router.history.store import messages_on
from sembus_router.parts import Pipeline
from sembus_router.subscriptions.state import Subscription

_STORED_WITHIN = 300  # seconds after its announcement


async def assign(pipeline: Pipeline, entry: Published, target: Subscription, occasion: str) -> None:
    stream, _ = pipeline.consumers.address(target.key)
    end = (await pipeline.connection.jetstream.state(stream)).end
    await pipeline.history.write([Assigning(entry.artifact.revision, target.id, end)])
    await pipeline.deliverer.deliver([Match(entry, target, via="assign", occasion=occasion)])


async def with_unrecorded(pipeline: Pipeline, artifact: StoredArtifact, rows: list[Timed]) -> list[Timed]:
    """An artifact's rows, after recording each copy that a router stored just before it died."""
    announced: dict[int, tuple[int, Assigning]] = {}
    for time_ns, row in rows:
        if isinstance(row, Assigning):
            announced[row.subscription] = time_ns, row
        elif isinstance(row, Delivered) and row.via == "assign":
            announced.pop(row.subscription, None)
    for time_ns, row in announced.values():
        if sequence := await _stored_at(pipeline, artifact, row, time_ns):
            found = Delivered(row.revision, row.subscription, sequence, "assign")
            await pipeline.history.write([found], time_ns)
            rows = [*rows, (time_ns, found)]
    return rows


async def _stored_at(
    pipeline: Pipeline, artifact: StoredArtifact, row: Assigning, time_ns: int
) -> int | None:
    if (target := pipeline.state.by_id.get(row.subscription)) is None:
        return None
    id = delivery_id(ref_of(artifact.producer, artifact.id), row.revision, target.id)
    async for message in messages_on(pipeline.connection, *pipeline.consumers.address(target.key), row.after):
        if message.headers.get(MESSAGE_ID, "").partition("-assigned-")[0] == id:
            return message.sequence
        if message.time_ns > time_ns + nanoseconds(_STORED_WITHIN):
            break
    return None

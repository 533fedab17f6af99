"""Where in the log an artifact is routed."""

from typing import NamedTuple

from sembus_core.log import LogReader
from sembus_core.nats.streams import nanoseconds
from sembus_core.protocol.artifacts import ArtifactName, StoredArtifact
from sembus_router.history.rows import Released
from sembus_router.parts import Pipeline


class Place(NamedTuple):
    sequence: int  # its own, its batch's commit, or where it became due; 0 while it is not due
    stored_ns: int


async def place_of(pipeline: Pipeline, artifact: StoredArtifact) -> Place:
    connection = pipeline.connection
    sequence = artifact.revision
    stored = await connection.jetstream.get(connection.streams.log, sequence)
    if stored is None:
        return Place(sequence, 0)
    _, kind, agent, token, *_ = stored.subject.split(".")
    if kind == "stage":
        sequence = pipeline.log.revisions.batch(f"{agent}.{token}").committed or sequence
    if artifact.deliver_at:
        rows = (await pipeline.history.read([artifact.revision]))[artifact.revision]
        # Once the history of its release is gone, it is long since routed.
        due = nanoseconds(artifact.deliver_at.timestamp())
        waits = due > stored.time_ns and due > pipeline.history.kept_from_ns
        releases = [row.sequence for _, row in rows if isinstance(row, Released)]
        if releases:
            sequence = releases[0]
        elif waits:
            sequence = 0
    return Place(sequence, stored.time_ns)


async def routed_revision(
    log: LogReader, name: ArtifactName, agent: str, revision: int | None
) -> StoredArtifact:
    """The receipt of an idempotent repeat stands for the revision that it repeats."""
    artifact = await log.get(name, agent, revision)
    if revision and not log.revisions.counted(name.ref, revision):
        for earlier, *_ in log.revisions.history(bytes.fromhex(name.ref), agent, revision, 1):
            return await log.get(name, agent, earlier)
    return artifact

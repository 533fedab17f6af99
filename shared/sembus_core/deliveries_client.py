"""Reading what was pulled from a subscription."""

from collections.abc import Sequence

from sembus_core.nats import Connection
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.deliveries import (
    MAX_MEMBERS_PER_REQUEST,
    MEMBERS,
    DeliveryRecord,
    JoinedRecord,
    MembersRequest,
)


async def read_deliveries(connection: Connection, bodies: Sequence[bytes]) -> list[DeliveryRecord | None]:
    """A join or a batch names its members, and they are fetched here. None if all of them are gone."""
    records = [
        (JoinedRecord if JoinedRecord.is_one(body) else DeliveryRecord).decode(body) for body in bodies
    ]
    wanted = [revision for each in records if isinstance(each, JoinedRecord) for revision in each.members]
    found: dict[int, StoredArtifact] = {}
    for start in range(0, len(wanted), MAX_MEMBERS_PER_REQUEST):
        request = MembersRequest(revisions=wanted[start : start + MAX_MEMBERS_PER_REQUEST])
        found |= {each.revision: each for each in (await connection.call(MEMBERS, request)).artifacts}
    return [each.with_artifacts(found) if isinstance(each, JoinedRecord) else each for each in records]

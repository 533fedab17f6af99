"""Publishing each proposal and each decision once, whichever replica does it and however it dies.

Three things keep out a second copy. The server drops a repeated message id for two minutes. After
longer, the log is searched first. And readers of the log ignore a repeated idempotency key.
"""

import asyncio
from datetime import UTC, datetime, timedelta
from weakref import WeakValueDictionary

from sembus_consensus.record_log import RecordLog
from sembus_consensus.state import ProposalState
from sembus_core.errors import TooLarge
from sembus_core.log.codec import HEADERS, encode_artifact, payload_limit
from sembus_core.nats import MESSAGE_ID, Connection, Outgoing, StreamReader
from sembus_core.protocol.artifacts import Artifact, digest
from sembus_core.protocol.consensus_records import AnnouncedRecord

PRODUCER = "consensus"
_TYPES = ("Proposal", "Decision")  # of a proposal's two artifacts, in the order in which they are published
_SURELY_DEDUPLICATED = timedelta(seconds=30)
_BYTES_PER_VOTE = 80
_AS_OPENED = {"status": "open", "ratio": 0.0, "votes": {}, "reasons": {}, "decided_at": None}


def artifact_of(proposal: ProposalState, type: str) -> Artifact:
    view = proposal.view()
    request = proposal.record.request
    if type == "Proposal":
        view = view.model_copy(update=_AS_OPENED)
    id = f"{type}-{proposal.id}"
    return Artifact(
        type=type,
        payload=view.model_dump(mode="json"),
        id=id,
        idempotency_key=id,
        created_at=view.decided_at or view.created_at,
        correlation_id=request.correlation_id or proposal.id,
        text_fields=["rationale" if request.rationale.strip() else "kind"],
        depth=request.depth,
    )


class Publisher:
    def __init__(self, connection: Connection, records: RecordLog) -> None:
        self.position = 0  # the highest log sequence written here
        self._connection = connection
        self._records = records
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._searching = asyncio.Lock()
        self._searched = 0  # how far the log has been searched
        self._found: set[str | None] = set()  # the ids of this service's artifacts there

    def check(self, draft: ProposalState) -> None:
        """Refuse a proposal whose decision could not be published."""
        room = _BYTES_PER_VOTE * (len(draft.tally.pool.weights) + 1)
        encode_artifact(artifact_of(draft, "Decision"), payload_limit(self._connection.nc.max_payload) - room)

    async def announce(self, proposal: ProposalState) -> None:
        """Return once the log holds the artifacts for the proposal as it is then."""
        if proposal.announced >= proposal.due:
            return
        unannounced = self._records.state.unannounced
        async with self._locks.setdefault(proposal.id, asyncio.Lock()):
            while proposal.due > proposal.announced and proposal.id in unannounced:
                due = proposal.due  # it may be decided while its first artifact is published
                missing = _TYPES[proposal.announced : due]
                if datetime.now(UTC) - unannounced[proposal.id] > _SURELY_DEDUPLICATED:
                    await self._search_log()
                for type in missing:
                    await self._publish(proposal, artifact_of(proposal, type))
                await self._records.append(AnnouncedRecord(id=proposal.id, final=due == len(_TYPES)))

    async def _publish(self, proposal: ProposalState, artifact: Artifact) -> None:
        if artifact.id in self._found:
            return
        connection = self._connection
        limit = payload_limit(connection.nc.max_payload)
        try:
            body, headers = encode_artifact(artifact, limit)
        except TooLarge:
            # `check` leaves room for votes, but not for their reasons. The proposal itself keeps those.
            payload = artifact.payload | {"reasons": {}, "reasons_omitted": True}
            body, headers = encode_artifact(
                artifact.model_copy(update={"payload": payload}), connection.nc.max_payload
            )
        # Message ids are shared by all writers of the log: one that an agent could guess, it could suppress.
        headers[MESSAGE_ID] = digest(f"{proposal.record.secret}.{artifact.id}")
        subject = connection.subjects.publish(PRODUCER, artifact.type)
        sequence = await connection.store(Outgoing(connection.streams.log, subject, body, headers))
        self.position = max(self.position, sequence)

    async def _search_log(self) -> None:
        connection = self._connection
        subject = connection.subjects.publish(PRODUCER, "*")
        async with (
            self._searching,
            StreamReader(
                connection, connection.streams.log, after=self._searched, subject=subject, headers_only=True
            ) as log,
        ):
            async for messages in log.drain():
                self._found.update(message.headers.get(HEADERS["id"]) for message in messages)
            self._searched = log.position

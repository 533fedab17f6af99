"""Publishing each proposal and each decision once, whichever replica does it and however it dies.

Three things keep out a second copy. The server drops a repeated message id for two minutes. After
longer, the log is searched first. And readers of the log ignore a repeated idempotency key.
"""

import asyncio
from datetime import UTC, datetime, timedelta
from weakref import WeakValueDictionary

from sembus_consensus.record_log import Minutes
from sembus_consensus.state import Ballot
from sembus_core.log.codec import HEADERS, encode_artifact, payload_limit
from sembus_core.nats import MESSAGE_ID, Link, Outgoing, StreamReader
from sembus_core.protocol.artifacts import Artifact, digest
from sembus_core.protocol.consensus import AnnouncedRecord

PRODUCER = "consensus"
_TYPES = ("Proposal", "Decision")
_SURELY_DEDUPLICATED = timedelta(seconds=30)
_BYTES_PER_VOTE = 80


def artifact_of(ballot: Ballot, type: str) -> Artifact:
    proposal, request = ballot.view(), ballot.record.request
    if type == "Proposal":
        proposal = proposal.model_copy(
            update={"status": "open", "ratio": 0.0, "votes": {}, "decided_at": None}
        )
    id = f"{type}-{ballot.id}"
    return Artifact(
        type=type,
        payload=proposal.model_dump(mode="json"),
        id=id,
        idempotency_key=id,
        created_at=proposal.decided_at or proposal.created_at,
        correlation_id=request.correlation_id or ballot.id,
        text_fields=["rationale" if request.rationale.strip() else "kind"],
        depth=request.depth,
    )


class Announcer:
    def __init__(self, link: Link, minutes: Minutes) -> None:
        self.position = 0  # the highest log sequence written here
        self._link = link
        self._minutes = minutes
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._searching = asyncio.Lock()
        self._searched = 0
        self._found: set[str | None] = set()

    def check(self, draft: Ballot) -> None:
        """Refuse a proposal whose decision could not be published."""
        room = _BYTES_PER_VOTE * (len(draft.tally.pool.weights) + 1)
        encode_artifact(artifact_of(draft, "Decision"), payload_limit(self._link.nc.max_payload) - room)

    async def announce(self, ballot: Ballot) -> None:
        """Return once the log holds the artifacts for the ballot as it is then."""
        if ballot.announced >= ballot.due:
            return
        async with self._locks.setdefault(ballot.id, asyncio.Lock()):
            while (due := ballot.due) > ballot.announced:
                owed = _TYPES[ballot.announced : due]
                if datetime.now(UTC) - self._minutes.history.unannounced[ballot.id] > _SURELY_DEDUPLICATED:
                    await self._search_log()
                for type in owed:
                    await self._publish(ballot, artifact_of(ballot, type))
                await self._minutes.append(AnnouncedRecord(id=ballot.id, final=due == len(_TYPES)))

    async def _publish(self, ballot: Ballot, artifact: Artifact) -> None:
        if artifact.id in self._found:
            return
        link = self._link
        body, headers = encode_artifact(artifact, link.nc.max_payload)
        # Message ids are shared by all writers of the log: one that an agent could guess, it could suppress.
        headers[MESSAGE_ID] = digest(f"{ballot.record.secret}.{artifact.id}")
        subject = link.subjects.publish(PRODUCER, artifact.type)
        sequence = await link.store(Outgoing(link.streams.log, subject, body, headers))
        self.position = max(self.position, sequence)

    async def _search_log(self) -> None:
        link = self._link
        subject = link.subjects.publish(PRODUCER, "*")
        async with (
            self._searching,
            StreamReader(
                link, link.streams.log, after=self._searched, subject=subject, headers_only=True
            ) as log,
        ):
            async for messages in log.drain():
                self._found.update(message.headers.get(HEADERS["id"]) for message in messages)
            self._searched = log.position

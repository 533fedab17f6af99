"""What the bus did with an artifact, and correcting that."""

from typing import Any

from sembus._client.session import Session
from sembus_core.errors import NotFound
from sembus_core.protocol.artifacts import Artifact, ArtifactName
from sembus_core.protocol.base import Endpoint, RequestT, ResponseT
from sembus_core.protocol.history import ASSIGN, TRACE, Assigned, Trace, TraceRequest


class History:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def trace(
        self,
        artifact: Artifact | ArtifactName | str,
        *,
        producer: str | None = None,
        revision: int | None = None,
    ) -> Trace:
        """What was recorded: who got the artifact and why, what became of each delivery, and what it led to.

        An id means the current revision, and an artifact or a receipt its own.
        """
        if revision is None:
            return await self._about(TRACE, artifact, producer)
        name = self._session.name_of(artifact, producer)
        return await self._session.call(TRACE, TraceRequest.checked(artifact=name, revision=revision))

    async def assign(
        self,
        name: str,
        artifact: Artifact | ArtifactName | str,
        *,
        producer: str | None = None,
        owner: str | None = None,
        teach: bool = True,
    ) -> Assigned:
        """Deliver an artifact to a subscription once, whatever its score, and with `teach` learn from it.

        Another group member's unfinished delivery is withdrawn. `owner` is the subscription's agent.
        """
        return await self._about(ASSIGN, artifact, producer, name=name, owner=owner, teach=teach)

    async def _about(
        self,
        endpoint: Endpoint[RequestT, ResponseT],
        artifact: Artifact | ArtifactName | str,
        producer: str | None,
        **fields: Any,
    ) -> ResponseT:
        fields["artifact"] = self._session.name_of(artifact, producer)
        revision = getattr(getattr(artifact, "artifact", artifact), "revision", None)
        try:
            return await self._session.call(endpoint, endpoint.request.checked(revision=revision, **fields))
        except NotFound:
            if revision is None:
                raise
        # The receipt of an idempotent repeat names a revision that never counted.
        return await self._session.call(endpoint, endpoint.request.checked(**fields))

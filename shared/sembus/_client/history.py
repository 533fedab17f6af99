"""What the bus did with an artifact, and correcting that."""

from sembus._client.session import Session
from sembus_core.protocol.artifacts import Artifact, ArtifactName
from sembus_core.protocol.history import ASSIGN, TRACE, Assigned, AssignRequest, Trace, TraceRequest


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
        request = TraceRequest.checked(
            artifact=self._session.name_of(artifact, producer),
            revision=_revision_of(artifact) if revision is None else revision,
        )
        return await self._session.call(TRACE, request)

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
        request = AssignRequest.checked(
            name=name,
            owner=owner,
            artifact=self._session.name_of(artifact, producer),
            revision=_revision_of(artifact),
            teach=teach,
        )
        return await self._session.call(ASSIGN, request)


def _revision_of(named: object) -> int | None:
    return getattr(getattr(named, "artifact", named), "revision", None)

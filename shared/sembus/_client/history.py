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
        """Say what the bus did with an artifact.

        Args:
            artifact: Itself or its receipt, which mean their own revision, or its id, which means the
                current.
            producer: Whose id it is; by default this agent's.
            revision: Another revision.

        Returns:
            Who got it and why, what became of each delivery, the near misses, and what it led to.

        Raises:
            NotFound: The artifact is unknown, forgotten or hidden from this agent.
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
        """Deliver an artifact to a subscription once, whatever its score.

        Another group member's unfinished delivery is withdrawn, and the artifact's thread moves along.

        Args:
            name: The subscription that should have it.
            artifact: Itself, its receipt or its id.
            producer: Whose id it is; by default this agent's.
            owner: The subscription's agent; by default this one.
            teach: Whether the subscription also learns it as an example.

        Returns:
            Whether it was `delivered`, which is false if the subscription had it, and from whom it was
            `withdrawn`.

        Raises:
            NotFound: There is no such artifact or subscription.
            Forbidden: The subscription's agent may not see the artifact, or the caller is not that agent, one
                in its group or an operator.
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

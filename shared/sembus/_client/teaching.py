"""Teaching subscriptions, and asking them why."""

from datetime import datetime
from typing import Unpack

from sembus._client.publishing import Publishable, as_artifact
from sembus._client.session import Session
from sembus._client.subscribing import Conditions, Kinds, spec_of
from sembus_core.errors import InvalidInput
from sembus_core.protocol.artifacts import Artifact, ArtifactName, StoredArtifact
from sembus_core.protocol.deliveries import Verdict
from sembus_core.protocol.teaching import (
    ADMIT,
    BACKTEST,
    EXPLAIN,
    TEACH,
    AdmitRequest,
    Backtest,
    BacktestRequest,
    ExplainRequest,
    TeachRequest,
)


class Teaching:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def teach(
        self,
        name: str,
        artifact: Artifact | ArtifactName | str | None = None,
        belongs: bool = True,
        *,
        producer: str | None = None,
        text: str | None = None,
    ) -> None:
        """Add an example or a counter-example: a stored artifact (itself, its receipt or id) or a text."""
        stored = None if artifact is None else self._session.name_of(artifact, producer)
        revision = getattr(artifact, "revision", None)
        await self._session.call(
            TEACH,
            TeachRequest.checked(name=name, artifact=stored, revision=revision, text=text, belongs=belongs),
        )

    async def admit(self, group: str, agent: str) -> None:
        """Let another agent's subscriptions join a group; for its creator or an operator."""
        await self._session.call(ADMIT, AdmitRequest.checked(group=group, agent=agent))

    async def explain(
        self,
        item: Publishable | ArtifactName,
        *,
        type: str | None = None,
        producer: str | None = None,
        all_agents: bool = False,
    ) -> list[Verdict]:
        """For each of this agent's subscriptions, whether it would take the item and which check decides.

        A text with no `type` is judged on meaning alone. With `producer`, the text is a stored artifact's id.
        """
        if isinstance(item, StoredArtifact | ArtifactName) or (isinstance(item, str) and producer):
            request = ExplainRequest.checked(
                stored=self._session.name_of(item, producer), all_agents=all_agents
            )
        elif isinstance(item, str) and type is None:
            request = ExplainRequest.checked(text=item, all_agents=all_agents)
        else:
            request = ExplainRequest.checked(draft=as_artifact(item, type=type), all_agents=all_agents)
        return (await self._session.call(EXPLAIN, request)).verdicts

    async def backtest(
        self,
        type: Kinds = None,
        *,
        name: str = "draft",
        since: datetime | str | None = None,
        last: int | None = None,
        limit: int = 20,
        **conditions: Unpack[Conditions],
    ) -> Backtest:
        """What a subscription would have matched among the current artifacts. Nothing is delivered."""
        if callable(conditions.get("where")):
            raise InvalidInput(
                "a backtest runs in the router, which takes no code; write `where` as a filter"
            )
        draft = spec_of(name, type, conditions)
        return await self._session.call(
            BACKTEST, BacktestRequest.checked(draft=draft, since=since, last=last, limit=limit)
        )

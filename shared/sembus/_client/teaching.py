"""Teaching subscriptions, and asking them why."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Unpack

from sembus._client.conditions import Conditions, Kinds, spec_of
from sembus._client.drafts import Publishable, as_artifact
from sembus._client.session import Session
from sembus_core.errors import InvalidInput, SembusError
from sembus_core.limits import MAX_QUERY_CHARS
from sembus_core.protocol.artifacts import Artifact, ArtifactName, StoredArtifact
from sembus_core.protocol.deliveries import Verdict
from sembus_core.protocol.learning import (
    LEARN,
    LEARN_PROGRESS,
    UNLEARN,
    GroupName,
    LearnProgress,
    LearnReport,
)
from sembus_core.protocol.teaching import (
    ADMIT,
    BACKTEST,
    EXPEL,
    EXPLAIN,
    TAUGHT,
    TEACH,
    TEACH_MANY,
    UNTEACH,
    AdmitRequest,
    Backtest,
    BacktestRequest,
    ExplainRequest,
    Owned,
    Taught,
    TeachManyRequest,
    TeachRequest,
    TextTeaching,
    UnteachRequest,
)

_PROGRESS_SECONDS = 0.25
_REQUEST_BYTES = 256 * 1024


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
        owner: str | None = None,
    ) -> None:
        """Give a subscription an example or a counter-example. It holds for whatever is published next.

        Args:
            name: The subscription.
            artifact: A stored artifact, its receipt or its id. The teaching goes if that is forgotten.
            belongs: False makes it a counter-example.
            producer: Whose id it is; by default this agent's.
            text: A text, in place of `artifact`.
            owner: The subscription's agent, for an operator.

        Raises:
            NotFound: There is no such subscription or artifact.
            TooLarge: The subscription has as many teachings as it may.
        """
        stored = None if artifact is None else self._session.name_of(artifact, producer)
        revision = getattr(artifact, "revision", None)
        request = TeachRequest.checked(
            name=name, owner=owner, artifact=stored, revision=revision, text=text, belongs=belongs
        )
        await self._session.call(TEACH, request)

    async def taught(self, name: str, *, owner: str | None = None) -> list[Taught]:
        """List what a subscription was taught. Its declared examples are in its `spec`.

        Args:
            name: The subscription.
            owner: Its agent, for an operator.

        Returns:
            The teachings, oldest first.

        Raises:
            NotFound: There is no such subscription.
        """
        return (await self._session.call(TAUGHT, Owned.checked(name=name, owner=owner))).teachings

    async def unteach(
        self,
        name: str,
        text: str | Artifact | ArtifactName,
        *,
        producer: str | None = None,
        owner: str | None = None,
    ) -> None:
        """Take a teaching back.

        Args:
            name: The subscription.
            text: The taught text, or the taught artifact or its receipt.
            producer: With it, `text` is the id of that agent's artifact.
            owner: The subscription's agent, for an operator.

        Raises:
            NotFound: It was not taught that. A declared example is removed with `update`.
        """
        if isinstance(text, str) and producer is None:
            request = UnteachRequest.checked(name=name, owner=owner, text=text[:MAX_QUERY_CHARS])
        else:
            request = UnteachRequest.checked(
                name=name, owner=owner, artifact=self._session.name_of(text, producer)
            )
        await self._session.call(UNTEACH, request)

    async def admit(self, group: str, agent: str) -> None:
        """Let another agent's subscriptions join a group.

        Args:
            group: The group.
            agent: The agent to let in.

        Raises:
            NotFound: There is no such group.
            Forbidden: This agent neither made the group nor is an operator.
        """
        await self._session.call(ADMIT, AdmitRequest.checked(group=group, agent=agent))

    async def expel(self, group: str, agent: str) -> list[str]:
        """Undo `admit`. The agent's members leave the group and are paused.

        Args:
            group: The group.
            agent: The agent to take out.

        Returns:
            The names of its subscriptions that left.

        Raises:
            NotFound: There is no such group.
            Forbidden: This agent neither made the group nor is an operator.
        """
        return (await self._session.call(EXPEL, AdmitRequest.checked(group=group, agent=agent))).subscriptions

    async def learn(
        self, group: str, *, progress: Callable[[LearnProgress], None] | None = None
    ) -> LearnReport:
        """Improve a group from the unlabelled artifacts on the bus.

        Args:
            group: One that this agent is in.
            progress: Is called now and then with how far it is.

        Returns:
            The accuracy `before` and `after`, and whether the result was `adopted`.

        Raises:
            NotFound: There is no such group.
            Forbidden: This agent is not in the group.
        """
        request = GroupName.checked(group=group)
        learning = asyncio.create_task(self._session.call(LEARN, request))
        try:
            while progress and not (await asyncio.wait([learning], timeout=_PROGRESS_SECONDS))[0]:
                with suppress(SembusError):  # `learning` raises what matters
                    state = await self._session.call(LEARN_PROGRESS, request)
                    if state.stage:
                        progress(state)
            return await learning
        finally:
            learning.cancel()

    async def unlearn(self, group: str) -> None:
        """Undo `learn`. Examples and teachings stay.

        Args:
            group: One that this agent is in.

        Raises:
            NotFound: There is no such group.
            Forbidden: This agent is not in the group.
        """
        await self._session.call(UNLEARN, GroupName.checked(group=group))

    async def explain(
        self,
        item: Publishable | ArtifactName,
        *,
        type: str | None = None,
        producer: str | None = None,
        all_agents: bool = False,
    ) -> list[Verdict]:
        """Say which subscriptions would take an item now, and why. Nothing is published.

        Args:
            item: A model, a dict or a text, or a stored artifact or its receipt.
            type: Its type. A text with none is judged on meaning alone.
            producer: With it, the text is the id of that agent's artifact.
            all_agents: Ask every agent's subscriptions, and not only this one's; for operators.

        Returns:
            A verdict for each subscription: whether it `matched`, the `check` that decided, and the `reason`.

        Raises:
            NotFound: There is no such stored artifact.
            Forbidden: `all_agents` is set, and the caller is no operator.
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
        """Try a draft of a subscription on the current artifacts. Nothing is delivered.

        Args:
            type: As for `subscribe`.
            name: The draft's. Give an existing subscription's name to try a change to it.
            since: Only artifacts from this time on.
            last: Only the log's last so many records.
            limit: How many matches, and how many near misses, to show.
            **conditions: As for `subscribe`. `where` must be a filter.

        Returns:
            How many would have matched, the best matches, the nearest misses and a histogram of scores.

        Raises:
            Forbidden: This agent is not admitted to the draft's group.
        """
        if callable(conditions.get("where")):
            raise InvalidInput(
                "a backtest runs in the router, which takes no code; write `where` as a filter"
            )
        draft = spec_of(name, type, conditions)
        return await self._session.call(
            BACKTEST, BacktestRequest.checked(draft=draft, since=since, last=last, limit=limit)
        )


async def teach_many(
    session: Session,
    name: str,
    teachings: Sequence[tuple[str, bool]],
    *,
    owner: str | None = None,
    by_model: bool = False,
) -> None:
    """Teach texts in their order, each with whether it belongs. What is known already is skipped."""
    checked = [
        TextTeaching.checked(text=text, belongs=belongs, by_model=by_model) for text, belongs in teachings
    ]
    part: list[TextTeaching] = []
    size = 0
    for number, teaching in enumerate(checked, 1):
        part.append(teaching)
        size += len(teaching.encode())
        if size >= _REQUEST_BYTES or number == len(checked):
            await session.call(TEACH_MANY, TeachManyRequest.checked(name=name, owner=owner, teachings=part))
            part = []
            size = 0

"""Reviewing what was routed, and the report on a group."""

from collections.abc import Iterable

from sembus._client.session import Session
from sembus_core.errors import InvalidInput
from sembus_core.protocol import reviews as wire
from sembus_core.protocol.artifacts import Artifact, ArtifactName
from sembus_core.protocol.groups import GROUPS, ListGroups
from sembus_core.protocol.quality import QUALITY, Quality, QualityRequest
from sembus_core.protocol.reviews import Member, ReviewCase, Reviewed, Undone

Case = ReviewCase | Reviewed | Artifact | ArtifactName | str


class Reviewing:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def quality(self, group: str, *, days: int = 30, limit: int = 10, clusters: bool = True) -> Quality:
        """Report how well a group has routed, from its history.

        Args:
            group: One that this agent is in; for an operator, any.
            days: Today in UTC, and the days before it.
            limit: How many confusions, and how many clusters.
            clusters: Whether to cluster what fits no member, which needs the embedder.

        Returns:
            Each day's traffic and shares, the accuracy of the reviewed sample, confusions and clusters.

        Raises:
            NotFound: There is no such group.
            Forbidden: This agent is neither in the group nor an operator.
        """
        request = QualityRequest.checked(group=group, days=days, limit=limit, clusters=clusters)
        return await self._session.call(QUALITY, request)

    async def review(
        self,
        group: str | None = None,
        *,
        sample: bool = False,
        limit: int = 20,
        skip: Iterable[int] = (),
        all_agents: bool = False,
    ) -> list[ReviewCase]:
        """List what lies unmatched, went to the fallback or was doubtful, and has no answer yet.

        Args:
            group: Only this group's traffic. By default that of all this agent's subscriptions.
            sample: List the group's random sample instead, whose answers estimate its accuracy.
            limit: How many cases.
            skip: The revisions to leave out.
            all_agents: For every agent's subscriptions; for operators.

        Returns:
            The cases, with who has each now. Those whose answer would teach most come first.

        Raises:
            NotFound: There is no such group.
            Forbidden: This agent is neither in the group nor an operator.
        """
        request = wire.ReviewRequest.checked(
            group=group, sample=sample, limit=limit, skip=list(skip), all_agents=all_agents
        )
        return (await self._session.call(wire.REVIEW, request)).cases

    async def answer_review(
        self,
        case: Case,
        belongs_to: str | None,
        *,
        group: str | None = None,
        deliver: bool | None = None,
        teach: bool = True,
    ) -> Reviewed:
        """Say whose an artifact is. The answer moves it there, teaches, and is recorded.

        Args:
            case: A case from `review`, an earlier answer that this one replaces, or with `group` an artifact,
                its receipt or its id.
            belongs_to: The member, as NAME or AGENT/NAME. None is nobody.
            group: The group that routed it, where `case` does not say.
            deliver: Whether to move it. By default yes, unless the case is of the random sample.
            teach: Whether the members learn from it.

        Returns:
            The recorded answer, which `undo_review` takes.

        Raises:
            Conflict: Somebody has answered for it already.
            NotFound: There is no such artifact, group or member.
        """
        name = self._name_of(case, group)
        request = wire.CaseAnswer.checked(
            **dict(name),
            belongs_to=None if belongs_to is None else await self._member(belongs_to, name),
            sampled=isinstance(case, ReviewCase) and case.reason == "sample",
            deliver=deliver,
            teach=teach,
            replaces=case.sequence if isinstance(case, Reviewed) else None,
        )
        return await self._session.call(wire.ANSWER_REVIEW, request)

    async def undo_review(self, case: Case, *, group: str | None = None) -> Undone:
        """Take an answer back, with what it taught, and return the artifact to where it was.

        Args:
            case: An answer or its case, or with `group` an artifact, its receipt or its id.
            group: The group that routed it, where `case` does not say.

        Returns:
            The members that were `untaught`, and the artifact's `holders` now.

        Raises:
            NotFound: Nobody has answered for it.
            Conflict: `case` is an answer, and another has replaced it.
        """
        sequence = case.sequence if isinstance(case, Reviewed) else None
        request = wire.UndoRequest(**dict(self._name_of(case, group)), sequence=sequence)
        return await self._session.call(wire.UNDO_REVIEW, request)

    async def reviews(
        self,
        group: str | None = None,
        *,
        artifact: Artifact | ArtifactName | str | None = None,
        before: int | None = None,
        limit: int = 20,
        all_agents: bool = False,
    ) -> list[Reviewed]:
        """List who answered what, newest first.

        Args:
            group: Only this group's. By default those for all this agent's subscriptions.
            artifact: Only those about this artifact.
            before: Only those with a lower `sequence`, for the next page.
            limit: How many.
            all_agents: For every agent's subscriptions; for operators.

        Returns:
            The recorded answers.

        Raises:
            Forbidden: This agent is neither in the group nor an operator.
        """
        name = None if artifact is None else self._session.name_of(artifact)
        request = wire.ReviewsRequest.checked(
            group=group, artifact=name, before=before, limit=limit, all_agents=all_agents
        )
        return (await self._session.call(wire.REVIEWS, request)).reviews

    def _name_of(self, case: Case, group: str | None) -> wire.CaseName:
        owner = None
        if isinstance(case, ReviewCase | Reviewed):
            group = case.group
            owner = case.owner
            case = case.artifact
        revision = getattr(case, "revision", None)
        name = self._session.name_of(case)
        return wire.CaseName.checked(artifact=name, revision=revision, group=group, owner=owner)

    async def _member(self, address: str, case: wire.CaseName) -> Member:
        """A bare name is this agent's own member, or else the only one of that name in the group."""
        agent, _, name = address.rpartition("/")
        if agent or case.group is None:
            return Member(agent=agent or case.owner or self._session.agent, name=name)
        [group] = (await self._session.call(GROUPS, ListGroups(name=case.group))).groups
        agents = [each.agent for each in group.members if each.name == name]
        if len(agents) > 1 and self._session.agent not in agents:
            raise InvalidInput(f"{' and '.join(agents)} each have a member {name!r}; give AGENT/NAME")
        if self._session.agent in agents:
            return Member(agent=self._session.agent, name=name)
        fallback_agent = (group.fallback or "").rpartition("/")[0] or group.creator
        return Member(agent=agents[0] if agents else fallback_agent, name=name)

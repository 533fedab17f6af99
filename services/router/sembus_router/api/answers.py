"""Requests that record a reviewer's answer, act on it, list it and take it back."""

import asyncio
import time
from contextlib import suppress
from datetime import UTC, datetime
from weakref import WeakValueDictionary

from sembus_core.errors import Conflict, Forbidden, InvalidInput, NotFound
from sembus_core.protocol.artifacts import StoredArtifact, ref_of
from sembus_core.protocol.reviews import (
    TOPIC,
    CaseAnswer,
    CaseName,
    Member,
    ReviewChange,
    Reviewed,
    Reviews,
    ReviewsRequest,
    StoredAnswer,
    StoredMember,
    Undone,
    UndoRequest,
)
from sembus_core.protocol.teaching import UnteachRequest
from sembus_router.api.access import owner_for
from sembus_router.api.places import routed_revision
from sembus_router.api.placing import Placer
from sembus_router.api.teach import TeachApi
from sembus_router.parts import Pipeline
from sembus_router.quality.access import group_scope, scopes_for
from sembus_router.quality.holders import deliveries_of, fallback_of, holders_among, members_in
from sembus_router.quality.ledger import Ledger
from sembus_router.quality.lessons import lessons_of
from sembus_router.quality.predictions import predict
from sembus_router.quality.routings import FIRST_CHOICES, Scope
from sembus_router.quality.tables import Answer
from sembus_router.subscriptions.state import Subscription


class AnswerApi:
    """Answers are given and taken back on the dispatcher, so one lock keeps two reviewers apart."""

    def __init__(self, pipeline: Pipeline, ledger: Ledger, teaching: TeachApi, placer: Placer) -> None:
        self._pipeline = pipeline
        self._settings = pipeline.connection.settings
        self._state = pipeline.state
        self._ledger = ledger
        self._teaching = teaching
        self._placer = placer
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def answer(self, request: CaseAnswer, caller: str) -> Reviewed:
        async with self._turns.setdefault(request.artifact.ref, asyncio.Lock()):
            scope, artifact, earlier = await self._case(request, caller)
            if earlier and earlier.sequence != request.replaces:
                raise Conflict(f"{earlier.reviewer} has answered for it already; take that back first")
            owner = self._owner(request.belongs_to, scope, artifact)
            if earlier:
                await self._unteach(earlier, request)
            # First what can fail, so that a failure moves nothing.
            lessons = await self._lessons(scope, artifact, owner) if request.teach else []
            deliveries = await deliveries_of(self._pipeline, scope, artifact)
            first = [each.origin.subscription for each, _ in deliveries if each.origin.via in FIRST_CHOICES]
            holders = holders_among(self._state, deliveries)
            delivers = not request.sampled if request.deliver is None else request.deliver
            moved = delivers and await self._move(scope, artifact, owner)
            # Recorded before it teaches, so that every teaching can be taken back.
            said = StoredAnswer(
                went_to=[_stored(self._state.by_id[id]) for id in first if id in self._state.by_id],
                belongs_to=_stored(owner) if owner else None,
                sampled=request.sampled,
                held_by=StoredMember(agent=holders[-1].agent, name=holders[-1].name) if holders else None,
                moved=moved,
                taught=[_stored(member) for member, _ in lessons],
            )
            if earlier:  # taking this one back leads to where the first began
                origin = earlier.said
                kept = {"held_by": origin.held_by, "sampled": origin.sampled, "moved": origin.moved or moved}
                said = said.model_copy(update=kept)
            answer = await self._record(scope, artifact, caller, said)
            for member, belongs in lessons:
                await self._teaching.teach_artifact(member, artifact, belongs)
        return _reviewed(answer, artifact)

    async def undo(self, request: UndoRequest, caller: str) -> Undone:
        async with self._turns.setdefault(request.artifact.ref, asyncio.Lock()):
            scope, artifact, answer = await self._case(request, caller)
            if answer is None:
                raise NotFound("nobody has answered for it; see `sembus reviews`")
            if request.sequence not in (None, answer.sequence):
                raise Conflict(f"{answer.reviewer} has answered for it since; see `sembus reviews`")
            await self._unteach(answer, request)
            if answer.said.moved:
                held_by = answer.said.held_by
                former = self._state.members.get((held_by.agent, held_by.name)) if held_by else None
                await self._placer.place(scope, artifact, former, "a reviewer's answer was taken back")
            await self._pipeline.log.append(TOPIC, caller, _change(scope, artifact, None), about=answer.ref)
        holders = holders_among(self._state, await deliveries_of(self._pipeline, scope, artifact))
        return Undone(untaught=list(map(_member, answer.said.taught)), holders=holders)

    async def reviews(self, request: ReviewsRequest, caller: str) -> Reviews:
        await self._ledger.catch_up()
        scopes = scopes_for(self._settings, self._state, caller, request.group, request.all_agents)
        ref = request.artifact.ref if request.artifact else None
        before = request.before
        shown: list[Reviewed] = []
        while len(shown) < request.limit:
            page = await self._ledger.ask(lambda t: t.answers(scopes, ref, before, request.limit))  # noqa: B023
            if not page:
                break
            found = await self._ledger.artifacts([each.revision for each in page], caller, current=False)
            shown += [_reviewed(each, found[each.revision]) for each in page if each.revision in found]
            before = page[-1].sequence
        return Reviews(reviews=shown[: request.limit])

    async def _unteach(self, answer: Answer, case: CaseName) -> None:
        for member in answer.said.taught:
            with suppress(NotFound):  # it has ended, or was told to forget that already
                lesson = UnteachRequest(name=member.name, artifact=case.artifact)
                await self._teaching.unteach(lesson, member.agent)

    async def _case(self, request: CaseName, caller: str) -> tuple[Scope, StoredArtifact, Answer | None]:
        await self._ledger.catch_up()
        if request.group:
            scope = group_scope(self._settings, self._state, caller, request.group)
        else:
            scope = Scope(None, owner_for(self._settings, caller, request.owner, "review for another agent"))
        artifact = await routed_revision(self._pipeline.log, request.artifact, caller, request.revision)
        answers = await self._ledger.ask(lambda tables: tables.answers([scope], request.artifact.ref))
        return scope, artifact, next((each for each in answers if each.revision == artifact.revision), None)

    def _owner(self, named: Member | None, scope: Scope, artifact: StoredArtifact) -> Subscription | None:
        """The member that an answer names. The fallback stands for nobody."""
        if named is None:
            return None
        owner = self._pipeline.follower.member(named.agent, named.name)
        if Scope.of(owner) != scope:
            if owner is fallback_of(self._pipeline, scope):
                return None
            where = f"in the group {scope.group!r}" if scope.group else f"{scope.owner}'s, outside any group"
            raise InvalidInput(f"{named.name} is not {where}; name one that is, or use `assign`")
        if not self._may_see(owner, artifact):
            raise Forbidden(
                f"{owner.agent} may not see this artifact; publish it again with that agent in `visible_to`"
            )
        return owner

    async def _lessons(
        self, scope: Scope, artifact: StoredArtifact, owner: Subscription | None
    ) -> list[tuple[Subscription, bool]]:
        routing = await self._ledger.ask(lambda tables: tables.routing(scope, artifact.revision))
        if routing and routing.follows_thread and owner and owner.id == routing.chosen:
            return []  # "yes, please" is no example of anything
        members = members_in(self._state, scope)
        [prediction] = await predict(self._pipeline.engine, members, [artifact])
        lessons = lessons_of(prediction.likeliest(len(members)), owner)
        return [(member, belongs) for member, belongs in lessons if self._may_see(member, artifact)]

    async def _move(self, scope: Scope, artifact: StoredArtifact, owner: Subscription | None) -> bool:
        if owner:
            return await self._placer.place(
                scope, artifact, owner, f"a reviewer gave it to {owner.spec.name}"
            )
        fallback = fallback_of(self._pipeline, scope)
        target = fallback if fallback and self._may_see(fallback, artifact) else None
        return await self._placer.place(scope, artifact, target, "a reviewer said that it is nobody's")

    async def _record(
        self, scope: Scope, artifact: StoredArtifact, caller: str, said: StoredAnswer
    ) -> Answer:
        ref = ref_of(artifact.producer, artifact.id)
        change = _change(scope, artifact, said)
        sequence = await self._pipeline.log.append(TOPIC, caller, change, about=ref)
        return Answer(artifact.revision, scope, sequence, change.time_ms, caller, ref, said)

    def _may_see(self, member: Subscription, artifact: StoredArtifact) -> bool:
        ref = ref_of(artifact.producer, artifact.id)
        return artifact.is_visible_to(member.agent) and self._pipeline.log.is_visible(ref, member.agent)


def _change(scope: Scope, artifact: StoredArtifact, said: StoredAnswer | None) -> ReviewChange:
    return ReviewChange(
        group=scope.group,
        owner=scope.owner,
        revision=artifact.revision,
        time_ms=time.time_ns() // 10**6,
        answer=said,
    )


def _stored(subscription: Subscription) -> StoredMember:
    return StoredMember(agent=subscription.agent, name=subscription.spec.name)


def _member(stored: StoredMember) -> Member:
    return Member(agent=stored.agent, name=stored.name)


def _reviewed(answer: Answer, artifact: StoredArtifact) -> Reviewed:
    said = answer.said
    return Reviewed(
        sequence=answer.sequence,
        time=datetime.fromtimestamp(answer.time_ms / 1000, UTC),
        reviewer=answer.reviewer,
        artifact=artifact,
        group=answer.scope.group,
        owner=answer.scope.owner,
        went_to=list(map(_member, said.went_to)),
        belongs_to=_member(said.belongs_to) if said.belongs_to else None,
        sampled=said.sampled,
        moved=said.moved,
        taught=list(map(_member, said.taught)),
    )

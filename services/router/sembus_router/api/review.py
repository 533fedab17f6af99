"""The request that lists the artifacts most worth a person's answer.

The history says which artifacts are cases. Today's fit only orders them, and offers the choices.
"""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from typing import NamedTuple

from sembus_core.errors import InvalidInput
from sembus_core.protocol.artifacts import StoredArtifact, ref_of
from sembus_core.protocol.reviews import MAX_SKIPPED, Reason, Review, ReviewCase, ReviewRequest
from sembus_router.engine.traffic import unlabelled
from sembus_router.matching.doubt import Doubt, doubt_of, in_order
from sembus_router.matching.excerpts import text_in
from sembus_router.matching.reasons import verdict_of
from sembus_router.parts import Pipeline
from sembus_router.quality.access import scopes_for
from sembus_router.quality.holders import deliveries_of, holders_among, members_in
from sembus_router.quality.ledger import Ledger
from sembus_router.quality.predictions import Prediction, predict
from sembus_router.quality.routings import Scope

# The most doubtful cases are ordered anew, until either is reached.
RANKED_CASES = 200
REVIEWED_CHARS = 200_000
# Among so many of the newest, it also looks for artifacts that are older than their subscriptions.
REVIEWED_ARTIFACTS = 2_000

_CHOICES = 5
_LOOKED_AT = 2 * MAX_SKIPPED  # cases; the caller may skip some, and not be allowed to see others


class _Case(NamedTuple):
    artifact: StoredArtifact
    scope: Scope
    is_recorded: bool = True


class CaseApi:
    def __init__(self, pipeline: Pipeline, ledger: Ledger) -> None:
        self._pipeline = pipeline
        self._settings = pipeline.connection.settings
        self._state = pipeline.state
        self._ledger = ledger

    async def review(self, request: ReviewRequest, caller: str) -> Review:
        await self._ledger.catch_up()
        scopes = scopes_for(self._settings, self._state, caller, request.group, request.all_agents)
        if request.sample:
            return await self._sample(request, scopes, caller)
        skip = set(request.skip)
        listed = await self._ledger.ask(lambda tables: tables.open_cases(scopes, _LOOKED_AT))
        cases = await self._fetch(listed, skip, caller, RANKED_CASES, current=True)
        if len(cases) < request.limit:
            for scope in scopes:
                cases += await self._unrouted(scope, skip, caller)
        ranked = await asyncio.to_thread(_ranked, await self._predict(cases))
        waiting = await self._ledger.ask(lambda tables: tables.count_open(scopes))
        waiting += sum(not case.is_recorded for case, _ in ranked)
        shown = (self._shown(*each, caller, sampled=False) for each in ranked[: request.limit])
        return Review(cases=await asyncio.gather(*shown), waiting=waiting)

    async def _sample(self, request: ReviewRequest, scopes: list[Scope], caller: str) -> Review:
        if request.group is None:
            raise InvalidInput("a sample is of one group's traffic; name the group")
        listed, waiting = await self._ledger.ask(lambda tables: tables.sample(scopes[0], _LOOKED_AT))
        cases = await self._fetch(listed, set(request.skip), caller, request.limit, current=False)
        shown = (self._shown(*each, caller, sampled=True) for each in await self._predict(cases))
        return Review(cases=await asyncio.gather(*shown), waiting=waiting)

    async def _fetch(
        self, listed: Sequence[tuple[int, Scope]], skip: set[int], caller: str, limit: int, current: bool
    ) -> list[_Case]:
        """The first of the listed ones that still exist, and that the caller may see."""
        listed = [(revision, scope) for revision, scope in listed if revision not in skip]
        cases: list[_Case] = []
        characters = 0
        for start in range(0, len(listed), limit):
            page = listed[start : start + limit]
            found = await self._ledger.artifacts([revision for revision, _ in page], caller, current=current)
            for revision, scope in page:
                if revision in found:
                    cases.append(_Case(found[revision], scope))
                    characters += len(text_in(found[revision], None).joined)
                if len(cases) == limit or characters >= REVIEWED_CHARS:
                    return cases
        return cases

    async def _unrouted(self, scope: Scope, skip: set[int], caller: str) -> list[_Case]:
        """What was published before the scope's first subscription, so that a new one can be taught."""
        log = self._pipeline.log
        members = members_in(self._state, scope)
        first = min((each.id for each in members), default=0)
        older: list[StoredArtifact] = []
        looked_at = characters = 0
        async with aclosing(unlabelled(log, members)) as pages:
            async for page in pages:
                for entry in page[: REVIEWED_ARTIFACTS - looked_at]:
                    if entry.sequence < first and entry.sequence not in skip and characters < REVIEWED_CHARS:
                        older.append(entry.artifact)
                        characters += len(text_in(entry.artifact, None).joined)
                looked_at += len(page)
                if looked_at >= REVIEWED_ARTIFACTS or characters >= REVIEWED_CHARS:
                    break
        seen = await self._ledger.ask(lambda tables: tables.seen(scope, [each.revision for each in older]))
        return [
            _Case(each, scope, is_recorded=False)
            for each in older
            if each.revision not in seen
            and each.is_visible_to(caller)
            and log.is_visible(ref_of(each.producer, each.id), caller)
        ]

    async def _predict(self, cases: Sequence[_Case]) -> list[tuple[_Case, Prediction]]:
        predictions: dict[int, Prediction] = {}
        for scope in {case.scope for case in cases}:
            own = {at: case.artifact for at, case in enumerate(cases) if case.scope == scope}
            found = await predict(self._pipeline.engine, members_in(self._state, scope), [*own.values()])
            predictions.update(zip(own, found, strict=True))
        return [(case, predictions[at]) for at, case in enumerate(cases)]

    async def _shown(self, case: _Case, prediction: Prediction, caller: str, sampled: bool) -> ReviewCase:
        artifact = case.artifact
        scope = case.scope
        routing = await self._ledger.ask(lambda tables: tables.routing(scope, artifact.revision))
        holders = holders_among(self._state, await deliveries_of(self._pipeline, scope, artifact))
        reason: Reason = "unmatched"
        if sampled or not case.is_recorded:
            reason = "sample" if sampled else "unrouted"
        elif routing and routing.holder:
            reason = "doubtful"
        elif holders:
            reason = "fallback"
        sees_all = self._settings.is_operator(caller)
        return ReviewCase(
            artifact=artifact,
            group=scope.group,
            owner=scope.owner,
            reason=reason,
            unmatched=not (routing and routing.chosen),
            holders=holders,
            choices=[
                verdict_of(each, artifact, evidence=sees_all or each.rule.subscription.agent == caller)
                for each in prediction.likeliest(_CHOICES)[:_CHOICES]
            ],
        )


def _ranked(predicted: list[tuple[_Case, Prediction]]) -> list[tuple[_Case, Prediction]]:
    """The most worth asking first. A recorded case stays, however sure the group has become since."""
    kept = []
    doubts = []
    for case, prediction in predicted:
        decisions = prediction.likeliest(2)
        doubt = doubt_of(decisions) if decisions else None
        if doubt or case.is_recorded:
            kept.append((case, prediction))
            doubts.append(doubt or Doubt(0, 0))
    # An answer about one copy of a text teaches all that there is to learn, so other copies come last.
    firsts: dict[tuple[Scope, str], int] = {}
    order = in_order(doubts)
    for position in order:
        case = kept[position][0]
        firsts.setdefault((case.scope, str(case.artifact.payload)), position)
    distinct = set(firsts.values())
    return [kept[position] for position in sorted(order, key=lambda position: position not in distinct)]

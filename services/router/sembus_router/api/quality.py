"""The request that reports how well a group has routed its traffic."""

import time
from collections import Counter
from collections.abc import Sequence
from datetime import date, timedelta
from functools import cache, partial
from typing import NamedTuple

from sembus_core.pacing import paced
from sembus_core.protocol.quality import Cluster, Confusion, Quality, QualityDay, QualityRequest, Shares
from sembus_core.protocol.reviews import Member
from sembus_router.matching.excerpts import text_in
from sembus_router.parts import Pipeline
from sembus_router.quality.access import group_scope
from sembus_router.quality.accuracy import Checked, accuracy_of
from sembus_router.quality.holders import member_named
from sembus_router.quality.ledger import Ledger
from sembus_router.quality.misfits import Misfits, sample_of
from sembus_router.quality.tables import DAY_MS, DayCounts, Touched

_EXAMPLES = 3
_LOOKED_AT = 10  # for a confusion's examples; the caller may not see them all
_FIRST_DAY = date(1970, 1, 1)


class _Outcome(NamedTuple):
    """Where a message went, and where it ended."""

    revision: int
    day: int
    went_to: Member | None
    belongs_to: Member | None
    is_corrected: bool
    is_confused: bool
    checked: Checked | None = None


class QualityApi:
    def __init__(self, pipeline: Pipeline, ledger: Ledger) -> None:
        self._pipeline = pipeline
        self._ledger = ledger
        self._misfits = Misfits(pipeline, ledger)

    async def quality(self, request: QualityRequest, caller: str) -> Quality:
        pipeline = self._pipeline
        ledger = self._ledger
        await pipeline.follower.catch_up()
        scope = group_scope(pipeline.connection.settings, pipeline.state, caller, request.group)
        await ledger.catch_up()
        today = time.time_ns() // 10**6 // DAY_MS
        since_ms = max((today - request.days + 1) * DAY_MS, pipeline.history.kept_from_ns // 10**6)
        days = await ledger.ask(lambda tables: tables.days(scope, since_ms))
        touched = await ledger.ask(lambda tables: tables.touched(scope, since_ms))
        outcomes = await self._outcomes(touched)
        corrected = Counter(each.day for each in outcomes if each.is_corrected)
        clusters: list[Cluster] = []
        clustered = 0
        if request.clusters and request.limit:
            clusters, clustered = await self._misfits.clusters(scope, since_ms, caller, request.limit)
        return Quality(
            group=request.group,
            total=_shares(days, corrected),
            days=[
                QualityDay(day=_FIRST_DAY + timedelta(each.day), **dict(_shares([each], corrected)))
                for each in days
            ],
            accuracy=accuracy_of(each.checked for each in outcomes if each.checked),
            confusions=await self._confusions(outcomes, caller, request.limit),
            clusters=clusters,
            clustered=clustered,
        )

    async def _outcomes(self, touched: Sequence[Touched]) -> list[_Outcome]:
        log = self._pipeline.log
        named = cache(partial(member_named, self._pipeline.state))

        def outcome_of(each: Touched) -> _Outcome:
            routing = each.routing
            answer = each.answer
            day = routing.decided_ms // DAY_MS
            went_to = named(routing.chosen)
            if answer is None or log.is_gone(answer.ref, answer.revision):
                has_moved = bool(routing.holder) and routing.holder != routing.chosen
                is_corrected = each.is_assigned and routing.holder != routing.chosen
                is_confused = has_moved and (each.is_assigned or routing.declined)
                return _Outcome(each.revision, day, went_to, named(routing.holder), is_corrected, is_confused)
            said = answer.said
            is_right = said.belongs_to in said.went_to if said.belongs_to else not routing.chosen
            belongs_to = Member(**dict(said.belongs_to)) if said.belongs_to else None
            checked = Checked(each.revision, each.draw, answer.sequence, said.sampled, is_right)
            counted = None if routing.addressed else checked
            return _Outcome(each.revision, day, went_to, belongs_to, not is_right, not is_right, counted)

        return await paced(outcome_of, touched)

    async def _confusions(self, outcomes: Sequence[_Outcome], caller: str, limit: int) -> list[Confusion]:
        pairs: dict[tuple[Member, Member | None], list[int]] = {}
        for each in outcomes:
            if each.is_confused and each.went_to:
                pairs.setdefault((each.went_to, each.belongs_to), []).append(each.revision)
        worst = sorted(pairs.items(), key=lambda pair: -len(pair[1]))[:limit]
        wanted = [revision for _, revisions in worst for revision in revisions[:_LOOKED_AT]]
        found = await self._ledger.artifacts(wanted, caller, current=False)
        confusions = []
        for (went_to, belongs_to), revisions in worst:
            shown = [found[each] for each in revisions[:_LOOKED_AT] if each in found][:_EXAMPLES]
            examples = [sample_of(each, text_in(each, None).joined) for each in shown]
            confusions.append(
                Confusion(went_to=went_to, belongs_to=belongs_to, count=len(revisions), examples=examples)
            )
        return confusions


def _shares(days: Sequence[DayCounts], corrected: Counter[int]) -> Shares:
    traffic = sum(each.traffic for each in days)
    whole = max(traffic, 1)
    return Shares(
        traffic=traffic,
        refused=sum(each.refused for each in days) / whole,
        declined=sum(each.declined for each in days) / whole,
        judged=sum(each.judged for each in days) / whole,
        corrected=sum(corrected[each.day] for each in days) / whole,
    )

"""The request that cross-validates labelled rows, by routing each fold as the live router would."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sembus_core.errors import InvalidInput, TooLarge
from sembus_core.protocol.calibration import MAX_LABELS, CalibrateRequest, Calibration, LabelFigures, Misroute
from sembus_core.protocol.subscriptions import Query, SubscriptionSpec
from sembus_core.settings import Settings
from sembus_router.engine.match_engine import MatchEngine, PreparedPlan
from sembus_router.learning.training_set import Matrix, Positions
from sembus_router.matching.excerpts import Excerpt
from sembus_router.matching.plan import plan_for
from sembus_router.quality.access import require_insider
from sembus_router.quality.drafts import members_of, new_draft
from sembus_router.quality.folds import NOBODY, Labelled
from sembus_router.quality.trials import Message, Tried, bare_text, try_out
from sembus_router.subscriptions.follower import SubscriptionFollower
from sembus_router.subscriptions.state import Subscription

_ROWS_AT_ONCE = 1_000
_UNNAMED_GROUP = "calibrate this"  # no group can have that name
_NO_ROWS = np.zeros(0, dtype=np.intp)


class _Routed(NamedTuple):
    takers: list[int]  # positions among the members
    misroute: Misroute | None


class CalibrateApi:
    def __init__(self, settings: Settings, follower: SubscriptionFollower, engine: MatchEngine) -> None:
        self._settings = settings
        self._follower = follower
        self._state = follower.state
        self._engine = engine

    async def calibrate(self, request: CalibrateRequest, caller: str) -> Calibration:
        await self._follower.catch_up()
        names = _labels_of(request)
        places = {name: place for place, name in enumerate(names)}
        data = Labelled(
            texts=[row.text for row in request.rows],
            labels=np.array([NOBODY if row.label is None else places[row.label] for row in request.rows]),
            members=self._members(request, names, caller),
            competing=request.competing,
        )
        if not request.competing or NOBODY in data.labels:
            data = replace(data, vectors=await self._vectors(data.texts, caller))
        folds = min(request.folds, len(request.rows))
        with_rows = await self._cross_validate(data, folds, caller, adding=True)
        is_live = all(self._is_live(each) for each in data.members)
        routed = await self._cross_validate(data, folds, caller, adding=False) if is_live else with_rows
        every_row = np.arange(len(data.labels))
        thresholds = await self._thresholds(data, _NO_ROWS if is_live else every_row, caller)
        counters = await asyncio.to_thread(data.counter_examples, every_row)
        figures = _figures(data, routed, thresholds[: len(names)], counters)
        misroutes = [each.misroute for each in routed if each.misroute]
        misroutes.sort(key=lambda each: (each.routed_to is None, -(each.probability or each.score)))
        right = sum(label in each.takers for label, each in zip(data.labels, routed, strict=True))
        given = sum(len(each.takers) for each in routed)
        return Calibration(
            rows=len(routed),
            folds=folds,
            live=is_live,
            accuracy=_accuracy(routed),
            accuracy_with_rows=_accuracy(with_rows),
            precision=right / given if given else None,
            recall=right / np.count_nonzero(data.labels != NOBODY),
            labels=figures,
            misroutes=misroutes[: request.limit],
        )

    def _members(self, request: CalibrateRequest, names: list[str], caller: str) -> list[Subscription]:
        """A subscription for each label, as it is declared if it exists, and then the rest of the group."""
        known = {name: self._state.members.get((caller, name)) for name in names}
        groups = {each.spec.group for each in known.values() if each} - {None}
        group = request.group or (groups.pop() if len(groups) == 1 else _UNNAMED_GROUP)
        group = group if request.competing else None
        rivals = []
        if group:
            require_insider(self._settings, self._state, caller, group)
            rivals = [each for each in members_of(self._state, group) if each not in known.values()]
        members = []
        for name, member in known.items():
            if member is None:
                member = next((each for each in rivals if each.spec.name == name), None)
            if member is None:
                queries = [Query(query=each) for each in request.queries.get(name, ())]
                member = new_draft(caller, SubscriptionSpec(name=name, semantic_match=queries or None))
            elif member in rivals:
                rivals.remove(member)
            if member.spec.group != group:
                member = replace(member, spec=member.spec.model_copy(update={"group": group}))
            members.append(member)
        return members + rivals

    def _is_live(self, member: Subscription) -> bool:
        return self._state.members.get(member.key) is member and member.teachable

    async def _vectors(self, texts: Sequence[str], caller: str) -> Matrix:
        starts = await asyncio.to_thread(lambda: [Excerpt(text).start(frozenset()).text for text in texts])
        embedded = await self._engine.vectors.embed(starts, "bulk", caller)
        return embedded.matrix(starts)

    async def _cross_validate(self, data: Labelled, folds: int, caller: str, adding: bool) -> list[_Routed]:
        """Without `adding` the members stay as they are, except that no row is tested against itself."""
        routed: dict[int, _Routed] = {}
        for training, held_out in data.folds(folds):
            prepared = await _plan(data, training if adding else _NO_ROWS, held_out)
            for start in range(0, len(held_out), _ROWS_AT_ONCE):
                rows = held_out[start : start + _ROWS_AT_ONCE].tolist()
                messages = [Message(bare_text(data.texts[row], caller)) for row in rows]
                tried = await try_out(self._engine, prepared, messages, bare=True)
                routed |= await asyncio.to_thread(_routed, data, rows, tried)
        return [routed[row] for row in sorted(routed)]

    async def _thresholds(self, data: Labelled, training: Positions, caller: str) -> list[float]:
        prepared = await _plan(data, training, _NO_ROWS)
        [tried] = await try_out(
            self._engine, prepared, [Message(bare_text(data.texts[0], caller))], bare=True
        )
        found = {d.rule.subscription.key: d.threshold for d in tried.matcher.decisions(tried.candidate)}
        return [found.get(each.key) or 0 for each in data.members]


def _labels_of(request: CalibrateRequest) -> list[str]:
    names = sorted({row.label for row in request.rows if row.label is not None})
    if not names:
        raise InvalidInput("no row has a label; name the column that holds them with --label")
    if len(names) > MAX_LABELS:
        raise TooLarge(f"there are {len(names):,} labels and the limit is {MAX_LABELS:,}; give it a sample")
    return names


async def _plan(data: Labelled, training: Positions, held_out: Positions) -> PreparedPlan:
    return PreparedPlan(await asyncio.to_thread(lambda: plan_for(data.declared(training, held_out))))


def _routed(data: Labelled, rows: list[int], tried: list[Tried]) -> dict[int, _Routed]:
    places = {each.key: place for place, each in enumerate(data.members)}
    routed = {}
    for row, each in zip(rows, tried, strict=True):
        takers = [places[decision.rule.subscription.key] for decision in each.taken]
        label = int(data.labels[row])
        is_right = takers == ([] if label == NOBODY else [label])
        due = None if label == NOBODY else data.members[label]
        routed[row] = _Routed(takers, None if is_right else _misroute(row, due, each))
    return routed


def _misroute(row: int, due: Subscription | None, tried: Tried) -> Misroute:
    due_key = due.key if due else None
    wrong = [each for each in tried.taken if each.rule.subscription.key != due_key]
    rules = [rule for rule in tried.matcher.plan.rules if rule.subscription.key == due_key]
    deciding = wrong or [tried.matcher.decision(rule, tried.candidate) for rule in rules]
    decision = max(deciding, key=lambda each: each.score or 0, default=None)
    return Misroute(
        row=row,
        routed_to=decision.rule.subscription.spec.name if decision and wrong else None,
        score=(decision.score or 0) if decision else 0,
        probability=decision.probability if decision else None,
    )


def _accuracy(routed: list[_Routed]) -> float:
    return sum(each.misroute is None for each in routed) / len(routed)


def _figures(
    data: Labelled, routed: list[_Routed], thresholds: list[float], counters: list[Positions]
) -> list[LabelFigures]:
    labels = data.labels.tolist()
    due = Counter(labels)
    given = Counter(taker for each in routed for taker in each.takers)
    right = Counter(label for label, each in zip(labels, routed, strict=True) if label in each.takers)
    return [
        LabelFigures(
            label=data.members[place].spec.name,
            rows=due[place],
            precision=right[place] / given[place] if given[place] else None,
            recall=right[place] / due[place],
            threshold=threshold,
            counter_examples=counters[place].tolist(),
        )
        for place, threshold in enumerate(thresholds)
    ]

"""Requests that improve a group from its unlabelled traffic, and undo that."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass

import numpy as np

from sembus_core.errors import Forbidden, InvalidInput, NotFound, Unavailable
from sembus_core.log import LogReader
from sembus_core.protocol import changes
from sembus_core.protocol.base import Empty
from sembus_core.protocol.learning import (
    TOPIC,
    GroupName,
    LearnedMember,
    LearningChange,
    LearnProgress,
    LearnReport,
)
from sembus_core.settings import Settings
from sembus_router.engine.embeddings import Embeddings, require_model
from sembus_router.engine.fits import Fitted, read_all
from sembus_router.engine.match_engine import MatchEngine
from sembus_router.engine.traffic import unlabelled
from sembus_router.learning import Rows
from sembus_router.learning.self_training import FOLDS, Embedding, Labels, label, left_out_results
from sembus_router.learning.training_set import Mask, spread
from sembus_router.learning.words import Words
from sembus_router.matching.embedded import Embedded
from sembus_router.matching.plan import TrainedGroup, plan_for
from sembus_router.subscriptions.follower import SubscriptionFollower

# The newest traffic is read until either is reached, which bounds the time that embedding it takes.
MAX_TRAFFIC_ROWS = 20_000
MAX_TRAFFIC_CHARS = 2_000_000
MAX_TEACHER_ROWS = 5_000

_CLEARLY_WORSE = 0.02
_STEP = 256  # texts between two reports of progress


@dataclass(frozen=True)
class _Row:
    ref: str
    revision: int
    start: str
    words: Words


class LearnApi:
    def __init__(
        self, settings: Settings, log: LogReader, follower: SubscriptionFollower, engine: MatchEngine
    ) -> None:
        self._settings = settings
        self._log = log
        self._follower = follower
        self._engine = engine
        self._progress: dict[str, LearnProgress] = {}

    async def learn(self, request: GroupName, agent: str) -> LearnReport:
        group = request.group
        await self._allow(group, agent)
        if not self._engine.semantic:
            raise Unavailable("this bus runs without an embedder, so it cannot learn; unset SEMBUS_EMBEDDER")
        if group in self._progress:
            raise InvalidInput(f"{group!r} is learning already; wait for that to end")
        self._show(group, "fitting the examples")
        try:
            return await self._learn(group, agent)
        finally:
            del self._progress[group]

    async def progress(self, request: GroupName, agent: str) -> LearnProgress:
        await self._allow(request.group, agent)
        return self._progress.get(request.group, LearnProgress())

    async def unlearn(self, request: GroupName, agent: str) -> Empty:
        await self._allow(request.group, agent)
        await self._log.append(TOPIC, agent, LearningChange(group=request.group))
        return Empty()

    async def _learn(self, group: str, agent: str) -> LearnReport:
        trained = self._trained(group)
        # Afresh each time: labels that built on earlier labels would drift.
        fits = self._engine.fits
        fitted = await fits.with_learned(trained, None)
        if fitted.group.has_foreign_member:
            fits = self._engine.companion_fits
        count, rows = await self._read(group, trained, fitted)
        models = [fits.embeddings]
        teacher = await self._engine.vectors.teacher()
        if teacher:
            rows = [rows[row] for row in spread(len(rows), MAX_TEACHER_ROWS)]
            models.append(fits.embeddings.of_role("teacher"))
        # The teacher comes first, so that one that cannot be loaded wastes no time.
        embeddings = [await self._embed(group, model, rows, fitted, agent) for model in models[::-1]][::-1]
        self._show(group, "labelling")
        labels = await asyncio.to_thread(label, embeddings)
        before, after = await self._estimates(group, embeddings) if len(labels.rows) else (None, None)
        adopted = False
        if not len(labels.rows):
            reason = "none of the traffic is close enough to a member; add examples like it, and learn again"
        elif before is not None and after is not None and after < before - _CLEARLY_WORSE:
            reason = "it is clearly worse on left-out examples; run `sembus review`, and learn again"
        else:
            await self._adopt(group, agent, trained, rows, labels)
            adopted = True
            reason = "no example could be left out to check it"
            if before is not None:
                reason = "it is not clearly worse on left-out examples"
        return LearnReport(
            group=group,
            rows=count,
            used=len(labels.rows),
            before=before,
            after=after,
            adopted=adopted,
            reason=reason,
            teacher=teacher,
        )

    async def _read(self, group: str, trained: TrainedGroup, fitted: Fitted) -> tuple[int, list[_Row]]:
        """How many artifacts count, and one row for each distinct text that is not an example."""
        agents = {member.agent for member in trained.members}
        texts = fitted.group.texts
        rows: list[_Row] = []
        async with aclosing(unlabelled(self._log, trained.members)) as pages:
            async for page in pages:
                self._show(group, "reading the traffic", len(rows))
                entries = [each for each in page if all(map(each.artifact.is_visible_to, agents))]
                read = await asyncio.to_thread(
                    read_all, [each.artifact for each in entries], trained.field, texts
                )
                rows += [
                    _Row(entry.ref, entry.artifact.revision, start, words)
                    for entry, (start, words) in zip(entries, read, strict=True)
                    if start
                ]
                if len(rows) >= MAX_TRAFFIC_ROWS or sum(len(row.start) for row in rows) >= MAX_TRAFFIC_CHARS:
                    break
        del rows[MAX_TRAFFIC_ROWS:]
        examples = set(texts.starts.values())
        distinct = {row.start: row for row in reversed(rows) if row.start not in examples}
        if not distinct:
            lacks = f"text in {trained.field[:80]!r}" if trained.field else "text"
            raise InvalidInput(
                f"there is no traffic to learn from: no artifact of the types of {group!r} has {lacks}, "
                "may be seen by all its members and is not an example already; publish some first"
            )
        return len(rows), list(distinct.values())

    async def _embed(
        self, group: str, model: Embeddings, rows: Sequence[_Row], fitted: Fitted, agent: str
    ) -> Embedding:
        """Traffic that the model does not read gets no vector, so no member takes it."""
        stage = "embedding with the teacher" if model.role == "teacher" else "embedding"
        known = fitted.group.texts
        self._show(group, stage)
        try:
            queries = await model.embed(known.queries, "bulk", agent, "query")
        except NotFound as error:
            raise Unavailable(str(error)) from None
        starts = Embedded(queries.model, fitted.group.vectors() if queries.model == fitted.model else {})
        wanted = [*known.starts.values(), *(row.start for row in rows)]
        wanted = [text for text in wanted if text not in starts.rows]
        foreign: set[str] = set()
        for done in range(0, len(wanted), _STEP):
            self._show(group, stage, done, len(wanted))
            embedded = await model.embed(wanted[done : done + _STEP], "bulk", agent)
            require_model(embedded.model, starts.model)
            starts.rows.update(embedded.rows)
            foreign |= embedded.foreign
        training_sets = await asyncio.to_thread(known.training_sets, queries, starts)
        vectors = await asyncio.to_thread(starts.matrix, [row.start for row in rows])
        vectors[[row.start in foreign for row in rows]] = 0
        return Embedding(training_sets, Rows(vectors, [row.words for row in rows]), starts.model.threshold)

    async def _estimates(
        self, group: str, embeddings: Sequence[Embedding]
    ) -> tuple[float | None, float | None]:
        folds = left_out_results(embeddings)
        results = list[tuple[Mask, Mask]]()
        self._show(group, "checking on left-out examples", 0, FOLDS)
        while True:
            result = await asyncio.to_thread(next, folds, None)
            if not result:
                break
            results.append(result)
            self._show(group, "checking on left-out examples", len(results), FOLDS)
        if not results:
            return None, None
        before, after = (float(np.concatenate(each).mean()) for each in zip(*results, strict=True))
        return before, after

    async def _adopt(
        self, group: str, agent: str, trained: TrainedGroup, rows: Sequence[_Row], labels: Labels
    ) -> None:
        self._show(group, "fitting")
        refs: list[list[str]] = [[] for _ in trained.members]
        for position, member in zip(labels.rows.tolist(), labels.members.tolist(), strict=True):
            row = rows[position]
            if self._log.current(row.ref) == row.revision:
                refs[member].append(row.ref)
        members = [
            LearnedMember(agent=member.agent, name=member.spec.name, refs=own)
            for member, own in zip(trained.members, refs, strict=True)
        ]

        def decide() -> LearningChange:
            if [each.id for each in self._trained(group).members] != [each.id for each in trained.members]:
                raise InvalidInput(f"the members of {group!r} changed while it learned; learn again")
            return LearningChange(group=group, members=members)

        position = self._follower.position
        await self._log.conditional.event(TOPIC, agent, decide, follower=position, rests_on=changes.TOPIC)
        await self._engine.fits.get(self._trained(group))

    def _trained(self, group: str) -> TrainedGroup:
        state = self._follower.state
        keys = state.groups[group].members if group in state.groups else ()
        if len(keys) < 2:
            raise InvalidInput(
                f"{group!r} has one member, so there is nothing to tell apart; subscribe another"
            )
        return plan_for(state.members[key] for key in keys).trained_groups[0]

    async def _allow(self, name: str, agent: str) -> None:
        await self._follower.catch_up()
        group = self._follower.state.groups.get(name)
        if group is None:
            raise NotFound(f"there is no group {name!r}; see `sembus subscriptions`")
        if agent not in group.admitted and not self._settings.is_operator(agent):
            raise Forbidden(f"{agent} is not in the group {name!r}; have {group.creator} admit it")

    def _show(self, group: str, stage: str, done: int = 0, total: int = 0) -> None:
        self._progress[group] = LearnProgress(stage=stage, done=done, total=total)

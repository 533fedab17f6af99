"""The questions that somebody waits on. One is looked at only when something has happened to it."""

import asyncio
import heapq
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.coordination import Answer
from sembus_router.api.places import place_of
from sembus_router.api.trace import TraceApi
from sembus_router.delivery.life import UNFINISHED
from sembus_router.delivery.reports import Heard
from sembus_router.delivery.states import Outcome, RecordedDelivery, deliveries_in
from sembus_router.history.picks import awaits_judge, is_listener
from sembus_router.history.rows import Caused, Queued, Row, Timed
from sembus_router.history.verdicts import names_of
from sembus_router.parts import Pipeline
from sembus_router.subscriptions.state import Key

_QUESTIONS_AT_ONCE = 256
_LOOK_AGAIN_SECONDS = 0.25  # while another router, or the clock, is to act next
_LISTENER_SECONDS = 2.0  # a listener that no worker serves is waited for this long


@dataclass(slots=True, eq=False)
class OpenQuestion:
    artifact: StoredArtifact  # without its payload
    opened_at: float = field(default_factory=time.monotonic)
    sequence: int = 0  # where in the log it is routed; 0 while that is not known
    is_routed: bool = False
    is_old: bool = False  # it was routed before anybody waited, so reports may be missing
    copies: set[tuple[Key, int]] = field(default_factory=set)
    answers: dict[int, StoredArtifact] = field(default_factory=dict)  # by revision, also those of no taker


class OpenQuestions:
    def __init__(self, pipeline: Pipeline, traces: TraceApi, tell: Callable[[int, Answer], None]) -> None:
        """`tell` hears how a question stands. Its status is `open` until no further answer can come."""
        self._pipeline = pipeline
        self._traces = traces
        self._tell = tell
        self._open: dict[int, OpenQuestion] = {}
        self._by_copy: dict[tuple[Key, int], int] = {}
        self._unrouted: dict[str, list[tuple[int, int]]] = {}  # by type: a heap of sequences and revisions
        self._due: dict[int, None] = {}
        self._has_due = asyncio.Event()
        self._has_unrouted = asyncio.Event()
        pipeline.history.listeners.append(self._recorded)
        pipeline.reports.listeners.append(self._heard)

    def __len__(self) -> int:
        return len(self._open)

    def open(self, question: StoredArtifact) -> None:
        if question.revision not in self._open:
            self._open[question.revision] = OpenQuestion(question.model_copy(update={"payload": {}}))
        self._mark([question.revision])

    def close(self, revision: int) -> None:
        question = self._open.pop(revision, None)
        if question:
            for copy in question.copies:
                self._by_copy.pop(copy, None)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._follow_routing())
            tasks.create_task(self._follow_subscriptions())
            self._mark(self._open)
            while True:
                await self._has_due.wait()
                self._has_due.clear()
                while self._due:
                    revisions = list(islice(self._due, _QUESTIONS_AT_ONCE))
                    for revision in revisions:
                        del self._due[revision]
                    await self._look([self._open[each] for each in revisions if each in self._open])

    def _mark(self, revisions: Iterable[int]) -> None:
        for revision in revisions:
            if revision in self._open:
                self._due[revision] = None
                self._has_due.set()

    def _mark_later(self, question: OpenQuestion, seconds: float) -> None:
        asyncio.get_running_loop().call_later(seconds, self._mark, [question.artifact.revision])

    def _recorded(self, rows: Sequence[Row]) -> None:
        if self._open:
            self._mark(row.revision for row in rows)

    def _heard(self, heard: Sequence[Heard]) -> None:
        if self._by_copy:
            self._mark(self._by_copy.get((each.key, each.report.sequence), 0) for each in heard)

    async def _follow_subscriptions(self) -> None:
        """A taker may end, and no row or report says so."""
        state = self._pipeline.state
        while True:
            await self._pipeline.follower.changed(state.version)
            self._mark(revision for (key, _), revision in self._by_copy.items() if key not in state.members)

    async def _follow_routing(self) -> None:
        progress = self._pipeline.progress

        def next_is_routed() -> list[str]:
            return [type for type, heap in self._unrouted.items() if progress.has_decided(type, heap[0][0])]

        while True:
            await self._has_unrouted.wait()
            # Not for ever: a question of another type may come, whose routing is over by then.
            await progress.until(next_is_routed, _LOOK_AGAIN_SECONDS)
            for type in next_is_routed():
                heap = self._unrouted[type]
                while heap and progress.has_decided(type, heap[0][0]):
                    _, revision = heapq.heappop(heap)
                    self._mark([revision])
                if not heap:
                    del self._unrouted[type]
            if not self._unrouted:
                self._has_unrouted.clear()

    async def _place(self, question: OpenQuestion) -> None:
        artifact = question.artifact
        pipeline = self._pipeline
        is_first_look = not question.sequence
        if is_first_look and artifact.deliver_at:
            question.sequence = (await place_of(pipeline, artifact)).sequence  # its release is a row
        elif is_first_look:
            question.sequence = artifact.revision
        if not question.sequence:
            return
        question.is_routed = pipeline.progress.has_decided(artifact.type, question.sequence)
        if is_first_look and not question.is_routed:
            heapq.heappush(
                self._unrouted.setdefault(artifact.type, []), (question.sequence, artifact.revision)
            )
            self._has_unrouted.set()
        question.is_old = is_first_look and question.is_routed

    async def _look(self, questions: list[OpenQuestion]) -> None:
        pipeline = self._pipeline
        for question in questions:
            question.is_old = False
            if not question.is_routed:
                await self._place(question)
        rows, takers = await self._read(questions)
        routed = [each for each in questions if each.is_routed and not awaits_judge(rows[each])]
        ends: dict[OpenQuestion, list[Outcome]] = {}
        for ask_server in (False, True):
            some = [each for each in routed if each.is_old == ask_server]
            deliveries = [taker for each in some for taker in takers[each]]
            outcomes = iter(await pipeline.outcomes.of(deliveries, ask_server))
            ends |= {each: [next(outcomes) for _ in takers[each]] for each in some}
        over = [each for each in routed if await self._is_over(each, rows[each], takers[each], ends[each])]
        for question in questions:
            if question.is_routed and question not in ends:
                self._mark_later(question, _LOOK_AGAIN_SECONDS)  # the judge's router records the rest
            if question not in over or self._answers(question, takers[question]):
                self._tell(question.artifact.revision, self._so_far(question, takers[question]))
        over = [each for each in over if each.artifact.revision in self._open]
        if over:
            await self._settle(over, takers, ends)

    async def _settle(
        self,
        over: list[OpenQuestion],
        takers: dict[OpenQuestion, list[RecordedDelivery]],
        ends: dict[OpenQuestion, list[Outcome]],
    ) -> None:
        """An answer is stored before its delivery is acknowledged, so all of them are in the log by now."""
        pipeline = self._pipeline
        if any(takers[each] for each in over):
            end = await pipeline.log.end()
            await pipeline.progress.until(lambda: pipeline.lease.checkpoint.shares[0].upkeep >= end, None)
        rows, takers_now = await self._read(over)
        for question in over:
            if len(takers_now[question]) == len(takers[question]):  # else it was passed on meanwhile
                answer = await self._final(question, rows[question], takers[question], ends[question])
                self._tell(question.artifact.revision, answer)
            else:
                self._mark([question.artifact.revision])

    async def _read(
        self, questions: list[OpenQuestion]
    ) -> tuple[dict[OpenQuestion, list[Timed]], dict[OpenQuestion, list[RecordedDelivery]]]:
        """The rows and the takers of each. Their answers are fetched, and their copies watched."""
        pipeline = self._pipeline
        recorded = await pipeline.history.read(each.artifact.revision for each in questions)
        rows = {each: recorded[each.artifact.revision] for each in questions}
        takers = {each: deliveries_in(rows[each]) for each in questions}
        new = {
            row.effect: question
            for question in questions
            for _, row in rows[question]
            if isinstance(row, Caused) and row.answers and row.effect not in question.answers
        }
        answers = await pipeline.log.artifacts(new) if new else {}
        for revision, answer in answers.items():
            new[revision].answers[revision] = answer
        for question in questions:
            for taker in takers[question]:
                known = pipeline.state.by_id.get(taker.origin.subscription)
                if known and question.artifact.revision in self._open:
                    question.copies.update((known.key, sequence) for sequence in taker.copies)
                    self._by_copy |= dict.fromkeys(question.copies, question.artifact.revision)
        return rows, takers

    async def _is_over(
        self, question: OpenQuestion, rows: list[Timed], takers: list[RecordedDelivery], ends: list[Outcome]
    ) -> bool:
        unfinished = [taker for taker, end in zip(takers, ends, strict=True) if end.state in UNFINISHED]
        if not unfinished:
            return True
        if not _is_unmatched(rows, takers):
            return False
        # Only listeners have it. One may still answer, unless nobody works for it.
        waited = time.monotonic() - question.opened_at
        if waited >= _LISTENER_SECONDS:
            listeners = [self._pipeline.state.by_id.get(each.origin.subscription) for each in unfinished]
            views = [await self._pipeline.consumers.view(each.key) for each in listeners if each]
            if all(view.waiting and not view.working for view in views):
                return True
        self._mark_later(question, _LISTENER_SECONDS - waited % _LISTENER_SECONDS)
        return False

    def _answers(self, question: OpenQuestion, takers: list[RecordedDelivery]) -> list[StoredArtifact]:
        """Only those who got a question can answer it."""
        names = (names_of(self._pipeline.state, each.origin.subscription) for each in takers)
        agents = {each[0] for each in names if each}
        return [
            answer
            for _, answer in sorted(question.answers.items())
            if answer.producer in agents and answer.is_visible_to(question.artifact.producer)
        ]

    def _so_far(self, question: OpenQuestion, takers: list[RecordedDelivery]) -> Answer:
        return Answer(status="open", artifacts=self._answers(question, takers))

    async def _final(
        self, question: OpenQuestion, rows: list[Timed], takers: list[RecordedDelivery], ends: list[Outcome]
    ) -> Answer:
        answers = self._answers(question, takers)
        if answers:
            return Answer(status="answered", artifact=answers[0], artifacts=answers)
        if any(each.state == "cancelled" for each in ends):
            return Answer(status="cancelled", reason="it was cancelled")
        if takers and not _is_unmatched(rows, takers):
            names = [names_of(self._pipeline.state, each.origin.subscription) for each in takers]
            states = [f"{name[1]} ({end.state})" for name, end in zip(names, ends, strict=True) if name]
            return Answer(status="no_answer", reason=f"none came from {', '.join(states)}")
        reason = "no subscription takes it"
        if any(isinstance(row, Queued) and row.queue == "rejected" for _, row in rows):
            reason = "it was set aside in the rejected queue"
        elif any(each.state == "declined" for each in ends):
            reason = "everyone who got it declined it"
        whole = await self._pipeline.log.artifact(question.artifact.revision)
        near_misses = self._traces.near_misses(whole, rows, whole.producer) if whole else []
        return Answer(status="no_match", near_misses=near_misses, reason=reason)


def _is_unmatched(rows: list[Timed], takers: list[RecordedDelivery]) -> bool:
    """It is in `unmatched`, and has since gone to no fallback or other member."""
    queued = [time_ns for time_ns, row in rows if isinstance(row, Queued) and row.queue == "unmatched"]
    if not queued:
        return False
    passed_on = [each for each in takers if not is_listener(each.origin)]
    return all(any(end and end.state == "declined" for end in each.copies.values()) for each in passed_on)

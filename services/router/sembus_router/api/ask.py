"""Waiting for answers. A client names itself as a listener, and one request brings it the news of all."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from sembus_core.errors import Forbidden, NotFound, TooLarge
from sembus_core.protocol import coordination as wire
from sembus_core.protocol.artifacts import Receipt, StoredArtifact
from sembus_core.protocol.base import Empty
from sembus_core.protocol.coordination import MAX_OPEN_QUESTIONS, Answer, AnswerPart
from sembus_core.protocol.working import SEND
from sembus_core.waiting import wait_until_set
from sembus_router.api.drafts import Draft, Drafts
from sembus_router.api.open_questions import OpenQuestions
from sembus_router.api.places import routed_revision
from sembus_router.api.trace import TraceApi
from sembus_router.dispatch import Dispatch
from sembus_router.history.rows import EndState
from sembus_router.parts import Pipeline
from sembus_router.subscriptions.state import Subscription

_ABSENT_SECONDS = 60.0  # a listener that has asked for no news this long is forgotten
_FIRST_LOOK_SECONDS = 5.0
_NEWS_CHARS = 1024 * 1024  # of parts in one reply


@dataclass(slots=True, eq=False)
class _Listener:
    watches: dict[int, "_Watch"] = field(default_factory=dict)  # by the revision on the caller's receipt
    changed: dict["_Watch", None] = field(default_factory=dict)
    woken: asyncio.Event = field(default_factory=asyncio.Event)
    seen_at: float = field(default_factory=time.monotonic)


@dataclass(slots=True, eq=False)
class _Watch:
    listener: _Listener
    wanted: wire.Watched
    revision: int  # for the receipt of a repeat, the first one's
    answer: Answer | None = None  # not yet collected
    told: int = 0  # how many answers it has been told of
    draft: Draft | None = None
    parts: int = 0  # of that draft, collected


class AskApi:
    def __init__(self, pipeline: Pipeline, traces: TraceApi) -> None:
        self._pipeline = pipeline
        self._log = pipeline.log
        self._questions = OpenQuestions(pipeline, traces, self._tell)
        self._drafts = Drafts(pipeline, self._draft_grew)
        self._listeners: dict[tuple[str, str], _Listener] = {}
        self._watches: dict[int, set[_Watch]] = {}  # by question
        pipeline.lives.listeners.append(self._delivery_ended)
        pipeline.reports.is_awaited = lambda: bool(self._watches) or pipeline.gates.has_copies_out

    def serve(self, dispatch: Dispatch) -> None:
        dispatch.serve(wire.ANSWER, self.answer, concurrency=256)
        dispatch.serve(wire.WATCH, self.watch)
        dispatch.serve(wire.NEWS, self.news, concurrency=256)
        dispatch.serve(SEND, self._drafts.send)
        dispatch.duties["watching questions"] = self._questions.run
        dispatch.duties["forgetting absent listeners"] = self._forget_listeners

    async def answer(self, request: wire.AnswerRequest, caller: str) -> Answer:
        deadline = time.monotonic() + request.wait
        question = await self._question(request.question, caller)
        listener = _Listener()
        watch = self._add(listener, wire.Watched(question=request.question, all=request.all), question)
        watch.told = -1  # so that it also hears that the question is open
        try:
            # One look is made even where the caller does not wait.
            await _woken(listener, max(request.wait, _FIRST_LOOK_SECONDS))
            while watch.answer and watch.answer.status == "open" and time.monotonic() < deadline:
                await _woken(listener, deadline - time.monotonic())
            return watch.answer or Answer(status="open")
        finally:
            self._remove(watch)

    async def watch(self, request: wire.WatchRequest, caller: str) -> Empty:
        listener = self._listeners.get((caller, request.listener))
        if listener is None and not request.first:
            raise _unknown_listener()
        listener = self._listeners.setdefault((caller, request.listener), listener or _Listener())
        for revision in request.drop:
            if revision in listener.watches:
                self._remove(listener.watches[revision])
        if len(listener.watches) + len(request.add) > MAX_OPEN_QUESTIONS:
            raise TooLarge(
                f"one client waits for at most {MAX_OPEN_QUESTIONS:,} questions; ask fewer at once"
            )
        await asyncio.gather(*(self._watch_one(listener, each, caller) for each in request.add))
        return Empty()

    async def news(self, request: wire.NewsRequest, caller: str) -> wire.News:
        listener = self._listeners.get((caller, request.listener))
        if listener is None:
            raise _unknown_listener()
        listener.seen_at = time.monotonic()
        if not listener.changed:
            await _woken(listener, request.wait)
        parts: list[AnswerPart] = []
        answers: dict[int, Answer] = {}
        size = 0
        for watch in list(listener.changed):
            new = self._new_parts(watch)
            parts += new
            size += sum(len(each.text) for each in new)
            del listener.changed[watch]
            if watch.answer:
                answers[watch.wanted.question.revision] = watch.answer
                if watch.answer.status != "open":
                    self._remove(watch)
                watch.answer = None
            if size > _NEWS_CHARS or len(answers) >= wire.MAX_WATCHED_PER_REQUEST:
                break
        return wire.News(parts=parts, answers=answers)

    async def _question(self, receipt: Receipt, caller: str) -> StoredArtifact:
        if receipt.producer != caller:
            raise Forbidden("only the agent that asked waits for the answer")
        known = self._log.progress.end
        end = known if receipt.revision <= known else await self._log.end()
        await self._log.progress.reach(min(receipt.revision, end))
        return await routed_revision(self._log, receipt, caller, receipt.revision)

    async def _watch_one(self, listener: _Listener, wanted: wire.Watched, caller: str) -> None:
        try:
            self._add(listener, wanted, await self._question(wanted.question, caller))
        except NotFound as error:
            watch = _Watch(listener, wanted, 0, Answer(status="no_answer", reason=str(error)))
            listener.watches[wanted.question.revision] = watch
            _wake(watch)

    def _add(self, listener: _Listener, wanted: wire.Watched, question: StoredArtifact) -> _Watch:
        watch = _Watch(listener, wanted, question.revision)
        self._watches.setdefault(question.revision, set()).add(watch)
        earlier = listener.watches.get(wanted.question.revision)
        if earlier:
            self._remove(earlier)
        listener.watches[wanted.question.revision] = watch
        self._questions.open(question)
        self._draft_grew(question.revision)
        return watch

    def _remove(self, watch: _Watch) -> None:
        watch.listener.watches.pop(watch.wanted.question.revision, None)
        watch.listener.changed.pop(watch, None)
        self._unwatch(watch)

    def _unwatch(self, watch: _Watch) -> None:
        others = self._watches.get(watch.revision, set())
        others.discard(watch)
        if not others:
            self._watches.pop(watch.revision, None)
            self._questions.close(watch.revision)

    def _tell(self, revision: int, answer: Answer) -> None:
        for watch in list(self._watches.get(revision, ())):
            own = answer
            if answer.artifacts and not watch.wanted.all:
                own = Answer(status="answered", artifact=answer.artifacts[0])
            if own.status != "open":
                self._take_draft(watch)
                self._unwatch(watch)
            elif len(own.artifacts) == watch.told:
                continue
            watch.answer = own
            watch.told = len(own.artifacts)
            _wake(watch)
        if revision not in self._watches:
            self._drafts.drop(revision)

    def _draft_grew(self, revision: int) -> None:
        for watch in self._watches.get(revision, ()):
            if self._take_draft(watch):
                _wake(watch)

    def _take_draft(self, watch: _Watch) -> bool:
        """A watch keeps its draft, so that a slow reader gets every part after the answer is stored."""
        draft = self._drafts.of(watch.revision) if watch.wanted.parts else None
        if draft and draft is not watch.draft:
            watch.draft = draft
            watch.parts = 0
        return draft is not None

    def _new_parts(self, watch: _Watch) -> list[AnswerPart]:
        draft = watch.draft
        start = watch.parts
        if draft is None:
            return []
        watch.parts = len(draft.parts)
        question = watch.wanted.question.revision
        _, name = draft.sender
        return [
            AnswerPart(question=question, subscription=name, attempt=draft.attempt, index=index, text=text)
            for index, text in enumerate(draft.parts[start:], start)
        ]

    def _delivery_ended(
        self, subscription: Subscription, revision: int, *_: Sequence[int] | EndState
    ) -> None:
        self._drafts.drop(revision, subscription.key)

    async def _forget_listeners(self) -> None:
        try:
            while True:
                await asyncio.sleep(_ABSENT_SECONDS)
                self._forget_before(time.monotonic() - _ABSENT_SECONDS)
        finally:  # they turn to the next dispatcher
            self._forget_before(float("inf"))

    def _forget_before(self, seen_at: float) -> None:
        for name, listener in list(self._listeners.items()):
            if listener.seen_at < seen_at:
                del self._listeners[name]
                for watch in list(listener.watches.values()):
                    self._remove(watch)
                listener.woken.set()


def _wake(watch: _Watch) -> None:
    watch.listener.changed[watch] = None
    watch.listener.woken.set()


async def _woken(listener: _Listener, seconds: float) -> None:
    listener.woken.clear()
    await wait_until_set(listener.woken, seconds)


def _unknown_listener() -> NotFound:
    return NotFound("the dispatcher does not know this listener; watch its questions again")

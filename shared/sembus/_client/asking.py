"""Questions: asking, streaming the answer, and cancelling."""

import asyncio
import math
import secrets
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from typing import Any, Unpack

from sembus._client.drafts import Envelope, Publishable, one_artifact
from sembus._client.listening import Watch, watching
from sembus._client.publishing import Publisher
from sembus._client.session import Session
from sembus_core.errors import InvalidInput, NoAnswer, NoMatch, SembusError
from sembus_core.protocol.artifacts import Artifact, ArtifactName, Receipt, StoredArtifact
from sembus_core.protocol.coordination import Answer, AnswerPart, Part, Watched
from sembus_core.protocol.durations import DurationLike, seconds
from sembus_core.protocol.history import TRACE, TraceRequest
from sembus_core.protocol.threads import THREAD, ThreadRequest
from sembus_core.protocol.working import CANCEL, Cancelled, CancelRequest

_SHORTEST_LOOK_SECONDS = 0.5  # in which an answer that is stored already can come
_CANCELLING_SECONDS = 1.0  # a caller that leaves waits this long for its question to be cancelled
_TRACING_SECONDS = 0.25  # by which a timeout may be late, so that it can name its cause
_HOLD_UPS = {"waiting": "it waits for a worker of {}", "working": "{} is still working on it"}

_News = AnswerPart | Answer


class Questions:
    def __init__(self, session: Session, publisher: Publisher) -> None:
        self._session = session
        self._publisher = publisher
        self._abandonable: set[Receipt] = set()  # open questions that are cancelled if their caller leaves
        self._cancelling: set[asyncio.Task[None]] = set()

    async def ask(
        self, item: Publishable, /, *, timeout: DurationLike = 30, **envelope: Unpack[Envelope]
    ) -> StoredArtifact:
        """Publish a question, and return the first answer.

        Args:
            item: A model, a dict or a text. A dict or a text is by default a `Question`.
            timeout: How long to wait. A question without an `id` is then cancelled, as it is when this call
                is. One with an `id` stays open, and asking again with that `id` gives the stored answer.
            **envelope: As for `publish`. `thread` names the conversation, and `to` a member or a group.

        Returns:
            The stored answer. Its `payload` is what the handler gave, and a text is `payload["text"]`.

        Raises:
            NoMatch: No subscription takes it.
            NoAnswer: Every taker ended without an answer, it was cancelled, or the time ran out.
        """
        [answer] = await self._answers(item, envelope, _patience(timeout), all=False)
        return answer

    async def ask_all(
        self, item: Publishable, /, *, timeout: DurationLike = 30, **envelope: Unpack[Envelope]
    ) -> list[StoredArtifact]:
        """Publish a question, and return the answers of all who take it.

        Args:
            item: A model, a dict or a text, as for `ask`.
            timeout: How long to wait for every taker to finish.
            **envelope: As for `publish`.

        Returns:
            The answers, oldest first. After `timeout`, those that have come, if any has.

        Raises:
            NoMatch: No subscription takes it.
            NoAnswer: Every taker ended without an answer, it was cancelled, or none came in time.
        """
        return await self._answers(item, envelope, _patience(timeout), all=True)

    async def stream(
        self, item: Publishable, /, *, timeout: DurationLike = 30, **envelope: Unpack[Envelope]
    ) -> AsyncGenerator[Part]:
        """Publish a question, and yield its answer as it is written. Leaving the loop early cancels it.

        Args:
            item: A model, a dict or a text, as for `ask`.
            timeout: How long to wait for each part.
            **envelope: As for `publish`. `thread` names the conversation, and `to` a member or a group.

        Yields:
            Parts, whose texts add up to the answer's. One with a new `attempt` or `subscription` starts the
            answer again. The last has the stored `answer`.

        Raises:
            NoMatch: No subscription takes it.
            NoAnswer: Every taker ended without an answer, it was cancelled, or the time ran out.
        """
        news = self._ask(item, envelope, _patience(timeout), parts=True)
        async with aclosing(_parts_of(news)) as parts:
            async for part in parts:
                yield part

    async def follow(self, question: Receipt, *, timeout: DurationLike | None = 30) -> AsyncGenerator[Part]:
        """As `stream`, for a question that this agent has published. Leaving the loop cancels nothing.

        Args:
            question: Its receipt, from `publish(..., question=True)`, or the stored question.
            timeout: How long to wait for each part. None waits for ever.

        Yields:
            Parts of the answer, as `stream` does. The last has the stored `answer`.

        Raises:
            NoMatch: No subscription takes it.
            NoAnswer: Every taker ended without an answer, it was cancelled, or the time ran out.
            Forbidden: Another agent asked it.
        """
        receipt = Receipt.checked(producer=question.producer, id=question.id, revision=question.revision)
        patience = max(math.inf if timeout is None else _patience(timeout), _SHORTEST_LOOK_SECONDS)

        async def news() -> AsyncGenerator[_News]:
            async with aclosing(self._news(Watched(question=receipt, parts=True), patience)) as heard:
                async for each in heard:
                    yield _checked(each, receipt, "question", patience, is_kept=True)

        async with aclosing(_parts_of(news())) as parts:
            async for part in parts:
                yield part

    async def cancel(
        self, artifact: Artifact | ArtifactName | str, *, producer: str | None = None
    ) -> Cancelled:
        """Withdraw an artifact's unfinished deliveries, and stop the `async` handlers that work on it.

        Args:
            artifact: Its receipt, itself or its id.
            producer: Whose it is, for an operator.

        Returns:
            The subscriptions from which it was `withdrawn`.

        Raises:
            Forbidden: The caller is neither its producer nor an operator.
            NotFound: There is no such artifact.
        """
        revision = getattr(getattr(artifact, "artifact", artifact), "revision", None)
        request = CancelRequest.checked(artifact=self._session.name_of(artifact, producer), revision=revision)
        return await self._session.call(CANCEL, request)

    async def thread(self, name: str, *, limit: int = 20, owner: str | None = None) -> list[StoredArtifact]:
        """Read a conversation back.

        Args:
            name: The thread.
            limit: How many of its latest artifacts.
            owner: The agent that named it, by default this one.

        Returns:
            The messages and answers that this agent may see, oldest first.

        Raises:
            InvalidInput: `limit` is past what one read gives.
        """
        request = ThreadRequest.checked(thread=name, owner=owner, limit=limit)
        return (await self._session.call(THREAD, request)).artifacts

    async def _answers(
        self, item: Publishable, envelope: Mapping[str, Any], patience: float, all: bool
    ) -> list[StoredArtifact]:
        heard = [each async for each in self._ask(item, envelope, patience, all=all)]
        last = heard[-1]
        assert isinstance(last, Answer)
        return last.artifacts if all or not last.artifact else [last.artifact]

    async def _ask(
        self,
        item: Publishable,
        envelope: Mapping[str, Any],
        patience: float,
        all: bool = False,
        parts: bool = False,
    ) -> AsyncGenerator[_News]:
        """The parts, and last the answer."""
        draft = one_artifact(item, envelope, "Question")
        key = draft.idempotency_key or draft.id
        id = draft.id or key or secrets.token_hex(12)
        question = draft.model_copy(update={"question": True, "id": id, "idempotency_key": key or id})
        patience = max(patience, _SHORTEST_LOOK_SECONDS) if key else patience
        may_ask_anew = bool(key)
        while True:
            [receipt] = await self._publisher.store([question])
            if parts or not key:
                self._abandonable.add(receipt)
                self._session.on_close.add(self._abandon_all)
            try:
                async with aclosing(
                    self._news(Watched(question=receipt, all=all, parts=parts), patience)
                ) as news:
                    async for each in news:
                        if isinstance(each, Answer) and (each.status != "open" or key):
                            self._abandonable.discard(receipt)
                        if isinstance(each, Answer) and each.status == "no_match" and may_ask_anew:
                            may_ask_anew = await self._is_repeat(receipt)
                            if may_ask_anew:
                                break
                        yield _checked(each, receipt, question.type, patience, is_kept=bool(key))
                    else:
                        return
            finally:
                await self._abandon(receipt)
            # Nobody ever got it, and by now somebody may subscribe.
            await self._publisher.forget(receipt)
            may_ask_anew = False

    async def _news(self, wanted: Watched, patience: float) -> AsyncGenerator[_News]:
        """The parts, and then one answer, which is `open` if the time ran out."""
        clock = asyncio.get_running_loop()
        deadline = clock.time() + patience
        so_far = Answer(status="open")
        with watching(self._session.connection, wanted) as watch:
            while True:
                news = await _next_of(watch, deadline)
                if news is None:
                    break
                if isinstance(news, AnswerPart):
                    yield news
                    deadline = clock.time() + patience
                elif news.status == "open":
                    so_far = news
                else:
                    yield news
                    return
        yield so_far.model_copy(update={"reason": watch.trouble or await self._hold_up(wanted.question)})

    async def _hold_up(self, question: Receipt) -> str | None:
        """Where an unanswered question is, if the router says so in time."""
        request = TraceRequest(artifact=self._session.name_of(question))
        with suppress(SembusError, TimeoutError):
            async with asyncio.timeout(_TRACING_SECONDS):
                trace = await self._session.call(TRACE, request)
            places = [
                _HOLD_UPS[each.state].format(each.subscription)
                for each in trace.deliveries
                if each.state in _HOLD_UPS
            ]
            return " and ".join(places) or None
        return None

    async def _is_repeat(self, receipt: Receipt) -> bool:
        trace = await self._session.call(TRACE, TraceRequest(artifact=self._session.name_of(receipt)))
        return trace.artifact.revision < receipt.revision and not trace.deliveries

    async def _abandon(self, receipt: Receipt) -> None:
        task = self._start_cancelling(receipt)
        if task:
            await asyncio.wait([task], timeout=_CANCELLING_SECONDS)

    async def _abandon_all(self) -> None:
        self._session.on_close.discard(self._abandon_all)
        for receipt in list(self._abandonable):
            self._start_cancelling(receipt)
        if self._cancelling:
            await asyncio.wait(self._cancelling, timeout=_CANCELLING_SECONDS)

    def _start_cancelling(self, receipt: Receipt) -> asyncio.Task[None] | None:
        if receipt not in self._abandonable:
            return None
        self._abandonable.remove(receipt)

        async def cancel() -> None:
            with suppress(SembusError):  # nobody is left to tell
                await self.cancel(receipt)

        task = asyncio.create_task(cancel())
        self._cancelling.add(task)
        task.add_done_callback(self._cancelling.discard)
        return task


def _patience(timeout: DurationLike) -> float:
    patience = seconds(timeout)
    if not patience >= 0:
        raise InvalidInput("the timeout is 0 or more")
    return patience


async def _next_of(watch: Watch, deadline: float) -> _News | None:
    """None at the deadline."""
    if watch.news.empty():
        try:
            async with asyncio.timeout_at(None if math.isinf(deadline) else deadline):
                news = await watch.news.get()
        except TimeoutError:
            return None
    else:
        news = watch.news.get_nowait()
    if isinstance(news, SembusError):
        raise news
    return news


def _checked(news: _News, question: Receipt, type: str, patience: float, is_kept: bool) -> _News:
    """Raise for a last word that holds no answer. `is_kept` says that the question outlasts its timeout."""
    if isinstance(news, AnswerPart) or news.artifact or news.artifacts:
        return news
    if news.status == "no_match":
        nearest = "".join(f" (nearest: {each.subscription}, {each.reason})" for each in news.near_misses[:1])
        why = (news.reason or "no subscription takes it").replace("takes it", f"takes this {type}")
        remedy = f"add one, teach one, or assign {question.id!r}"
        raise NoMatch(f"{why}{nearest}; {remedy}", news.near_misses)
    if news.status != "open":
        raise NoAnswer(f"{news.reason}; see the trace of {question.id!r}")
    late = f"no answer after {patience:g} s ({news.reason or 'the question is still open'})"
    if is_kept:
        raise NoAnswer(f"{late}; to wait on, ask again with id={question.id!r}")
    raise NoAnswer(f"{late}, so {question.id!r} is cancelled")


async def _parts_of(news: AsyncGenerator[_News]) -> AsyncGenerator[Part]:
    """Each part once. The last holds what the reader has missed of the answer."""
    texts: list[str] = []
    subscription = ""
    attempt = 0
    async with aclosing(news):
        async for each in news:
            if isinstance(each, Answer):
                assert each.artifact
                last = _last_part(each.artifact, "".join(texts), subscription, attempt)
                continue
            if (each.subscription, each.attempt) != (subscription, attempt):
                texts = []
                subscription = each.subscription
                attempt = each.attempt
            if each.index == len(texts):
                texts.append(each.text)
                yield Part(text=each.text, subscription=subscription, attempt=attempt)
    yield last


def _last_part(answer: StoredArtifact, seen: str, subscription: str, attempt: int) -> Part:
    text = answer.payload.get("text")
    text = text if isinstance(text, str) else ""
    sender = answer.origin or subscription
    if sender == subscription and text.startswith(seen):
        return Part(text=text[len(seen) :], subscription=sender, attempt=max(attempt, 1), answer=answer)
    return Part(text=text, subscription=sender, attempt=attempt + 1, answer=answer)

"""A delivery in a subscriber's hands."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Unpack

from sembus._client.drafts import Envelope, Publishable, encode, one_artifact, store
from sembus._client.inheritance import inheriting, receipt_of
from sembus._client.sending import PART_CHARS, Sender, flushed
from sembus._client.session import Session
from sembus_core import spans
from sembus_core.errors import InvalidInput, TooLarge, Unavailable
from sembus_core.limits import MAX_PAYLOAD_BYTES
from sembus_core.protocol import working
from sembus_core.protocol.artifacts import Artifact, ArtifactName, Receipt, StoredArtifact, digest
from sembus_core.protocol.deliveries import DeliveryRecord
from sembus_core.protocol.durations import DurationLike, seconds
from sembus_core.protocol.history import ASSIGN, Assigned, AssignRequest
from sembus_core.protocol.teaching import TEACH, TeachRequest
from sembus_core.protocol.threads import THREAD, ThreadRequest
from sembus_core.protocol.working import MAX_REASON_CHARS, Declined, SentPart
from sembus_core.receiving import ACK, GIVE_UP, KEEP_ALIVE, PASSING, Receiver, hand_back

ANSWER_TYPE = "Answer"
_WITHOUT_ROUTER_SECONDS = 2.0


def as_answer(item: Publishable) -> Publishable:
    """A stored artifact may answer many questions, so each gets a copy with an identity of its own."""
    if isinstance(item, StoredArtifact):
        return item.model_copy(update=dict.fromkeys(("id", "idempotency_key", "created_at", "supersedes")))
    return item


class Delivery:
    """An artifact that matched. Until it is acknowledged, it comes again with the same `id`.

    Attributes:
        id: The same in every attempt, so that side effects can be made idempotent.
        artifact: What was published. Of a join or a batch, its first member.
        artifacts: The members of a join or a batch.
        partial: Whether members of a join are missing.
        subscription: The name of the subscription that got it.
        attempt: The number of this attempt, from 1.
        score: How well it matched by meaning, from 0 to 1. `scores` has each query's.
        probability: In a group, how likely it is to be this member's.
        passage: The part of its text that matched.
        degraded: Whether it was delivered without being scored, while the embedder was down.
        cancelled: Becomes true when its producer no longer wants it handled.
        token: Lets another process answer for it, through `Subscription.delivery`.
    """

    def __init__(self, session: Session, receiver: Receiver, record: DeliveryRecord, token: str) -> None:
        self.id = record.id
        self.subscription = record.subscription
        self.artifact = record.artifact
        self.artifacts = record.artifacts or [record.artifact]
        self.partial = record.partial
        self.score = record.score
        self.scores = record.scores
        self.probability = record.probability
        self.passage = record.passage
        self.degraded = record.degraded
        self.attempt = record.attempt
        self.token = token
        self.cancelled = False
        self._record = record
        self._receiver = receiver
        self._session = session
        self._inherits_visibility = True  # a handler sets its own
        self._on_cancel: Callable[[], object] | None = None
        self._answered = False
        self._is_over = False  # the router has taken it back, so the server is told nothing more
        self._replies = 0
        self._parts: list[str] = []
        self._part_chars = 0
        self._last_sent: asyncio.Event | None = None

    def __repr__(self) -> str:
        first = self.artifact
        rest = f"and {len(self.artifacts) - 1} more" if self._record.artifacts else f"score={self.score}"
        return f"Delivery({self.subscription!r}, {first.type} {first.id!r}, {rest})"

    async def ack(self) -> None:
        """Acknowledge it: it is handled, and does not come again.

        Raises:
            Unavailable: The server cannot be reached, so the delivery may come again.
        """
        await self._answer(ACK)

    async def nak(self, delay: DurationLike = 0) -> None:
        """Hand it back. That uses no attempt.

        Args:
            delay: After how long it comes again.

        Raises:
            Unavailable: The server cannot be reached, so it comes again after `ack_wait`.
        """
        await self._answer(hand_back(seconds(delay)))

    async def keep_alive(self) -> None:
        """It is still being worked on: start the subscription's `ack_wait` again.

        Raises:
            Unavailable: The server cannot be reached.
        """
        await self._receiver.answer(self.token, KEEP_ALIVE)

    async def fail(self, error: BaseException | str, *, final: bool = False) -> None:
        """Handling it failed. It comes again after the `backoff`, and after `max_attempts` it is dead.

        Args:
            error: What the dead queue shows.
            final: No further attempt could mend it, so it is dead at once.

        Raises:
            Unavailable: The router does not answer, so the delivery is handed back instead.
        """
        if self._is_over:
            return
        spans.failed("_OTHER" if isinstance(error, str) else type(error).__name__)
        text = error if isinstance(error, str) else f"{type(error).__name__}: {error}"
        request = working.FailRequest(
            subscription=self.subscription, ack=self.token, error=_shortened(text), final=final
        )
        try:
            await self._session.call(working.FAIL, request)
        except PASSING:
            await self.nak(_WITHOUT_ROUTER_SECONDS)  # left unanswered, it would pass for a crash
            raise
        self._let_go()

    async def decline(self, reason: str = "") -> Declined:
        """It is not for this subscription. It goes, with its thread, to the group's next likeliest member.

        After the last that fits it goes to the fallback, and then it is unmatched. Nobody gets it twice.

        Args:
            reason: What the trace shows.

        Returns:
            The subscription that it went `to`, if any.

        Raises:
            NotFound: The delivery is finished, cancelled or forgotten.
        """
        request = working.DeclineRequest(
            subscription=self.subscription, ack=self.token, reason=_shortened(reason)
        )
        declined = await self._session.call(working.DECLINE, request)
        self._let_go()
        return declined

    async def reroute(self, name: str, *, agent: str | None = None, teach: bool = False) -> Assigned:
        """Give it, with its thread, to another subscription. This delivery is then over.

        Args:
            name: The subscription.
            agent: Its owner. By default it is this agent's, or else in one of its groups.
            teach: Have both subscriptions learn from this.

        Returns:
            Whether it was `delivered` there, and from whom it was `withdrawn`.

        Raises:
            Forbidden: Its owner may not see the artifact, or shares no group with this agent.
        """
        request = AssignRequest.checked(
            name=name,
            owner=agent,
            artifact=self._only("assign"),
            revision=self.artifact.revision,
            teach=teach,
            instead_of=self.subscription,
        )
        assigned = await self._session.call(ASSIGN, request)
        # The router takes back the copies that it recorded, and after its crash this may be another.
        with suppress(Unavailable):
            await self._answer(GIVE_UP)
        self._let_go()
        return assigned

    async def feedback(self, correct: bool) -> None:
        """Teach the subscription that this artifact belongs to it, or does not.

        Args:
            correct: True makes it an example, and False a counter-example.

        Raises:
            InvalidInput: The delivery is a join or a batch.
        """
        request = TeachRequest.checked(
            name=self.subscription,
            artifact=self._only("teach"),
            revision=self.artifact.revision,
            belongs=correct,
        )
        await self._session.call(TEACH, request)

    async def history(self, limit: int = 20) -> list[StoredArtifact]:
        """The thread before this artifact.

        Args:
            limit: How many of the latest.

        Returns:
            The messages and answers that this agent may see, oldest first. Empty if it is in no thread.

        Raises:
            InvalidInput: `limit` is past what one read gives.
        """
        artifact = self.artifact
        if artifact.thread is None:
            return []
        owner = artifact.thread_owner or artifact.producer
        request = ThreadRequest.checked(
            thread=artifact.thread, owner=owner, before=artifact.revision, limit=limit
        )
        return (await self._session.call(THREAD, request)).artifacts

    async def send(self, text: str) -> None:
        """Stream a part of the answer to whoever asked. Parts are not stored; `reply` stores their sum.

        Args:
            text: The next part.

        Raises:
            TooLarge: Together the parts are past the limit of a payload.
        """
        if not isinstance(text, str):
            raise InvalidInput(f"a part of an answer is a text, and this is a {type(text).__name__}")
        self._part_chars += len(text)
        if self._part_chars > MAX_PAYLOAD_BYTES:
            raise TooLarge(f"an answer has at most {MAX_PAYLOAD_BYTES:,} bytes; publish the rest apart")
        for start in range(0, len(text), PART_CHARS):
            self._parts.append(text[start : start + PART_CHARS])
            if self.artifact.question and not self._is_over:
                part = SentPart.model_construct(
                    subscription=self.subscription,
                    ack=self.token,
                    attempt=self.attempt,
                    index=len(self._parts) - 1,
                    text=self._parts[-1],
                )
                self._last_sent = Sender.of(self._session.connection).add(part)
        await asyncio.sleep(0)  # a handler that never waits must not keep its parts from leaving

    async def reply(self, item: Publishable | None = None, /, **envelope: Unpack[Envelope]) -> Receipt:
        """Answer the question that this delivery carries. That does not acknowledge it.

        A repeated delivery adds no answer.

        Args:
            item: A dict or a text has the type `Answer` unless you give one. By default, what was sent.
            **envelope: As for `publish`. With `hold=True` this subscription gets the thread's next message,
                whatever that says.

        Returns:
            The answer's receipt.

        Raises:
            InvalidInput: There is no `item` and nothing was sent, or a join or a batch holds several
                questions.
        """
        if item is None and not self._parts:
            raise InvalidInput("nothing was sent, so give `reply` the answer")
        answer = one_artifact(as_answer(self._sent if item is None else item), envelope, ANSWER_TYPE)
        question = answer.reply_to or self._question or self._alone
        if not question:
            raise InvalidInput("this delivery does not hold exactly one question; name one with `reply_to`")
        self._replies += 1
        key = answer.idempotency_key or digest(f"{self.id}.reply.{self._replies}")
        answer = answer.model_copy(update={"reply_to": question, "idempotency_key": key})
        await flushed(self._last_sent)
        with spans.sending([self._output(answer, self._session)], self._session.agent) as traced:
            [receipt] = await store(self._session, *encode(self._session, traced))
        return receipt

    @property
    def _sent(self) -> str:
        return "".join(self._parts)

    @property
    def _question(self) -> Receipt | None:
        questions = [each for each in self.artifacts if each.question]
        return receipt_of(questions[0]) if len(questions) == 1 else None

    @property
    def _alone(self) -> Receipt | None:
        """Its artifact, unless it is a join or a batch."""
        return None if self._record.artifacts else receipt_of(self.artifact)

    def _output(self, artifact: Artifact, publisher: Session) -> Artifact:
        is_own = publisher.agent == self._session.agent
        return inheriting(artifact, self._record, self._inherits_visibility, is_own)

    def _only(self, call: str) -> ArtifactName:
        if self._record.artifacts:
            raise InvalidInput(
                f"this is a join or a batch; call `bus.{call}` for one of `delivery.artifacts`"
            )
        return ArtifactName(producer=self.artifact.producer, id=self.artifact.id)

    def _cancel(self) -> None:
        self.cancelled = True
        self._let_go()
        if self._on_cancel:
            self._on_cancel()

    def _let_go(self) -> None:
        self._answered = self._is_over = True
        self._receiver.let_go(self.token)

    async def _answer(self, answer: bytes) -> None:
        self._answered = True
        if not self._is_over:
            await self._receiver.answer(self.token, answer)


def _shortened(text: str) -> str:
    text = str(text).encode(errors="replace").decode()
    return text if len(text) <= MAX_REASON_CHARS else text[: MAX_REASON_CHARS - 1] + "…"

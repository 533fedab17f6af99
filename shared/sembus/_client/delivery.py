"""A delivery in a subscriber's hands."""

from contextlib import suppress
from typing import Unpack

from sembus._client.drafts import Envelope, Publishable, encode, one_artifact, store
from sembus._client.inheritance import inheriting, receipt_of
from sembus._client.session import PASSING, Session
from sembus_core.errors import InvalidInput, Unavailable
from sembus_core.nats.pull import Metadata
from sembus_core.nats.streams import nanoseconds
from sembus_core.protocol.artifacts import Artifact, ArtifactName, Receipt, StoredArtifact, digest
from sembus_core.protocol.deliveries import BURY, BuryRequest, DeliveryRecord
from sembus_core.protocol.durations import DurationLike, seconds
from sembus_core.protocol.history import ASSIGN, Assigned, AssignRequest
from sembus_core.protocol.teaching import TEACH, TeachRequest

ANSWER_TYPE = "Answer"
_LONGEST_PAUSE = 60.0
_ERROR_LENGTH = 2000
_WITHOUT_ROUTER = 5.0


def as_answer(item: Publishable) -> Publishable:
    """A stored artifact may answer many questions, so each gets a copy with an identity of its own."""
    if isinstance(item, StoredArtifact):
        return item.model_copy(update=dict.fromkeys(("id", "idempotency_key", "created_at", "supersedes")))
    return item


class Delivery:
    """An artifact that matched. Until it is acknowledged, it comes again with the same `id`.

    It has the `artifact`, the name of its `subscription`, the number of this `attempt`, and why it matched:
    `score`, `scores`, `probability`, `passage` and `degraded`. Of a join or a batch, `artifacts` are the
    members, `artifact` is the first, and `partial` says that some are missing.
    """

    def __init__(
        self,
        session: Session,
        reply: str,
        place: Metadata,
        record: DeliveryRecord,
        unanswered: dict[int, str],
    ) -> None:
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
        self.attempt = place.attempt
        self._record = record
        self._sequence = place.sequence
        self._reply = reply
        self._unanswered = unanswered
        self._session = session
        self._visibility = True  # a handler sets its own
        self._answered = self._rerouted = False
        self._replies = 0

    def __repr__(self) -> str:
        first = self.artifact
        rest = f"and {len(self.artifacts) - 1} more" if self._record.artifacts else f"score={self.score}"
        return f"Delivery({self.subscription!r}, {first.type} {first.id!r}, {rest})"

    async def ack(self) -> None:
        """It is handled."""
        await self._answer(b"+ACK")

    async def nak(self, delay: DurationLike = 0) -> None:
        """Hand it back, to come again after `delay`."""
        delay = seconds(delay)
        await self._answer(b'-NAK {"delay": %d}' % nanoseconds(delay) if delay > 0 else b"-NAK")

    async def keep_alive(self) -> None:
        """It is still being worked on: start the subscription's `ack_wait` again."""
        await self._session.connection.send(self._reply, b"+WPI")

    async def feedback(self, correct: bool) -> None:
        """Teach the subscription that this artifact belongs to it, or does not."""
        request = TeachRequest.checked(
            name=self.subscription,
            artifact=self._only("teach"),
            revision=self.artifact.revision,
            belongs=correct,
        )
        await self._session.call(TEACH, request)

    async def reroute(self, name: str, *, agent: str | None = None, teach: bool = True) -> Assigned:
        """Give it to another subscription, which with `teach` learns from that. This delivery is then over.

        `agent` owns that subscription. By default it is this agent's, or else in one of its groups.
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
            await self._answer(b"+TERM")
        self._rerouted = True
        return assigned

    async def reply(self, item: Publishable, /, **envelope: Unpack[Envelope]) -> Receipt:
        """Answer the question that this delivery carries. That does not acknowledge it.

        A dict or a text has the type `Answer` unless you give one. A repeated delivery adds no answer.
        """
        answer = one_artifact(as_answer(item), envelope, ANSWER_TYPE)
        question = (
            answer.reply_to or self._question or (not self._record.artifacts and receipt_of(self.artifact))
        )
        if not question:
            raise InvalidInput("this delivery does not hold exactly one question; name one with `reply_to`")
        self._replies += 1
        key = answer.idempotency_key or digest(f"{self.id}.reply.{self._replies}")
        answer = answer.model_copy(update={"reply_to": question, "idempotency_key": key})
        return (await store(self._session, *encode(self._session, [self._output(answer, self._session)])))[0]

    @property
    def _question(self) -> Receipt | None:
        questions = [each for each in self.artifacts if each.question]
        return receipt_of(questions[0]) if len(questions) == 1 else None

    def _output(self, artifact: Artifact, publisher: Session) -> Artifact:
        return inheriting(artifact, self._record, self._visibility, publisher.agent == self._session.agent)

    def _only(self, call: str) -> ArtifactName:
        if self._record.artifacts:
            raise InvalidInput(
                f"this is a join or a batch; call `bus.{call}` for one of `delivery.artifacts`"
            )
        return ArtifactName(producer=self.artifact.producer, id=self.artifact.id)

    async def _fail(self, error: BaseException, max_attempts: int, backoff: float) -> None:
        """Have it come again later, or after the last attempt move it to the dead queue."""
        if self.attempt < max_attempts or self._rerouted:
            await self.nak(min(backoff * 2 ** min(self.attempt - 1, 32), _LONGEST_PAUSE))
            return
        reason = f"{type(error).__name__}: {error}".encode(errors="replace").decode()
        if len(reason) > _ERROR_LENGTH:
            reason = reason[: _ERROR_LENGTH - 1] + "…"
        await self._bury(reason, attempts=self.attempt)

    async def _give_up(self) -> bool:
        """Move it to the dead queue, unless the attempt before this one was handed back on purpose."""
        last = self.attempt - 1
        reason = f"no answer to attempt {last}: its worker was killed, hung or cut off"
        return await self._bury(reason, attempts=last, unanswered=last)

    async def _bury(self, reason: str, **counts: int) -> bool:
        request = BuryRequest(subscription=self.subscription, sequence=self._sequence, error=reason, **counts)
        try:
            buried = (await self._session.call(BURY, request)).buried
        except PASSING:
            await self.nak(_WITHOUT_ROUTER)  # left unanswered, it would pass for a crash
            raise
        if buried:
            await self._answer(b"+TERM")
        return buried

    async def _answer(self, answer: bytes) -> None:
        self._answered = True
        self._unanswered.pop(self._sequence, None)
        if not self._rerouted:
            await self._session.connection.send(self._reply, answer)

"""A delivery in a subscriber's hands."""

from nats.aio.msg import Msg

from sembus._client.session import Session
from sembus_core.nats.pull import metadata_of
from sembus_core.nats.streams import nanoseconds
from sembus_core.protocol.artifacts import ArtifactName
from sembus_core.protocol.deliveries import BURY, BuryRequest, DeliveryRecord
from sembus_core.protocol.durations import DurationLike, seconds
from sembus_core.protocol.teaching import TEACH, TeachRequest

_LONGEST_PAUSE = 60.0
_ERROR_LENGTH = 2000


class Delivery:
    """An artifact that matched. Until it is acknowledged, it comes again with the same `id`.

    It has the `artifact`, the name of its `subscription`, the number of this `attempt`, and why it matched:
    `score`, `scores`, `probability`, `passage` and `degraded`.
    """

    def __init__(self, session: Session, message: Msg, unanswered: dict[int, str]) -> None:
        self._record = record = DeliveryRecord.decode(message.data)
        place = metadata_of(message)
        self.id = record.id
        self.subscription = record.subscription
        self.artifact = record.artifact
        self.score = record.score
        self.scores = record.scores
        self.probability = record.probability
        self.passage = record.passage
        self.degraded = record.degraded
        self.attempt = place.attempt
        self._sequence = place.sequence
        self._reply = message.reply
        self._unanswered = unanswered
        self._answered = False
        self._session = session

    def __repr__(self) -> str:
        artifact = self.artifact
        return f"Delivery({self.subscription!r}, {artifact.type} {artifact.id!r}, score={self.score})"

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
        artifact = self.artifact
        name = ArtifactName(producer=artifact.producer, id=artifact.id)
        request = TeachRequest.checked(
            name=self.subscription, artifact=name, revision=artifact.revision, belongs=correct
        )
        await self._session.call(TEACH, request)

    async def _fail(self, error: BaseException, max_attempts: int, backoff: float) -> None:
        """Have it come again later, or after the last attempt move it to the dead queue."""
        if self.attempt < max_attempts:
            await self.nak(min(backoff * 2 ** min(self.attempt - 1, 32), _LONGEST_PAUSE))
            return
        reason = f"{type(error).__name__}: {error}".encode(errors="replace").decode()
        if len(reason) > _ERROR_LENGTH:
            reason = reason[: _ERROR_LENGTH - 1] + "…"
        await self._bury(reason)

    async def _give_up(self) -> bool:
        """Move it to the dead queue if the attempt before this one got no answer."""
        await self._bury(f"no answer to attempt {self.attempt - 1}: its worker was killed, hung or cut off")
        return True

    async def _bury(self, reason: str) -> None:
        request = BuryRequest(subscription=self.subscription, sequence=self._sequence, error=reason)
        await self._session.call(BURY, request)
        await self._answer(b"+TERM")

    async def _answer(self, answer: bytes) -> None:
        self._answered = True
        self._unanswered.pop(self._sequence, None)
        await self._session.connection.send(self._reply, answer)

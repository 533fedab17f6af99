"""What a worker tells the router of a delivery, beside the acknowledgements that the server itself takes."""

from typing import Annotated, NamedTuple, Self

from pydantic import Field

from sembus_core.limits import MAX_FETCH, MAX_PAYLOAD_BYTES
from sembus_core.protocol.artifacts import ArtifactName
from sembus_core.protocol.base import Empty, Endpoint, Message, Request
from sembus_core.protocol.deliveries import DeliveryRecord
from sembus_core.protocol.history import DeliveryState
from sembus_core.protocol.names import Name

MAX_REASON_CHARS = 2_000
MAX_ATTEMPTS_PER_REQUEST = 256
NOTE_TOPIC = "decline"

AckToken = Annotated[
    str,
    Field(
        pattern=r"^[0-9]{1,18}(\.[0-9]{1,20}){4}$",
        description="The five numbers after the subscription's name in the reply subject of the delivery",
    ),
]


class Token(NamedTuple):
    """What names one handing out of a delivery."""

    handouts: int
    sequence: int

    @classmethod
    def parse(cls, token: str) -> Self:
        handouts, sequence, _ = token.split(".", 2)
        return cls(int(handouts), int(sequence))


class HeldDelivery(Request):
    subscription: Name
    ack: AckToken


class FailRequest(HeldDelivery):
    error: str = Field(max_length=MAX_REASON_CHARS, description="For the dead queue")
    final: bool = Field(default=False, description="No further attempt could mend it")


class Failed(Message):
    state: DeliveryState | None = Field(description="`waiting` for a retry, or `dead`; null if it is gone")


class AttemptsRequest(Request):
    subscription: Name
    acks: list[AckToken] = Field(max_length=MAX_ATTEMPTS_PER_REQUEST)


class Attempts(Message):
    attempts: list[int | None] = Field(description="Null for one that is not to be handled any more")


class DeclineRequest(HeldDelivery):
    reason: str = Field(default="", max_length=MAX_REASON_CHARS)


class Declined(Message):
    to: str | None = Field(description="The subscription that has it now")


class DeclineNote(Message):
    """Stored format: a record of the log, which is erased with the artifact."""

    reason: str


class CancelRequest(Request):
    artifact: ArtifactName
    revision: int | None = Field(default=None, ge=1, description="By default the current one")


class Cancelled(Message):
    withdrawn: list[str] = Field(description="The subscriptions whose unfinished deliveries were taken back")
    routing: bool = Field(default=False, description="It is still being routed, and is cancelled after that")


class HoldingRequest(Request):
    sequences: dict[Name, Annotated[list[int], Field(max_length=MAX_FETCH)]] = Field(
        default_factory=dict, description="By subscription: the deliveries that the caller holds"
    )
    ack_waits: dict[Name, float] = Field(default_factory=dict, description="As the caller knows them")
    wait: float = Field(default=0, ge=0, le=30, description="Seconds to wait for news")


class Holding(Message):
    cancelled: list[tuple[str, int]] = Field(default_factory=list, description="Subscriptions and sequences")
    ack_waits: dict[str, float] = Field(default_factory=dict, description="Those that have changed")


class SentPart(HeldDelivery):
    attempt: int = Field(default=1, ge=1)
    index: int = Field(ge=0, description="From 0, which starts the answer again")
    text: str = Field(max_length=MAX_PAYLOAD_BYTES)


class SendRequest(Request):
    parts: list[SentPart]


FAIL = Endpoint("router", "fail", FailRequest, Failed, "Report that handling a delivery failed.")
ATTEMPTS = Endpoint("router", "attempts", AttemptsRequest, Attempts, "Number deliveries that came again.")
DECLINE = Endpoint("router", "decline", DeclineRequest, Declined, "Pass a delivery to the next member.")
CANCEL = Endpoint("router", "cancel", CancelRequest, Cancelled, "Withdraw an artifact's deliveries.")
HOLDING = Endpoint("router", "holding", HoldingRequest, Holding, "Hear which deliveries are cancelled.")
SEND = Endpoint("router", "send", SendRequest, Empty, "Stream parts of answers to their askers.")
DELIVERY = Endpoint("router", "delivery", HeldDelivery, DeliveryRecord, "Get a fetched delivery again.")

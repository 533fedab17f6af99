"""The artifact: one record that serves as message, document and note."""

import hashlib
import math
import operator
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from sembus_core.errors import InvalidInput, TooLarge
from sembus_core.filters import DECIMAL_FIELDS
from sembus_core.limits import MAX_DELAY_SECONDS, MAX_NESTING, MAX_THREAD_CHARS
from sembus_core.protocol.base import Endpoint, Message
from sembus_core.protocol.durations import seconds
from sembus_core.protocol.names import Address, Name, TypeName
from sembus_core.times import GivenTime, ZonedTime, in_utc

_ALWAYS_VALID = frozenset({str, int, bool, type(None)})


def listed(value: Any) -> Any:
    """One item stands for a list of it, so that a string is never read as its letters."""
    return [value] if isinstance(value, str | dict | Message) else value


def _as_object(payload: Any) -> Any:
    return {"text": payload} if isinstance(payload, str) else payload


UtcTime = Annotated[datetime, AfterValidator(in_utc)]
Unit = Annotated[float, Field(ge=0, le=1)]
NonEmpty = Annotated[str, Field(min_length=1)]
Id = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]
ThreadName = Annotated[Id, Field(max_length=MAX_THREAD_CHARS)]
Revision = Annotated[int, Field(ge=0, lt=2**63)]
Strings = Annotated[list[str], BeforeValidator(listed)]
Names = Annotated[list[Name], BeforeValidator(listed)]


class ArtifactName(Message):
    """The identity of an artifact."""

    producer: Name
    id: Id

    @property
    def ref(self) -> str:
        return ref_of(self.producer, self.id)


class Receipt(ArtifactName):
    """The log holds the artifact, at `revision`."""

    revision: int = Field(ge=0, lt=2**63)


def _named(value: Any) -> Any:
    """An artifact, a receipt or a hit stands for its name and revision."""
    value = getattr(value, "artifact", value)
    if isinstance(value, Artifact | ArtifactName):
        return {name: getattr(value, name, None) for name in Receipt.model_fields}
    return value


def _all_named(value: Any) -> Any:
    return [] if value is None else list(map(_named, value if isinstance(value, list | tuple) else [value]))


def _in_seconds(value: Any) -> Any:
    return None if value is None else seconds(value)


def _unless_set(description: str, default: Any = None, **limits: Any) -> Any:
    """A field that takes no room, and changes no key made from an artifact's content, until it is used."""
    limits |= {"default_factory": list} if default == [] else {"default": default}
    return Field(description=description, exclude_if=operator.not_, **limits)


def revision_condition(description: str) -> Any:
    """A field that takes no room until it is used. Here 0 is a value."""
    return Field(default=None, description=description, exclude_if=lambda revision: revision is None)


class Artifact(Message):
    """What an agent publishes. The bus fills in `producer` and `revision`, and an absent id or time."""

    model_config = ConfigDict(extra="forbid")

    type: TypeName
    payload: Annotated[dict[str, Any], BeforeValidator(_as_object)]
    producer: Name | None = None
    id: Id | None = None
    revision: int | None = None
    idempotency_key: Id | None = None
    created_at: GivenTime | None = None
    confidence: Unit = 0.5
    tags: Strings = Field(default_factory=list)
    correlation_id: Id | None = None
    visible_to: Names | None = None
    text_fields: Strings | None = None
    traceparent: str | None = Field(default=None, description="W3C trace context")
    origin: Name | None = Field(default=None, description="The producer's subscription that caused it")
    depth: int = Field(default=0, ge=0, description="How many handlers led to it")
    tracestate: str | None = _unless_set("W3C trace context")
    caused_by: Annotated[list[Receipt], BeforeValidator(_all_named)] = _unless_set("What led to it", [])
    supersedes: Annotated[list[ArtifactName], BeforeValidator(_all_named)] = _unless_set(
        "What it corrects", []
    )
    question: bool = _unless_set("Whether its producer waits for an answer", False)
    reply_to: Annotated[Receipt | None, BeforeValidator(_named)] = _unless_set("The question that it answers")
    deliver_at: ZonedTime | None = _unless_set("It is routed at this time")
    delay: Annotated[float | None, BeforeValidator(_in_seconds)] = _unless_set(
        "Seconds; the bus turns it into `deliver_at`, by its own clock", ge=0, le=MAX_DELAY_SECONDS
    )
    decimal_fields: Annotated[Strings, BeforeValidator(lambda paths: paths or [])] = _unless_set(
        "Paths whose text is a decimal number to filters", []
    )
    thread: ThreadName | None = _unless_set("The conversation that it is part of")
    thread_owner: Name | None = _unless_set("Of a handler's output: the agent that named the thread")
    to: Address | None = _unless_set("The member of a group that gets it, whatever its meaning")
    hold: bool = _unless_set("Of an answer: its member gets the thread's next message too", False)
    if_revision: Revision | None = revision_condition("Store it only if its id is at this revision; 0 if new")


class StoredArtifact(Artifact):
    """An artifact as it is read from the bus."""

    model_config = ConfigDict(extra="ignore")

    producer: Name
    id: Id
    revision: int
    # Earlier releases stored a bare client's time without a zone, and read it as UTC.
    created_at: UtcTime
    deliver_at: UtcTime | None = _unless_set("It is routed at this time")

    def is_visible_to(self, agent: str) -> bool:
        return self.visible_to is None or agent == self.producer or agent in self.visible_to

    @property
    def thread_key(self) -> str | None:
        """Tells its thread from another agent's of the same name, and holds none of that name."""
        if self.thread is None:
            return None
        return ref_of(self.thread_owner or self.producer, self.thread)

    def envelope(self) -> dict[str, Any]:
        """What filters see under the names that start with `@`."""
        envelope = {
            "@type": self.type,
            "@producer": self.producer,
            "@id": self.id,
            "@tags": self.tags,
            "@confidence": self.confidence,
            "@created_at": self.created_at,
            "@correlation_id": self.correlation_id,
        }
        if self.caused_by:
            envelope["@caused_by"] = [cause.id for cause in self.caused_by]
        if self.thread:
            envelope["@thread"] = self.thread
        if self.decimal_fields:
            envelope[DECIMAL_FIELDS] = self.decimal_fields
        return envelope


PUBLISH_IF = Endpoint(
    "router", "publish_if", Artifact, Receipt, "Store an artifact, if its id is at `if_revision`."
)


def digest(text: str) -> str:
    """Stored format: the first half of the SHA-256 of the UTF-8 text, in hexadecimal."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def ref_of(producer: str, id: str) -> str:
    """A short stand-in for an identity, which may outlive the artifact because it holds none of its text."""
    return ref_of_digest(producer, digest(id))


def ref_of_digest(producer: str, id_digest: str) -> str:
    return digest(f"{producer}.{id_digest}")


def check_payload(value: Any, depth: int = 1) -> bool:
    """Refuse what JSON cannot carry, or what readers could not walk. Say whether it holds a Decimal."""
    decimals = False
    if depth > MAX_NESTING:
        raise TooLarge(f"the payload is nested more than {MAX_NESTING} levels deep; flatten it")
    for item in value.values() if isinstance(value, dict) else value:
        if type(item) in _ALWAYS_VALID:
            continue
        if isinstance(item, (dict, list, tuple)):  # a union would be built anew for each item
            decimals |= check_payload(item, depth + 1)
        elif isinstance(item, Decimal):
            decimals = True
        elif isinstance(item, float) and not math.isfinite(item):
            raise InvalidInput("the payload holds NaN or an infinite number; use null or text instead")
    return decimals

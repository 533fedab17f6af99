"""Requests to the cortex in the retrieval service, and the events that it writes to the log."""

import secrets
from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from sembus_core.cortex import AgentState, CortexSettings, CortexState, TransferType
from sembus_core.cortex.aggregation import Aggregation
from sembus_core.cortex.attention import ATTENTION_DIM
from sembus_core.cortex.settings import as_influence
from sembus_core.cortex.vectors import Vector
from sembus_core.errors import InvalidInput
from sembus_core.limits import MAX_QUERY_CHARS
from sembus_core.protocol.artifacts import StoredArtifact, Unit, UtcTime
from sembus_core.protocol.base import Empty, Endpoint, Message, Request
from sembus_core.protocol.consensus import Changed
from sembus_core.protocol.names import Name
from sembus_core.times import GivenTime

TOPIC = "cortex"

Key = Annotated[
    Name, Field(default_factory=lambda: secrets.token_hex(12), description="A repeat has no second effect")
]
Influence = Annotated[float, BeforeValidator(as_influence)]


class Binary(Message):
    """Its bytes are base64 on the wire."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class Configuration(Message, CortexSettings):
    """The cortex's settings."""

    model_config = ConfigDict(extra="forbid")


class State(Message, CortexState):
    """What the team is working on."""


class OneState(Message):
    state: AgentState


class AgentRequest(Request):
    agent: Name


class InfluenceRequest(Request):
    agent: Name
    weight: Influence


class ObserveRequest(Request):
    text: str | None = Field(default=None, max_length=MAX_QUERY_CHARS)
    vector: Vector | None = None
    global_feedback: Vector | None = None
    key: Key

    @model_validator(mode="after")
    def _one_input(self) -> "ObserveRequest":
        if (self.text is None) == (self.vector is None) or not (self.text is None or self.text.strip()):
            raise InvalidInput("an input is either text that is not blank or a vector; pass one of them")
        return self


class StateRequest(Request):
    aggregation: Aggregation = "attention"
    at: GivenTime | None = Field(default=None, description="When idleness is judged; by default now")


class FeedbackRequest(StateRequest):
    agent: Name


class Feedback(Message):
    vector: Vector


class Context(Message):
    text: str


class WhoKnowsRequest(Request):
    query: str = Field(min_length=1, max_length=MAX_QUERY_CHARS)
    limit: int = Field(default=10, ge=1, le=100)


class Expert(Message):
    """An agent, and its artifact that is closest to a query."""

    agent: str
    score: float
    artifact: StoredArtifact


class Experts(Message):
    experts: list[Expert]


class FitRequest(Request):
    attention_dim: int = Field(default=ATTENTION_DIM, ge=1, le=1024)


class SavedProjections(Binary):
    data: bytes | None = Field(description="An .npz file; None is the identity")


class Packet(Request):
    packet: str = Field(description="The JSON that StateVectorPacket.serialize() gives")


class Received(Message):
    packet: str | None = None
    sequence: int = 0


class AckRequest(Request):
    sequence: int = Field(ge=1, lt=2**63)


def _endpoint(name: str) -> tuple[str, str]:
    return "retrieval", f"cortex_{name}"


CONFIGURE = Endpoint(*_endpoint("configure"), Configuration, Empty, "Replace the cortex's settings.")
SETTINGS = Endpoint(*_endpoint("settings"), Empty, Configuration, "Show the cortex's settings.")
REGISTER = Endpoint(*_endpoint("register"), AgentRequest, Changed, "Add an agent to the cortex.")
REMOVE = Endpoint(*_endpoint("remove"), AgentRequest, Changed, "Drop an agent and its state.")
INFLUENCE = Endpoint(*_endpoint("influence"), InfluenceRequest, Empty, "Set an agent's influence.")
OBSERVE = Endpoint(*_endpoint("observe"), ObserveRequest, OneState, "Give the caller's state one input.")
STATE = Endpoint(*_endpoint("state"), StateRequest, State, "Show what the team is working on.")
FEEDBACK = Endpoint(*_endpoint("feedback"), FeedbackRequest, Feedback, "The other agents' aggregate.")
CONTEXT = Endpoint(*_endpoint("context"), StateRequest, Context, "Describe the team for a system prompt.")
WHO_KNOWS = Endpoint(*_endpoint("who_knows"), WhoKnowsRequest, Experts, "Rank agents on a query.")
FIT = Endpoint(*_endpoint("fit"), FitRequest, SavedProjections, "Fit attention on the agents' inputs.")
LOAD = Endpoint(*_endpoint("load"), SavedProjections, Empty, "Replace attention's projections.")
PROJECTIONS = Endpoint(*_endpoint("projections"), Empty, SavedProjections, "Get attention's projections.")
SEND = Endpoint(*_endpoint("send"), Packet, Empty, "Store a packet for its target.")
RECEIVE = Endpoint(*_endpoint("receive"), Empty, Received, "Show the caller's oldest packet.")
ACK = Endpoint(*_endpoint("ack"), AckRequest, Empty, "Drop a packet that the caller has received.")
APPLY = Endpoint(*_endpoint("apply"), Packet, OneState, "Apply a packet to its target's state.")


class CortexChange(Binary):
    """Stored format: the body of an event on the cortex's topic. A later version is not read at all."""

    version: Literal[1] = 1


class StoredSettings(Message):
    max_instances: int = Field(ge=1)
    enable_feedback: bool
    feedback_strength: Unit
    min_coherence_threshold: Unit
    idle_after: float = Field(gt=0)
    beta_global: float = Field(ge=0)


class Configured(CortexChange):
    change: Literal["configure"] = "configure"
    settings: StoredSettings


class Registered(CortexChange):
    change: Literal["register"] = "register"
    agent: Name


class Removed(CortexChange):
    change: Literal["remove"] = "remove"
    agent: Name


class Influenced(CortexChange):
    change: Literal["influence"] = "influence"
    agent: Name
    weight: float = Field(gt=0)


class Observed(CortexChange):
    """An observation or an applied packet. Text is not kept, only vectors: little-endian float64."""

    change: Literal["observe"] = "observe"
    agent: Name
    key: str
    kind: TransferType
    model: str | None
    vector: bytes
    feedback: bytes | None = None
    at: UtcTime | None = Field(default=None, description="Overrides the log's time, to import history")


class Projected(CortexChange):
    change: Literal["project"] = "project"
    data: bytes | None


AnyChange = Annotated[
    Configured | Registered | Removed | Influenced | Observed | Projected, Field(discriminator="change")
]

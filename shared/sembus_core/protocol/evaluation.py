"""The request that routes rows as a group would, and delivers nothing."""

from pydantic import Field

from sembus_core.protocol.artifacts import Artifact
from sembus_core.protocol.base import Endpoint, Message, Request
from sembus_core.protocol.deliveries import Check
from sembus_core.protocol.groups import ConfigureGroup
from sembus_core.protocol.names import Name, TypeName
from sembus_core.protocol.reviews import Member
from sembus_core.protocol.routes import Route

MAX_TRIED_ROWS = 2_000


class Routes(Request):
    """What differs from the live group."""

    members: list[Route] = Field(default_factory=list, description="Tried as if they had been applied")
    settings: ConfigureGroup | None = None
    ended: list[Member] = Field(default_factory=list, description="Members that are left out")


class TriedRow(Request):
    artifact: Artifact = Field(description="Those of one `thread` are a conversation, in their order")
    reply: str | None = Field(default=None, description="In a conversation: the answer that it got")


class EvaluateRequest(Request):
    group: Name
    rows: list[TriedRow] = Field(default_factory=list, max_length=MAX_TRIED_ROWS)
    routes: Routes = Field(default_factory=Routes)

    def encode(self) -> bytes:
        """A declaration keeps the examples that it leaves out, so those must not turn into empty lists."""
        return self.model_dump_json(exclude_unset=True).encode()


class Outcome(Message):
    members: list[str] = Field(description="Who would get it; none if the group refuses it")
    score: float | None = Field(description="Of the member that took it, or else of the nearest")
    probability: float | None
    check: Check | None = Field(description="What decided for that member")
    is_example: bool = Field(description="The group was given this very text, so it tests nothing")


class Evaluated(Message):
    """A member is named NAME, or AGENT/NAME where two agents' members share a name."""

    members: list[str]
    types: list[TypeName] | None = Field(description="What the members take; null for every type")
    fallback: str | None
    judge: str | None = Field(description="It is not asked")
    outcomes: list[Outcome] = Field(description="One for each row")


EVALUATE = Endpoint(
    "router", "evaluate", EvaluateRequest, Evaluated, "Route rows as a group would; deliver nothing."
)

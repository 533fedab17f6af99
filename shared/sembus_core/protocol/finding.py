"""Finding artifacts by what was recorded of their deliveries."""

from typing import Literal

from pydantic import Field

from sembus_core.protocol.base import Endpoint
from sembus_core.protocol.history import MAX_TRACES, DeliveryState
from sembus_core.protocol.names import Address
from sembus_core.protocol.reading import ArtifactPage, Selection


class FindRequest(Selection):
    """One delivery must have both `went_to` and `state`. Only those count that a trace shows the caller."""

    went_to: Address | None = Field(default=None, description="A subscription's name, or AGENT/NAME")
    state: DeliveryState | Literal["unmatched"] | None = None
    limit: int = Field(
        default=25, ge=1, le=MAX_TRACES, description="A page may have fewer, and not be the last"
    )
    cursor: str | None = Field(default=None, pattern=r"^[0-9]{1,18}$", description="From the page before")


FIND = Endpoint(
    "router",
    "find",
    FindRequest,
    ArtifactPage,
    "List artifacts by who got them and how that went, newest first.",
)

"""An operator's declaration of another agent's subscription."""

from pydantic import Field

from sembus_core.limits import MAX_EXAMPLES
from sembus_core.protocol.base import Endpoint, Request
from sembus_core.protocol.names import Name
from sembus_core.protocol.subscriptions import SubscriptionInfo, SubscriptionSpec
from sembus_core.protocol.teaching import TextTeaching


class OwnedSpec(Request):
    spec: SubscriptionSpec
    agent: Name | None = Field(default=None, description="By default the caller; another's for operators")

    def encode(self) -> bytes:
        """A declaration keeps the examples that it leaves out, so those must not turn into empty lists."""
        return self.model_dump_json(exclude_unset=True).encode()


class Route(OwnedSpec):
    """A subscription as a file has it."""

    taught: list[TextTeaching] = Field(default_factory=list, max_length=MAX_EXAMPLES)


SUBSCRIBE_FOR = Endpoint(
    "router", "subscribe_for", OwnedSpec, SubscriptionInfo, "Declare another agent's subscription."
)

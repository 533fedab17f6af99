"""How the services are doing, and how far they have come."""

from pydantic import Field

from sembus_core.protocol.base import Empty, Endpoint, Message, Request
from sembus_core.protocol.names import SERVICES


class ShareStatus(Message):
    """A part of the subscriptions, which one router routes at a time."""

    share: int
    router: str | None = Field(description="The replica that holds it")
    subscriptions: int
    lag: int = Field(description="Records of the log that its slowest subscription has yet to work through")


class ServiceStatus(Message):
    service: str
    version: str
    ready: bool
    reason: str | None = Field(default=None, description="Why it is not ready")
    semantic: bool = Field(default=True, description="False on a bus that runs without an embedder")
    lag: int = Field(default=0, description="Records of the log that it has yet to work through")
    unreadable: list[str] = Field(default_factory=list, description="The first records that it cannot read")
    shares: list[ShareStatus] = Field(default_factory=list, description="From a router: who routes what")


class ProgressRequest(Request):
    position: int | None = Field(default=None, ge=0, description="A log sequence; by default the log's end")
    wait: float = Field(default=0, ge=0, le=10, description="Seconds to wait for it")


class Progress(Message):
    position: int = Field(description="The sequence that was waited for")
    lagging: str | None = Field(default=None, description="What has not reached it, and why; null if all has")


STATUS = {
    name: Endpoint(name, "status", Empty, ServiceStatus, "Say whether this service is ready.")
    for name in SERVICES
}
ROUTER_PROGRESS = Endpoint("router", "progress", ProgressRequest, Progress, "Wait until the log is routed.")
ROUTER_READING = Endpoint(
    "router",
    "reading",
    ProgressRequest,
    Progress,
    "Wait until the log is read, between steps of a burst.",
)
RETRIEVAL_PROGRESS = Endpoint(
    "retrieval", "progress", ProgressRequest, Progress, "Wait until the log is indexed."
)

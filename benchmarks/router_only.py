"""A bus with a router and no other service, for figures that need no model."""

from itertools import islice

from benchmarks.load import running
from sembus_core.protocol.progress import ROUTER_PROGRESS, ProgressRequest


def router_only():
    return running(["router"], SEMBUS_EMBEDDER="none")


async def routed(bus):
    """`settle` for a bus that runs no retrieval."""
    request = ProgressRequest(wait=5)
    while (progress := await bus._session.call(ROUTER_PROGRESS, request)).lagging:
        request = ProgressRequest(position=progress.position, wait=5)


async def fill(bus, artifacts):
    """Publish any number in constant memory, and wait until they are routed."""
    artifacts = iter(artifacts)
    while part := list(islice(artifacts, 20_000)):
        await bus.publish_many(part)
        await routed(bus)

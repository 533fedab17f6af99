"""The latest artifacts that subscriptions could learn from."""

from collections.abc import AsyncGenerator, Sequence

from sembus_core.log import LogReader, Published
from sembus_core.log.listing import Listing
from sembus_core.protocol.reading import Selection
from sembus_router.subscriptions.state import Subscription


async def unlabelled(
    log: LogReader, subscriptions: Sequence[Subscription]
) -> AsyncGenerator[list[Published]]:
    """Current revisions of their types that none of them was taught, newest first."""
    taught = {teaching.ref for each in subscriptions for teaching in each.teachings}
    types = None
    if all(each.spec.type for each in subscriptions):
        types = sorted({type for each in subscriptions for type in each.spec.type or ()})
    # Not validated: the limit on the types of a request does not bind a group.
    listing = Listing(log, Selection.model_construct(type=types, where=None), None, log.position)
    async for window in listing.windows(backwards=True):
        found = ((row.ref.hex(), artifact) for row, artifact in window.found)
        yield [Published(artifact.revision, ref, artifact) for ref, artifact in found if ref not in taught]

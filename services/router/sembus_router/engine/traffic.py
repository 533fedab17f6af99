"""The latest artifacts that subscriptions could learn from."""

from collections.abc import AsyncGenerator, Collection, Sequence

from sembus_core.log import LogReader, Published
from sembus_router.subscriptions.state import Subscription

_STRETCH = 4096  # records that are read, and turned round, at a time
_PAGE = 512


async def unlabelled(
    log: LogReader, subscriptions: Sequence[Subscription]
) -> AsyncGenerator[list[Published]]:
    """Current revisions of their types that none of them was taught, newest first."""
    taught = {teaching.ref for each in subscriptions for teaching in each.teachings}
    types: Collection[str] | None = None
    if all(each.spec.type for each in subscriptions):
        types = frozenset(type for each in subscriptions for type in each.spec.type or ())
    for end in range(log.position, 0, -_STRETCH):
        entries = [
            entry
            async for page in log.pages(max(0, end - _STRETCH), end, types)
            for entry in page.entries
            if isinstance(entry, Published)
            and entry.ref not in taught
            and log.current(entry.ref) == entry.artifact.revision
        ]
        entries.reverse()
        for start in range(0, len(entries), _PAGE):
            yield entries[start : start + _PAGE]

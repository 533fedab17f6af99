"""Which artifacts are routed later than they were stored."""

from sembus_core.log.entries import Published
from sembus_core.nats.streams import nanoseconds


def due_ns(entry: Published) -> int | None:
    """When it is to be routed, if that is later than it was stored."""
    if entry.brief.deliver_at is None:
        return None
    due = nanoseconds(entry.brief.deliver_at.timestamp())
    return due if due > entry.time_ns else None

"""Which of an artifact's deliveries a search by recipient and state can mean. No I/O."""

from collections.abc import Callable, Sequence

from sembus_router.delivery.states import RecordedDelivery, deliveries_in
from sembus_router.history.picks import is_listener
from sembus_router.history.rows import Delivered, Ended, Queued, Timed

# A delivery comes to these only by a row that says so, which spares asking the server about the others.
_RECORDED_ENDS = ("dead", "expired", "rerouted", "declined", "cancelled")


def candidates(
    rows: Sequence[Timed], is_wanted: Callable[[int], bool], state: str | None
) -> list[RecordedDelivery]:
    """The deliveries to wanted subscriptions that may be in the state."""
    if state in _RECORDED_ENDS and not any(isinstance(row, Ended) and row.state == state for _, row in rows):
        return []
    if not any(isinstance(row, Delivered) and is_wanted(row.subscription) for _, row in rows):
        return []
    return [each for each in deliveries_in(rows) if is_wanted(each.origin.subscription)]


def is_unmatched(rows: Sequence[Timed]) -> bool:
    """Whether it came to the queue `unmatched`, and nobody has been given it since."""
    unmatched = False
    for _, row in rows:
        if isinstance(row, Queued):
            unmatched = row.queue == "unmatched"
        elif isinstance(row, Delivered) and not is_listener(row):
            unmatched = False
    return unmatched

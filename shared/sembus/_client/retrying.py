"""What a handler raises to be called again later."""

from sembus_core.errors import InvalidInput
from sembus_core.protocol.durations import DurationLike, seconds


class RetryAfter(Exception):
    """Raise it in a handler to have the delivery come again after `delay`. That uses no attempt."""

    def __init__(self, delay: DurationLike) -> None:
        """Say how long to wait.

        Args:
            delay: Seconds, or a `timedelta`.

        Raises:
            InvalidInput: The delay is negative.
        """
        self.seconds = seconds(delay)
        if not 0 <= self.seconds < 2**32:
            raise InvalidInput("RetryAfter takes the seconds to wait, 0 or more")
        super().__init__(f"try again after {self.seconds:g} s")

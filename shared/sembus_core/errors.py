"""Errors of the bus. A code is stable, and is the same in Python, over NATS and over HTTP."""

from collections.abc import Iterable
from typing import Any, ClassVar

__all__ = [
    "Conflict",
    "Forbidden",
    "InvalidInput",
    "NoAnswer",
    "NoMatch",
    "NotFound",
    "Overloaded",
    "SembusError",
    "SettleTimeout",
    "StoreFull",
    "TooLarge",
    "Unavailable",
]


class SembusError(Exception):
    """The base of all errors. The message is one line, with the cause and the remedy."""

    code: ClassVar[str] = "internal"


class InvalidInput(SembusError, ValueError):
    """The request is wrong, and nothing was changed."""

    code = "invalid_input"


class TooLarge(InvalidInput):
    """The request is past a stated limit."""

    code = "too_large"


class NotFound(SembusError):
    """What the request names does not exist, or the caller may not see it."""

    code = "not_found"


class Forbidden(SembusError):
    """The caller may not do this."""

    code = "forbidden"


class Conflict(SembusError):
    """Another writer came first, and nothing was changed. Read again, and then write again."""

    code = "conflict"


class Unavailable(SembusError):
    """The server or a service did not answer. Trying again later may work."""

    code = "unavailable"


class Overloaded(Unavailable):
    """The caller has too many requests in flight."""

    code = "overloaded"


class StoreFull(SembusError):
    """The server has no room, and refuses new writes rather than drop old ones."""

    code = "store_full"


class SettleTimeout(SembusError, TimeoutError):
    """A stage has not caught up with the log in time. The message names it."""

    code = "settle_timeout"


class NoMatch(SembusError):
    """A question matched no subscription. `near_misses` has those that came closest."""

    code = "no_match"

    def __init__(self, message: str, near_misses: Iterable[Any] = ()) -> None:
        super().__init__(message)
        self.near_misses = list(near_misses)


class NoAnswer(SembusError):
    """All who took a question failed or finished without an answer, or the time ran out."""

    code = "no_answer"

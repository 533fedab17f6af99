"""How large a filter may be. Every artifact pays for every filter, so each bound caps that cost."""

from sembus_core.errors import TooLarge

MAX_DEPTH = 32  # objects and lists inside one another, and parts of a path
MAX_VALUES = 20_000  # JSON values of any kind, so also the longest $in
MAX_CHARACTERS = 500_000  # in all keys and strings together
MAX_CONDITIONS = 1_000
MAX_PATTERNS = 32
MAX_PATTERN_LENGTH = 2_000
MAX_PATTERN_MEMORY = 2 << 20  # bytes that RE2 may use for one pattern
MAX_WORDS = 100  # in one $text


class Usage:
    """Counts what one filter uses against the limits."""

    def __init__(self) -> None:
        self._used: dict[str, int] = {}

    def add(self, what: str, amount: int, limit: int) -> None:
        self._used[what] = self._used.get(what, 0) + amount
        if self._used[what] > limit:
            raise TooLarge(f"the filter has more than {limit:,} {what}; simplify or split it")

"""Which share a subscription belongs to. Checkpoints rest on this, so it is part of the stored format.

Subscriptions of one type keep together, so that an artifact is read and embedded by few routers.
"""

from collections import Counter

SHARES = 16
_SPREAD_UNITS = 4  # the first units get a share each, so that a small bus uses several routers too
_UNITS_TOGETHER = 32  # of one type in one share; further ones go to the emptiest


class Shares:
    def __init__(self) -> None:
        self.sizes = [0] * SHARES  # the number of subscriptions in each
        self._placed: dict[str | None, Counter[int]] = {}  # by first type
        self._wanting: dict[str | None, set[int]] = {}  # the shares that have ever wanted a type
        self._homes: dict[str, tuple[int, int]] = {}  # by type: when it was first wanted, and by which share

    def choose(self, types: list[str] | None) -> int:
        placed = self._placed.setdefault(types[0] if types else None, Counter())
        roomy = [share for share in sorted(placed) if min(placed[share], self.sizes[share]) < _UNITS_TOGETHER]
        if sum(self.sizes) < _SPREAD_UNITS or not roomy:
            roomy = list(range(SHARES))
        share = min(roomy, key=lambda number: self.sizes[number])
        placed[share] += 1
        return share

    def want(self, share: int, types: list[str] | None, sequence: int) -> None:
        for type in [*types] if types else [None]:
            self._wanting.setdefault(type, set()).add(share)
            if type:
                self._homes.setdefault(type, (sequence, share))

    def wanting(self, type: str) -> set[int]:
        return self._wanting.get(type, set()) | self._wanting.get(None, set())

    def home(self, type: str, sequence: int) -> int:
        """The share that decides whether an artifact at that place in the log was unmatched."""
        since, share = self._homes.get(type, (0, 0))
        return share if sequence > since else 0

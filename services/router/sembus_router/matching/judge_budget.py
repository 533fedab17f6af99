"""Which of a group's messages are worth a question to its judge, within its share of the traffic."""

from collections import deque
from collections.abc import Sequence

import numpy as np

_WINDOW = 1_000  # messages that a new one's doubt is ranked among, and over which credit is saved up


class JudgeBudget:
    """Of n messages, at most `share` times n are asked about, rounded up."""

    def __init__(self) -> None:
        self._credit = 0.0
        self._doubts: deque[float] = deque(maxlen=_WINDOW)

    def choose(self, doubts: Sequence[float], share: float) -> list[int]:
        """The positions of those to ask about, the most doubtful first. A doubt of 0 is never asked about."""
        self._doubts.extend(doubts)
        self._credit = min(self._credit, share * _WINDOW) + share * len(doubts)
        if self._credit <= 1e-9 or not any(doubts):
            return []
        # Credit that was saved lowers the bar, and without any the bar is the share's own.
        wanted = min(share + max(self._credit - share * len(doubts), 0) / len(self._doubts), 1)
        bar = np.quantile(self._doubts, 1 - wanted, method="lower")
        chosen = []
        for position in sorted(range(len(doubts)), key=lambda position: -doubts[position]):
            if self._credit <= 1e-9 or not doubts[position] or doubts[position] < bar:
                break
            self._credit -= 1
            chosen.append(position)
        return chosen

"""Counting the votes on one proposal, in exact fractions."""

from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction

from sembus_core.protocol.consensus import ConsensusLevel, Status

# Each level's bar, and whether reaching it is enough. The adaptive one falls with the team's coherence.
_BARS = {
    ConsensusLevel.SIMPLE_MAJORITY: (Fraction(1, 2), False),
    ConsensusLevel.QUALIFIED_MAJORITY: (Fraction(2, 3), True),
    ConsensusLevel.UNANIMOUS: (Fraction(1), True),
    ConsensusLevel.WEIGHTED_VOTE: (Fraction(1, 2), False),
    ConsensusLevel.ADAPTIVE_THRESHOLD: (Fraction(3, 4), False),
}


class Pool:
    """Voters and their weights. It never changes, so proposals share it."""

    def __init__(self, written: Mapping[str, str], influences: Mapping[str, Decimal] | None = None) -> None:
        self.written = dict(written)
        self.weights = {
            voter: Fraction(weight) * Fraction((influences or {}).get(voter, 1))
            for voter, weight in written.items()
        }
        self.total = sum(self.weights.values(), Fraction(0))


class Tally:
    __slots__ = ("_inclusive", "_no", "_yes", "bar", "pool", "status", "votes")

    def __init__(self, pool: Pool, level: ConsensusLevel, coherence: Fraction) -> None:
        self.pool = pool
        self.bar, self._inclusive = _BARS[level]
        if level is ConsensusLevel.ADAPTIVE_THRESHOLD:
            self.bar -= coherence / 4
        self.status: Status = "open"
        self.votes: dict[str, bool] = {}
        self._yes = Fraction(0)
        self._no = Fraction(0)

    @property
    def ratio(self) -> Fraction:
        return self._yes / self.pool.total

    def awaits(self, voter: str) -> bool:
        """Once this is false it stays false."""
        return self.status == "open" and voter in self.pool.weights and voter not in self.votes

    def cast(self, voter: str, approve: bool) -> None:
        if not self.awaits(voter):
            return
        self.votes[voter] = approve
        if approve:
            self._yes += self.pool.weights[voter]
            if self._passes(self._yes):
                self.status = "accepted"
        else:
            self._no += self.pool.weights[voter]
            if not self._passes(self.pool.total - self._no):
                self.status = "rejected"

    def _passes(self, weight: Fraction) -> bool:
        needed = self.bar * self.pool.total
        return weight >= needed if self._inclusive else weight > needed

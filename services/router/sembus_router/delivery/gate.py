"""Which of a subscription's deliveries may be handed out next. No I/O.

A thread has one turn, which its unfinished delivery keeps, also while it waits for a retry. The limits count
a copy from the moment that it is let through, because workers pull without asking the router.
"""

import heapq
import math
from collections import Counter, deque
from typing import NamedTuple

from sembus_core.protocol.rates import Rate, rate_of
from sembus_core.protocol.subscriptions import SubscriptionSpec


class Held(NamedTuple):
    """A delivery that is held back. The earliest artifact goes first."""

    revision: int
    sequence: int  # in the stream of held deliveries
    thread: str  # empty if it is in none


class Gate:
    def __init__(self) -> None:
        self.rate: Rate | None = None
        self.max_in_flight: int | None = None
        self.out: dict[int, str] = {}  # the unfinished copies, by sequence, each with its thread
        self.untaken: set[int] = set()  # those that no worker is known to have taken
        self._resting: set[int] = set()  # those that were handed back, and so are not in flight
        self._storing = 0  # let through, and not yet stored
        self._taken_at: deque[float] = deque()  # within the rate's period
        self._turns: Counter[str] = Counter()  # by thread; more than one only after a crash
        self._behind: dict[str, list[Held]] = {}  # by thread: a heap of those that wait for its turn
        self._ready: list[Held] = []  # a heap of those that have their turn, and wait for room

    @property
    def has_ready(self) -> bool:
        return bool(self._ready)

    @property
    def has_held(self) -> bool:
        return bool(self._ready or self._behind)

    @property
    def capacity(self) -> float:
        """The most copies that it lets wait in the subscription's stream."""
        return min(self.max_in_flight or math.inf, self.rate.deliveries if self.rate else math.inf)

    def admit(self, thread: str, now: float) -> bool:
        """Let a new delivery through, if it need not be held back. `stored` must follow."""
        if thread in self._turns or self._ready or self._room(now) < 1:
            return False
        self._take_turn(thread)
        self._storing += 1
        return True

    def hold(self, held: Held) -> None:
        if held.thread in self._turns:
            heapq.heappush(self._behind.setdefault(held.thread, []), held)
        else:
            self._take_turn(held.thread)
            heapq.heappush(self._ready, held)

    def release(self, now: float, most: int) -> list[Held]:
        """Let held deliveries through, as far as there is room. `stored` must follow for each."""
        count = int(max(min(self._room(now), len(self._ready), most), 0))
        self._storing += count
        return [heapq.heappop(self._ready) for _ in range(count)]

    def stored(self, sequence: int, thread: str) -> None:
        """What was let through has this sequence; 0 if it was withdrawn or forgotten meanwhile."""
        self._storing -= 1
        if sequence and sequence not in self.out:
            self.out[sequence] = thread
            self.untaken.add(sequence)
        else:
            self._pass_turn(thread)

    def found(self, sequence: int, thread: str) -> None:
        """An unfinished copy that was stored before this gate was made."""
        self._take_turn(thread)
        self._storing += 1
        self.stored(sequence, thread)

    def taken(self, sequence: int, now: float) -> None:
        """A worker took the copy, at this time or before."""
        if sequence in self.untaken:
            self.untaken.remove(sequence)
            self.count_handout(now)

    def count_handout(self, time: float) -> None:
        if self.rate:
            self._taken_at.append(time)

    def rest(self, sequence: int) -> None:
        if sequence in self.out:
            self._resting.add(sequence)

    def finish(self, sequence: int) -> None:
        if sequence in self.out:
            self.untaken.discard(sequence)
            self._resting.discard(sequence)
            self._pass_turn(self.out.pop(sequence))

    def seconds_until_room(self, now: float) -> float:
        """When time alone next makes room."""
        if self.rate and self._taken_at:
            return max(self._taken_at[0] + self.rate.period - now, 0)
        return math.inf

    def _room(self, now: float) -> float:
        room = math.inf
        if self.max_in_flight:
            room = self.max_in_flight - self._storing - len(self.out) + len(self._resting)
        if self.rate:
            while self._taken_at and self._taken_at[0] + self.rate.period <= now:
                self._taken_at.popleft()
            room = min(room, self.rate.deliveries - self._storing - len(self.untaken) - len(self._taken_at))
        return room

    def _take_turn(self, thread: str) -> None:
        if thread:
            self._turns[thread] += 1

    def _pass_turn(self, thread: str) -> None:
        if not thread:
            return
        if self._turns[thread] > 1:
            self._turns[thread] -= 1
        elif thread in self._behind:
            behind = self._behind[thread]
            heapq.heappush(self._ready, heapq.heappop(behind))
            if not behind:
                del self._behind[thread]
        else:
            del self._turns[thread]


def gate_for(spec: SubscriptionSpec) -> Gate:
    gate = Gate()
    gate.rate = rate_of(spec.rate_limit) if spec.rate_limit else None
    gate.max_in_flight = spec.max_in_flight
    return gate

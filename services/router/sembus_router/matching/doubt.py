"""Which artifacts a person's answer would teach most about."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sembus_router.matching.matcher import Decision
from sembus_router.matching.scored import Scored

_CLOSE = 0.1  # to the threshold
_UNMATCHED = 0.5
_LEAST = 0.1
_REPEAT = 0.7  # what is left of a doubt for each one about the same subscription that comes before it


class Doubt(NamedTuple):
    worth: float
    about: int  # the likeliest subscription's id


def doubt_of(decisions: Sequence[Decision]) -> Doubt | None:
    """`decisions` are those made on meaning, the likeliest first. None where the bus is sure."""
    best = next((each for each in decisions if each.matched), decisions[0])
    rivals = (each for each in decisions if each is not best and each.rule.trained is best.rule.trained)
    runner_up = max((each.probability or 0 for each in rivals), default=1e-9)
    worth = worth_of(best, best.matched, runner_up)
    return None if worth is None else Doubt(worth, best.rule.subscription.id)


def worth_of(best: Decision | Scored, matched: bool, runner_up: float) -> float | None:
    """Of asking about the likeliest member's decision. `runner_up` is the next member's probability."""
    score = best.score or 0
    threshold = best.threshold or 0
    if best.check == "counter_examples" and score >= threshold:
        return None  # somebody has said so
    worth = _UNMATCHED * (1 - abs(score - threshold) / _CLOSE)
    if best.probability is not None:
        worth = max(worth, 1 - best.probability + runner_up)
    if not matched:
        # What is far from everybody is probably nobody's, and an answer about it settles little else.
        return max(worth, _UNMATCHED) * (min(score / threshold, 1) if threshold else 1) ** 2
    return None if worth < _LEAST else worth


def in_order(doubts: Sequence[Doubt]) -> list[int]:
    """Positions, the most worth asking first, spread over the subscriptions."""
    earlier = Counter[int]()
    worth = {}
    for position in sorted(range(len(doubts)), key=lambda position: -doubts[position].worth):
        worth[position] = doubts[position].worth * _REPEAT ** earlier[doubts[position].about]
        earlier[doubts[position].about] += 1
    return sorted(worth, key=lambda position: -worth[position])

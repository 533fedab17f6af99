"""Estimating a group's accuracy from the random sample that people reviewed. No I/O."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from sembus_core.protocol.quality import Accuracy

_Z = 1.96  # for 95%
_DIGITS = 6  # so that an interval can end at exactly 0 or 1


class Checked(NamedTuple):
    """A routing that a reviewer has answered for."""

    revision: int
    draw: int  # its place in the random sample
    answered: int  # the answer's sequence in the log
    sampled: bool
    is_right: bool


def accuracy_of(checked: Iterable[Checked]) -> Accuracy | None:
    """From the sampled ones, and from those that the sample passed over because they had an answer already.

    Those are the hard cases, so leaving them out would flatter the group.
    """
    outcomes = []
    passed_until = 0  # the latest answer in the sample, among those that were drawn later than this one
    for each in sorted(checked, key=lambda each: -each.draw):
        if each.sampled:
            passed_until = max(passed_until, each.answered)
        if each.sampled or each.revision < passed_until:
            outcomes.append(each.is_right)
    return wilson(sum(outcomes), len(outcomes)) if outcomes else None


def wilson(right: int, total: int) -> Accuracy:
    share = right / total
    weight = _Z**2 / total
    middle = (share + weight / 2) / (1 + weight)
    reach = _Z * math.sqrt(share * (1 - share) / total + weight / (4 * total)) / (1 + weight)
    low = round(middle - reach, _DIGITS)
    high = round(middle + reach, _DIGITS)
    return Accuracy(reviewed=total, estimate=share, low=abs(low), high=high)

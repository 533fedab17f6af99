"""What a reviewer's answer teaches. No I/O."""

from collections.abc import Sequence

from sembus_router.matching.matcher import Decision
from sembus_router.subscriptions.state import Subscription

# A member that scores this much under its threshold could still take the next text of the same kind.
_NEAR_MARGIN = 0.15


def lessons_of(likeliest: Sequence[Decision], owner: Subscription | None) -> list[tuple[Subscription, bool]]:
    """Each subscription that learns from the answer, and whether the text belongs to it.

    Args:
        likeliest: Every member's decision on the text today, those that take it first.
        owner: Whose the text is; None for nobody's.
    """
    if owner is None:
        # A member that is taught not to take a text steps back for the next, so all that are near must learn.
        near = [each for each in likeliest if (each.score or 0) + _NEAR_MARGIN >= (each.threshold or 0)]
        return [(each.rule.subscription, False) for each in near or likeliest[:1]]
    wrong = [each.rule.subscription for each in likeliest if each.matched]
    lessons = [(member, False) for member in wrong if member.id != owner.id]
    return [(owner, True), *lessons] if owner.teachable else lessons

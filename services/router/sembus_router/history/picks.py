"""What an artifact's rows say of its group's decisions."""

from collections.abc import Iterable

from sembus_router.history.rows import Delivered, Picked, Timed
from sembus_router.history.verdicts import names_of
from sembus_router.subscriptions.state import SubscriptionState

_BY_ITS_OWN_CONDITIONS = ("match", "replay", "unrecorded")
_REASONS = {
    "stayed": "its thread stayed with this member, because it does not clearly belong to another",
    "held": "its thread stayed with this member, whose last answer asked to hold it",
    "moved": "its thread moved here from {former}, because it clearly belongs to this member",
    "judged": "the group was unsure, and its judge chose this member",
    "unjudged": "the group was unsure, but its judge named no candidate in time, so its own choice stands",
}


def picks_in(rows: Iterable[Timed]) -> dict[int, Picked]:
    """Each group's last word, by its unit. After a crash, `waits` may be written again after the outcome."""
    picks: dict[int, Picked] = {}
    for _, row in rows:
        if isinstance(row, Picked) and (row.why != "waits" or row.unit not in picks):
            picks[row.unit] = row
    return picks


def awaits_judge(rows: Iterable[Timed]) -> bool:
    """Whether a group has yet to decide, although routing has passed the artifact."""
    return any(pick.why == "waits" for pick in picks_in(rows).values())


def is_listener(row: Delivered) -> bool:
    """Whether it was delivered on the cheap checks alone, as to an audit."""
    return row.via in _BY_ITS_OWN_CONDITIONS and row.scored is not None and row.scored.check == "cheap_checks"


def picked_reason(state: SubscriptionState, delivered: Delivered, rows: Iterable[Timed]) -> str | None:
    """Why a group gave an artifact to a subscription, where its score does not say."""
    if delivered.via == "to":
        return "it was addressed to this member"
    if delivered.via == "fallback":
        return "no member took it, and this is the group's fallback"
    if delivered.via != "match":
        return None
    for pick in picks_in(rows).values():
        if pick.member == delivered.subscription and pick.why in _REASONS:
            former = names_of(state, pick.former)
            return _REASONS[pick.why].format(former=former[1] if former else "another member")
    return None

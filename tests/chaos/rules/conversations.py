"""Each turn of a conversation is answered or cancelled, whole, and in its thread's order."""

from collections import defaultdict
from itertools import pairwise

_STRAIGHT = ("answer", "hand back", "fail")  # acts after which a turn stays where it was routed


def wrong_turns(history):
    for turn in history.turns.values():
        if turn.revision is None:
            continue
        if turn.answer is None and not (turn.act == "cancel" and "cancelled" in turn.error):
            yield f"{turn.id} ({turn.act}) got no answer: {turn.error}"
        elif turn.streamed != turn.answer:
            yield f"{turn.id} was streamed as {turn.streamed!r}, and its answer is {turn.answer!r}"


def turns_out_of_order(history):
    """In one subscription, a thread's turns are first handled in the order in which they were stored."""
    firsts = defaultdict(dict)
    for turn in history.turns.values():
        if turn.revision and turn.act in _STRAIGHT:
            for subscription, time in reversed(turn.handlings):
                firsts[subscription, turn.thread][turn.revision] = time, turn.id
    for (subscription, _), own in firsts.items():
        for (time, id), (later_time, later_id) in pairwise(own[revision] for revision in sorted(own)):
            if later_time < time:
                yield f"{subscription} handled {later_id} before {id}"

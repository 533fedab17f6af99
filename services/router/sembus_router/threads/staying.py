"""Whether a thread stays with its member or moves. No I/O: routing and evaluation both decide here.

The weights are those of a logistic regression on dialogues with known topics; see docs/scoring.md.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sembus_router.history.rows import Why
from sembus_router.matching.candidate import Candidate
from sembus_router.matching.matcher import Decision, Matcher
from sembus_router.matching.plan import Rule

# Log-odds of a move. A margin is a score less the threshold that the group's own examples gave.
_BASE = -3.85
_PER_RIVAL_MARGIN = 4.3
_PER_HOLDER_MARGIN = 1.1  # a message that is like no member says little, whoever leads
_PER_LEAD = 0.48  # in log-probability
_PER_RIVAL_PROBABILITY = 1.4
_LONGEST_LEAD = 15.0
# A short message, or one with a number, often only gives a detail. But that never outweighs a clear request.
_PER_LOG_LENGTH = 1.76
_USUAL_BYTES = 40  # of UTF-8, in which scripts differ less than in characters
_LONGEST_BYTES = 100
_WITH_NUMBER = -1.4
_MOST_FOR_A_DETAIL = -1.5
# People often come back to the topic that they left last.
_RETURN_LEAD = 3.5
_FOR_A_RETURN = 0.7
# A message that is like the last answer, or that follows a question, is probably a reply to it.
_PER_LIKENESS_TO_ANSWER = -2.5
_AFTER_QUESTION = -1.0
_AFTER_ANSWER = 1.25
_QUESTION_MARKS = ("?", "\uff1f", "\u061f")

_OPEN_TO_A_THREAD = (
    "semantic_match",
    "examples",
    "counter_examples",
    "group",
    "no_text",
    "degraded",
    "language",
)
_FITTING = ("semantic_match", "examples", "group")


@dataclass(slots=True)
class Conversation:
    """A thread before its next message."""

    holder: Rule | None = None
    former: Rule | None = None  # who had it before the holder
    is_held: bool = False
    answer: Candidate | None = None  # the holder's last, scored like a message


class Turn(NamedTuple):
    decision: Decision | None  # of the member that gets the message
    why: Why


class Contest:
    """One message of a thread: the holder's claim to it, against the likeliest other member's."""

    def __init__(
        self, matcher: Matcher, candidate: Candidate, thread: Conversation, likeliest: Sequence[Decision]
    ) -> None:
        """`likeliest` are the group's match, if it has one, and its near misses."""
        self._candidate = candidate
        self._thread = thread
        self._winner = next((each for each in likeliest if each.matched), None)
        self._holder = _standing(matcher, candidate, thread.holder, likeliest) if thread.holder else None
        self._rival = _rival(thread, likeliest) if self._holder else None

    @property
    def is_open(self) -> bool:
        """Whether the holder's answers could change the outcome. Most messages need no look at them."""
        return self._rival is not None and self._odds() + _AFTER_ANSWER > 0

    def turn(self) -> Turn:
        if self._holder is None:
            return Turn(self._winner, "moved" if self._winner and self._thread.holder else "scored")
        if self._rival is None or self._odds() + self._answer_odds() <= 0:
            return Turn(taking(self._holder), "stayed")
        if self._thread.is_held:
            return Turn(taking(self._holder), "held")
        return Turn(taking(self._rival), "moved")

    def _odds(self) -> float:
        holder = self._holder
        rival = self._rival
        assert holder and rival
        if holder.check == "counter_examples" or holder.score is None:
            return math.inf
        return (
            _BASE
            + _PER_RIVAL_MARGIN * _margin(rival)
            + _PER_HOLDER_MARGIN * _margin(holder)
            + _PER_LEAD * min(_log_probability(rival) - _log_probability(holder), _LONGEST_LEAD)
            + _PER_RIVAL_PROBABILITY * (rival.probability or 0)
            + _FOR_A_RETURN * (rival.rule is self._thread.former)
            + self._form_odds(rival.rule)
        )

    def _form_odds(self, rival: Rule) -> float:
        message = rival.trained and self._candidate.predictions.get(rival.trained)
        if not message:
            return 0.0
        size = len(message.text.joined[:_LONGEST_BYTES].encode(errors="replace"))
        by_length = _PER_LOG_LENGTH * math.log(min(size, _LONGEST_BYTES) / _USUAL_BYTES)
        has_number = any(map(str.isdigit, message.start.text))
        return max(by_length + _WITH_NUMBER * has_number, _MOST_FOR_A_DETAIL)

    def _answer_odds(self) -> float:
        trained = self._holder and self._holder.rule.trained
        answer = self._thread.answer and trained and self._thread.answer.predictions.get(trained)
        message = trained and self._candidate.predictions.get(trained)
        if not answer or not message or answer.fitted is not message.fitted:
            return 0.0
        likeness = max(float(answer.vector @ message.vector), 0.0)
        asks = answer.text.joined.rstrip().endswith(_QUESTION_MARKS)
        return _AFTER_ANSWER + _PER_LIKENESS_TO_ANSWER * likeness + _AFTER_QUESTION * asks


def converse(matcher: Matcher, turns: Iterable[tuple[Candidate, Candidate | None]]) -> list[Turn]:
    """Route one conversation through a group, delivering nothing.

    Args:
        matcher: Of one group. It has scored all the candidates.
        turns: Each message, with the answer that it got, if there is one.
    """
    thread = Conversation()
    routed = []
    for message, answer in turns:
        taken = matcher.matches(message)
        turn = Contest(matcher, message, thread, taken + matcher.near_misses(message, taken)).turn()
        if turn.decision and turn.decision.rule is not thread.holder:
            thread.holder, thread.former = turn.decision.rule, thread.holder
        thread.answer = answer
        routed.append(turn)
    return routed


def _standing(
    matcher: Matcher, candidate: Candidate, holder: Rule, likeliest: Sequence[Decision]
) -> Decision | None:
    """None where the holder's other conditions, or visibility, keep the message from it."""
    decision = next((each for each in likeliest if each.rule is holder), None)
    decision = decision or own_decision(matcher, holder, candidate)
    return decision if decision.check in _OPEN_TO_A_THREAD else None


def _rival(thread: Conversation, likeliest: Sequence[Decision]) -> Decision | None:
    """The likeliest member, if that is not the holder and the message fits it."""

    def lead(decision: Decision) -> float:
        return _log_probability(decision) + _RETURN_LEAD * (decision.rule is thread.former)

    best = max((each for each in likeliest if each.check in _FITTING), key=lead, default=None)
    return best if best and best.rule is not thread.holder and fits(best) else None


def own_decision(matcher: Matcher, member: Rule, candidate: Candidate) -> Decision:
    """Without ranking the other members, which in a large group costs more than all the rest."""
    return matcher.as_member(member, candidate) if member.trained else matcher.decision(member, candidate)


def fits(decision: Decision) -> bool:
    """Whether a member would take a message if no other were likelier."""
    return decision.check in _FITTING and _margin(decision) >= 0


def taking(decision: Decision) -> Decision:
    """A member's decision, where it gets the message whatever its score and its rivals."""
    if decision.matched:
        return decision
    return replace(decision, matched=True, rival=None, check="examples" if decision.rival else decision.check)


def _margin(decision: Decision) -> float:
    return (decision.score or 0) - (decision.threshold or 0)


def _log_probability(decision: Decision) -> float:
    return math.log((decision.probability or 0) + 1e-6)

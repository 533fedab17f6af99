"""Find where a writer says what the message is not about. An embedding would count that topic as asked for.

A denial speaks of the message ("not about billing") or waves a topic away ("forget the refund"). A complaint
that something does not happen ("I cannot log in") is a request, and stays.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from sembus_core.text import Text
from sembus_router.matching.denial_cues import CERTAIN_CUE, CLOSING_CUE, CUE_START, DOUBTFUL_CUE, HINT
from sembus_router.matching.passages import Bounds

_TOPIC_CHARS = 120
_SHORT_CHARS = 200
_FEWEST_OTHER_WORDS = 2

_CLAUSE_END = re.compile(r"[,.;:!?](?=\s|$)|[\n\t()\u2013\u2014]| -+ | (?=(?:but|sino|mais|sondern)\b)")
_NEW_SUBJECT = re.compile(
    r"(?<=\w) (?=(?:i|we|it's|its about|just|please)\b"
    r"(?![\w' ]{0,20}\b(?:need|want|after|with|about)[,.;])(?![,.]))"
)
_QUESTION = re.compile(r"\b(?:how|what|when|where|why|who|which|if|whether|that|do|can|did|am|should)\b")
_QUOTED = re.compile(r""" ?(?:"[^"]*"|'[^,]*'|\u201c[^\u201d]*\u201d)""")
_REST_OF_LIST = re.compile(r"(?:, (?:(?!i\b)[\w-]++ ?){1,2})*,? n?or (?:[\w-]++ ?){1,3}")
_LEAD_IN = re.compile(
    r"(?:\b(?:this|that|it|i|we|my|the|is|was|am|are|has|have|do|does|did|there|message|question|issue|problem"
    r"|request|please|really|definitely|actually|honestly|just|so|you|know|to|be|clear|note|for|once|and|no"
    r"|s|m|re|ve|es|esto|ce|il)\b[ ',]*)*\Z"
)
_REFERS_BACK = re.compile(r"\b(?:any ?more|any longer|them|(?<!is )(?<!out of )it(?!'s| is))\b")
_OF_A_THING = re.compile(r"want|need|fine|ok|sorted|solved|settled|instead|rather|not $")
_TELLING_WORD = re.compile(
    r"\b(?!(?:what|if|how|why|should|can|could|do|i|you|me|with|this|that|now|so|and|but|help|please|thanks"
    r"|hi|hello)\b)\w"
)
_WORD = re.compile(r"\w+")


class _Denial(NamedTuple):
    start: int
    cue: Bounds
    end: int
    certain: bool


def without_denials(text: str) -> str:
    """The text with its denials overwritten by spaces, so that positions still hold."""
    lowered = text.replace("\u0130", "i").lower().replace("\u2019", "'")  # keeps every position
    found = list(_denials(lowered))
    if not found:
        return text
    if _REFERS_BACK.search(_without(lowered, found)):
        # In "my card works fine, but the machine declines it" the request needs the first clause.
        found = [each for each in found if each.certain or not _OF_A_THING.search(lowered, *each.cue)]
    rest = _without(lowered, found)
    words = len(_WORD.findall(rest))
    if _TELLING_WORD.search(rest) and words >= _FEWEST_OTHER_WORDS:
        return _without(text, found)
    # The cue stays where nothing else would, since a blank text cannot be compared.
    certain = [each for each in found if each.certain]
    return _blanked(text, [(each.start if words else each.cue[1], each.end) for each in certain])


def passage_texts(text: Text, passages: Sequence[Bounds]) -> list[str]:
    """What is embedded of each passage."""
    # With tabs between the fields, a denial ends with its field.
    given = "\t".join(text.joined[start:end] for _, start, end in text.parts)
    read = without_denials(given) if len(given) <= _SHORT_CHARS else _without_denials_cached(given)
    if read == given:
        return [text.joined[start:end] for start, end in passages]
    return [" ".join(read[start:end].split()) for start, end in passages]


_without_denials_cached = lru_cache(64)(without_denials)  # every lane that wants a long text reads it


def _cue_starts(text: str) -> list[int]:
    """Trying the cues costs microseconds a word, so they are tried only in the clause before a hint."""
    starts = []
    done = 0
    for hint in HINT.finditer(text):
        earliest = max(done, hint.start() - _TOPIC_CHARS)
        marks = [text.rfind(mark, earliest, hint.start()) for mark in ",.\n"]
        starts += [each.start() for each in CUE_START.finditer(text, max(earliest, *marks), hint.end())]
        done = hint.end()
    return starts


def _cues(pattern: re.Pattern[str], text: str, starts: Sequence[int]) -> Iterator[re.Match[str]]:
    done = 0
    for start in starts:
        cue = pattern.match(text, start) if start >= done else None
        if cue:
            done = cue.end()
            yield cue


def _denials(text: str) -> Iterator[_Denial]:
    cue_starts = _cue_starts(text)
    if not cue_starts:
        return
    for pattern, certain in ((CERTAIN_CUE, True), (DOUBTFUL_CUE, False)):
        for cue in _cues(pattern, text, cue_starts):
            end = _end_of_topic(text, cue.end())
            topic = text[cue.end() : end]
            if _WORD.search(topic) and (certain or _QUOTED.match(topic) or not _REFERS_BACK.search(topic)):
                lead_in = _LEAD_IN.search(text[max(0, cue.start() - _TOPIC_CHARS) : cue.start()])
                assert lead_in
                yield _Denial(cue.start() - len(lead_in[0]), cue.span(), end, certain)
    for cue in _cues(CLOSING_CUE, text, cue_starts):
        earliest = max(0, cue.start() - _TOPIC_CHARS)
        starts = [mark.end() for mark in _CLAUSE_END.finditer(text, earliest, cue.start())]
        if starts or not earliest:
            start = max(starts, default=0)
            yield _Denial(start, cue.span(), cue.end() + 1, False)


def _end_of_topic(text: str, start: int) -> int:
    """Just after the mark that ends the clause. A topic that runs on and on ends at its start."""
    following = text[start : start + _TOPIC_CHARS]
    quoted = _QUOTED.match(following)
    mark = _CLAUSE_END.search(following, quoted.end() if quoted else 0)
    length = mark.start() if mark else len(following)
    subject = _NEW_SUBJECT.search(following, 0, length)
    if subject and not quoted and not _QUESTION.search(following, 0, subject.start()):
        return start + subject.start()
    if length == _TOPIC_CHARS:
        return start
    listed = _REST_OF_LIST.match(following, length)
    return start + (listed.end() if listed else length) + 1


def _without(text: str, denials: Sequence[_Denial]) -> str:
    return _blanked(text, [(each.start, each.end) for each in denials])


def _blanked(text: str, stretches: Sequence[Bounds]) -> str:
    pieces = []
    done = 0
    for start, end in sorted(stretches):
        start = max(start, done)
        end = min(max(end, done), len(text))
        pieces += [text[done:start], " " * (end - start)]
        done = end
    return "".join([*pieces, text[done:]])

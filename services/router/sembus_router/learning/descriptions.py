"""Read a description: the topics that it lists, and those that it disclaims.

One vector of a whole paragraph is far from a request about any one thing in it, so each topic is also a row.
"""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sembus_router.learning.thresholds import rescaled
from sembus_router.learning.training_set import Matrix

# Texts that say nothing. Every text of a word or two resembles them, so topics would attract "hi" and "ok".
FILLERS = ("...", "it", "something", "okay", "hey there")

_MOST_TOPICS = 100
_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|\n\s*\n|\n(?=\s*(?:[-*\u2022]|[A-Z]))")
_LIST_MARK = re.compile(r"[,;.!?:] +(?:(?:and|n?or) )?| (?:and|n?or|&|-|y|und|et) |[()\u3001\uff0c]")
_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SERVES = (
    r"(?:handle|cover|do\b|deal|answer|help|assist|support|process|offer|provide|give|manage|issue|responsible"
    r"|intended|meant|designed|suit)\w*"
)
_SUBJECT = r"(?:it|i|we|you|this(?: \w+)?|the (?:agent|tool|team))"
_CLAUSE_START = r"(?:^\W*|(?<=[,(:])|\bbut\b|\band\b) ?(?:please )?"
_DOES_NOT = r"(?:(?:does|do|will|should|must|is|are|am) ?n[o']t|cannot|can't|won't|never|unable to|not)"
_OBJECT = r"(?: (?:this|it|me)(?: tool| agent)?)?(?: (?:with|for|about|on|to|of))?\b"
# What follows is disclaimed. "Users who cannot log in" and "parcels that do not arrive" are topics.
_DISCLAIMER = re.compile(
    rf"(?:{_CLAUSE_START}(?:{_SUBJECT} )?|(?<!that )(?<!who )(?<!which )(?<!\bdo )(?<!does )\b)"
    rf"{_DOES_NOT}(?: be)? {_SERVES}{_OBJECT}"
    rf"|{_CLAUSE_START}(?:do ?n[o']t|never|(?:{_SUBJECT} )?(?:should|must) not be)"
    rf" (?:use|call|ask)\w*{_OBJECT}"
    rf"|{_CLAUSE_START}(?:{_SUBJECT} {_DOES_NOT}|does ?n[o']t|not(?! only| just| as| \w+ed\b)){_OBJECT}"
    r"|^no\b(?! more| need| matter)|\b(?:except(?: for)?|excluding|excludes?|other than)\b|\bout of scope:",
    re.IGNORECASE,
)
_IN_A_CONDITION = re.compile(r"\b(?:when|if|whose|where)(?: \w+){1,2} $", re.IGNORECASE)
_DOCSTRING_LABEL = re.compile(
    r"^ *(?:(?:Args|Arguments|Parameters|Raises|Returns): *$|\w+_\w+:)", re.MULTILINE
)
_ELSEWHERE = re.compile(
    r" (?:(?:is|are) (?:not (?:handled|covered|supported)|out of scope"
    r"|handled (?:elsewhere|by (?!this|us|me)))"
    r"|(?:go|goes|belongs?) (?:elsewhere|to another))",
    re.IGNORECASE,
)


class Description(NamedTuple):
    topics: tuple[str, ...] = ()  # all that it does, and then each part of that
    disclaimed: tuple[str, ...] = ()


@lru_cache(maxsize=4096)
def read_description(text: str, name: str = "") -> Description:
    """The words of the subscription's `name` count as one more topic."""
    does = []
    does_not = []
    for sentence in _SENTENCE_END.split(_DOCSTRING_LABEL.sub("", text)):
        claimed, disclaimed = _sides(" ".join(sentence.split()))
        does.append(claimed)
        does_not += _listed(disclaimed)
    name_words = " ".join(word.lower() for word in _NAME_WORD.findall(name) if len(word) > 1)
    whole = " ".join(filter(None, does)) or name_words or FILLERS[0]
    parts = [part for sentence in does for part in _listed(sentence)]
    topics = tuple(dict.fromkeys(filter(None, [whole, name_words, *parts])))
    return Description(topics[:_MOST_TOPICS], tuple(dict.fromkeys(does_not))[:_MOST_TOPICS])


def sharpened(topics: Matrix, disclaimed: Matrix, fillers: Matrix, related: float) -> tuple[Matrix, Matrix]:
    """The topics without what all short texts share, and the disclaimed ones without the member's own.

    "Does not handle refunds for late parcels" must not keep "my parcel is late" from shipping.
    """
    whole = topics[0]
    filler = _unit(fillers.mean(axis=0))
    unrelated = rescaled(0, related)  # as this model scores what has nothing in common
    parts = _lessened(topics[1:], filler, unrelated)
    return np.vstack([whole, parts]), _lessened(disclaimed, whole, unrelated)


def _sides(sentence: str) -> tuple[str, str]:
    """What a sentence claims, and what it disclaims."""
    elsewhere = _ELSEWHERE.search(sentence)
    if elsewhere:
        return "", sentence[: elsewhere.start()]
    cue = _DISCLAIMER.search(sentence.replace("\u2019", "'"))
    if cue is None or _IN_A_CONDITION.search(sentence, 0, cue.start()):
        return sentence, ""
    disclaimed, *rest = re.split(r"\)|,? (?:but|only) ", sentence[cue.end() :], maxsplit=1)
    claimed = " ".join(part.strip(" ,(") for part in (sentence[: cue.start()], *rest))
    return claimed.strip(), re.split(r", which | - ", disclaimed)[0]


def _listed(sentence: str) -> list[str]:
    parts = (part.strip(" .!?;:-*\u2022") for part in _LIST_MARK.split(sentence))
    return [part for part in parts if any(map(str.isalpha, part))]


def _lessened(rows: Matrix, direction: Matrix, kept: float) -> Matrix:
    excess = np.maximum(rows @ direction - np.float32(kept), 0)
    return _unit(rows - np.outer(excess, direction))


def _unit(rows: Matrix) -> Matrix:
    unit: Matrix = rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), np.float32(1e-6))
    return unit

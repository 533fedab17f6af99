"""Cut a text into the passages that are scored, so that one telling sentence is not lost in a long text.

A unit is a word, a punctuation mark or a character of a script without spaces. A tokenizer makes at least
one token of each, so the router needs none of its own.
"""

import re
from collections.abc import Iterator
from itertools import islice

PASSAGE_UNITS = 32
# Examples are whole messages, so what is compared with them stays whole for longer.
EXAMPLE_UNITS = 96

# A short sentence says too little alone, and takes in the next; two full ones would blur each other.
_ENOUGH_UNITS = 16
_STRIDE = 24

_ALONE = r"!-/:-@\[-`{-~\u3000-\u30ff\u3400-\u9fff\uff01\uff0c\uff1f"
_UNIT = re.compile(rf"[^\s{_ALONE}]{{1,100}}|(?!\s)[{_ALONE}]")
_SENTENCE_END = re.compile(r"""[.!?]["')\]]*(?=\s)|[\u3002\uff01\uff1f]|\n""")

Bounds = tuple[int, int]


def split(text: str, whole: int = PASSAGE_UNITS) -> list[Bounds]:
    """Start and end of each passage. A text of at most `whole` units is one, and a blank text has none."""
    if not text or text.isspace():
        return []
    if end_of_units(text, whole) == len(text):
        return [(0, len(text))]
    passages: list[list[Bounds]] = []
    growing = False
    for sentence in _sentences(text):
        if len(sentence) > PASSAGE_UNITS:
            last = len(sentence) - PASSAGE_UNITS
            passages += [sentence[at : at + PASSAGE_UNITS] for at in [*range(0, last, _STRIDE), last]]
        elif growing and len(passages[-1]) + len(sentence) <= PASSAGE_UNITS:
            passages[-1] += sentence
        else:
            passages.append(sentence)
        growing = len(passages[-1]) < _ENOUGH_UNITS
    return [(units[0][0], units[-1][1]) for units in passages]


def end_of_units(text: str, count: int) -> int:
    """Where the unit after the first `count` starts, or else the text ends."""
    beyond = next(islice(_UNIT.finditer(text), count, None), None) if len(text) > count else None
    return beyond.start() if beyond else len(text)


def _sentences(text: str) -> Iterator[list[Bounds]]:
    start = 0
    for end in [*(found.end() for found in _SENTENCE_END.finditer(text)), len(text)]:
        units = [unit.span() for unit in _UNIT.finditer(text, start, end)]
        if units:
            yield units
        start = end

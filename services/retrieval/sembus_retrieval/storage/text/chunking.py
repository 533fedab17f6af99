"""Cutting a text into the passages that are embedded and cited."""

import math
import re
from bisect import bisect_left

# Leaves room for the estimate's error under the 256 tokens that small models read.
PASSAGE_TOKENS = 200

# The service has no tokenizer, since the model may be remote. These pieces are about as many as a
# model's tokens: English words are rarely split, while numbers and other scripts are.
_PIECE = re.compile(r"[A-Za-z]{1,7}|[0-9]{1,2}|[\u00c0-\u052f]{1,2}|\S")
_BREAKS = (
    re.compile(r"\n\s*\n"),
    re.compile(r"[.!?][\"')\]]*\s+|[。！？\n]\s*"),
    re.compile(r"\s+"),
)


def split(text: str) -> list[tuple[int, int]]:
    """The (start, end) of each passage. Together they hold all of the text but white space.

    A text that fits is one passage, untrimmed, so that the embedder sees what the router sent it.
    Longer text is cut into passages of about equal size, because a short remainder embeds badly.
    """
    if not text or text.isspace():
        return []
    if len(text) <= PASSAGE_TOKENS:
        return [(0, len(text))]
    pieces = [piece.start() for piece in _PIECE.finditer(text)]
    if len(pieces) <= PASSAGE_TOKENS:
        return [(0, len(text))]
    starts = [pieces[0]]
    first = 0
    while len(pieces) - first > PASSAGE_TOKENS:
        left = len(pieces) - first
        size = left // math.ceil(left / PASSAGE_TOKENS)
        cut = _cut(text, pieces[first + size // 2], pieces[first + size - 1], pieces[first + PASSAGE_TOKENS])
        first = bisect_left(pieces, cut)
        starts.append(pieces[first])
    ends = [*starts[1:], len(text)]
    return [(start, start + len(text[start:end].rstrip())) for start, end in zip(starts, ends, strict=True)]


def _cut(text: str, earliest: int, ideal: int, latest: int) -> int:
    """The end of a paragraph, else of a sentence, else of a word, that is nearest to `ideal`."""
    for pattern in _BREAKS:
        found = [match.end() for match in pattern.finditer(text, earliest, latest)]
        if found:
            return min(found, key=lambda place: abs(place - ideal))
    return ideal

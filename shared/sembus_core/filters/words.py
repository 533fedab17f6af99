"""What `$text` counts as a word, in scripts with spaces and without."""

import unicodedata
from itertools import groupby

from sembus_core.unicode import normalize, slices

# Scripts that put no space between words (or, in Korean, between a word and its particles).
_UNSPACED = (
    (0x0E00, 0x0FFF),  # Thai, Lao, Tibetan
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x3005, 0x31FF),  # kana, Bopomofo
    (0x3400, 0x9FFF),  # Han
    (0xAC00, 0xD7AF),  # Hangul
    (0xF900, 0xFAFF),
    (0x20000, 0x3FFFF),
)
# The kinds of characters.
_GAP = 0
_LETTER = 1
_SIGN = 2  # of an unspaced script, which counts as a word by itself


def _kind(character: str) -> int:
    code = ord(character)
    # Variation selectors are marks by category, but they follow emoji, which are gaps.
    if unicodedata.category(character)[0] not in "LMN" or 0xFE00 <= code <= 0xFE0F:
        return _GAP
    return _SIGN if any(low <= code <= high for low, high in _UNSPACED) else _LETTER


class _Spacing(dict[int, str]):
    """A table for str.translate, filled on demand."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        spaced = {_GAP: " ", _LETTER: character, _SIGN: f" {character} "}[_kind(character)]
        if code <= 0xFFFF:  # the rarer planes would let the table grow too large
            self[code] = spaced
        return spaced


_SPACING = _Spacing()


def _fold(text: str) -> str:
    # Case folding turns the Turkish İ into an i with a second dot.
    return normalize("NFKC", text).casefold().replace("i\u0307", "i")


def haystack(text: str) -> str:
    """The text with a space around each word, and around each sign of an unspaced script."""
    # In slices, because each call keeps every other thread waiting.
    spaced = "".join([_fold(part).translate(_SPACING) for part in slices(text)])
    return f" {spaced} "


def needles(query: str) -> list[str]:
    """For each word of the query, a substring of the haystack of just those texts that hold it."""
    found = []
    for kind, run in groupby(_fold(query), _kind):
        if kind != _GAP:
            word = "".join(run)
            found.append(f" {word} " if kind == _LETTER else word.translate(_SPACING))
    return list(dict.fromkeys(found))

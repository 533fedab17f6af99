"""Normalising text in linear time. `unicodedata` takes minutes over a megabyte of combining marks."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Literal

_SLICE = 1024
_SEARCHED = 256  # no language has so many marks in a row
# Characters that normalising never joins to the one before.
_UNCOMBINED = re.compile("[\x00-\u02ff\u0400-\u0482\u0e01-\u0e2e\u3041-\u3096\u3400-\u9fff\uac00-\ud7a3]")


def slices(text: str) -> Iterator[str]:
    """Parts that can be normalised one by one."""
    start = 0
    while start < len(text):
        cut = _UNCOMBINED.search(text, start + _SLICE, start + _SLICE + _SEARCHED)
        end = cut.start() if cut else start + _SLICE + _SEARCHED
        yield text[start:end]
        start = end


def normalize(form: Literal["NFC", "NFD", "NFKC", "NFKD"], text: str) -> str:
    if len(text) <= _SLICE:
        return unicodedata.normalize(form, text)
    return "".join([unicodedata.normalize(form, part) for part in slices(text)])

"""The words of a PDF page with their places, from PDFium's characters."""

import ctypes
import math
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

from pypdfium2 import raw

from sembus._files.documents.layout import Line, Span
from sembus._files.documents.markdown import lowered, raised

_RISE = 0.15  # of a superscript or subscript, in its own type size
_SPACE = 0.12  # the narrowest between words, in heights of a line
_SAMPLE = 15  # characters that show which way a page is turned, and whether its fonts name their letters

# PDFium takes out the line break after a hyphen, and leaves one of two marks in place of both.
_WORD = re.compile(r"([\r\n]*)[^\S\r\n]*([^\s\x02\ufffe]+[\x02\ufffe]?)")
_HYPHENS = str.maketrans("\x02\ufffe", "--")
_MAY_SHIFT = re.compile(r"[\d\s]")  # white space in a word is PDFium's line break
_BULLETS = {chr(code) for code in range(0xF000, 0xF100)}  # from a symbol font

Box = tuple[float, float, float, float]  # left, bottom, right and top


class _Word(NamedTuple):
    start: int  # in the page's text
    end: int
    left: float
    bottom: float
    right: float
    top: float


class PageText:
    """Everything is placed as if the page were turned so that most of its characters are upright."""

    def __init__(self, page: Any) -> None:
        self._owner = page.get_textpage()
        self._raw = self._owner.raw
        self._text: str = self._owner.get_text_range()
        self._box = raw.FS_RECTF()
        count = self._owner.count_chars()
        # Text and characters are numbered alike, but for control characters and those past 16 bits.
        self._indexes = range(count) if len(self._text) == count else list(self._character_indexes())
        self._sample = range(0, count, count // _SAMPLE + 1)
        angles = [raw.FPDFText_GetCharAngle(self._raw, index) for index in self._sample]
        turns = [round(angle / (math.pi / 2)) % 4 for angle in angles]
        self._turns = max(set(turns), key=turns.count, default=0)
        self.edges = self.upright(*page.get_bbox())

    def upright(self, left: float, bottom: float, right: float, top: float) -> Box:
        for _ in range(self._turns):
            left, bottom, right, top = -top, left, -bottom, right
        return left, bottom, right, top

    def is_unnamed(self) -> bool:
        """Whether most characters are in fonts that do not say which letters they draw."""
        errors = sum(raw.FPDFText_HasUnicodeMapError(self._raw, index) == 1 for index in self._sample)
        return 2 * errors > len(self._sample)

    def lines(self) -> list[Line]:
        """Those that can be seen, in the order in which they are drawn."""
        lines: list[list[_Word]] = []
        for word, is_after_break in self._words():
            if not lines or not _is_level(lines[-1][-1], word, is_after_break):
                lines.append([])
            elif is_after_break and word.left - lines[-1][-1].right < _SPACE * (word.top - word.bottom):
                word = lines[-1].pop()._replace(end=word.end, right=word.right)
            lines[-1].append(word)
        shown = [line for line in lines if not (self._is_invisible(line[0]) and self._is_invisible(line[-1]))]
        return [self._spans(line) for line in shown]

    def _words(self) -> Iterator[tuple[_Word, bool]]:
        """Each word that is on the page, and whether PDFium starts a line with it."""
        page_left, page_bottom, page_right, page_top = self.edges
        for found in _WORD.finditer(self._text):
            start, end = found.span(2)
            left, bottom, right, top = self._bounds(start)
            if right < page_left or left > page_right or top < page_bottom or bottom > page_top:
                continue
            last_left, _, last_right, _ = self._bounds(end - 1)
            is_after_break = bool(found[1]) or self._text[start - 1] in "\x02\ufffe"
            yield _Word(start, end, min(left, last_left), bottom, max(right, last_right), top), is_after_break

    def _spans(self, words: list[_Word]) -> Line:
        # The middle one of three, so that neither a large initial nor a footnote's mark counts.
        samples = words[0].start, words[len(words) // 2].start, max(words[-1].start, words[-1].end - 2)
        size, baseline = sorted(map(self._size_and_baseline, samples))[1]
        return [Span(self._spelt(word), word.left, word.right, baseline, size) for word in words]

    def _spelt(self, word: _Word) -> str:
        """With superscripts marked. They are looked for beside digits, where they would change a number."""
        text = self._text[word.start : word.end]
        if text.isalpha():
            return text
        if text in _BULLETS:
            return "-"
        if len(text) == 1 or not _MAY_SHIFT.search(text):
            return text.translate(_HYPHENS)
        places = [at for at in range(word.start, word.end) if not self._text[at].isspace()]
        runs = [list(run) for _, run in groupby(places, key=lambda at: round(self._bounds(at)[1]))]
        text = "".join(self._text[at] for at in runs[0])
        for run in runs[1:]:
            part = "".join(self._text[at] for at in run)
            size, baseline = self._size_and_baseline(run[0])
            rise = baseline - self._size_and_baseline(word.start)[1]
            if abs(rise) > _RISE * size and size <= self._size_and_baseline(word.start)[0]:
                part = raised(part) if rise > 0 else lowered(text, part)
            text += part
        return text.translate(_HYPHENS)

    def _is_invisible(self, word: _Word) -> bool:
        """Over an image, invisible text is what OCR read there, and counts."""
        drawn = raw.FPDFText_GetTextObject(self._raw, self._indexes[word.start])
        mode = raw.FPDFTextObj_GetTextRenderMode(drawn)
        return mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE and not self._has_image

    @cached_property
    def _has_image(self) -> bool:
        return any(self._owner.page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))

    def _character_indexes(self) -> Iterator[int]:
        unit = 0
        for character in self._text:
            yield raw.FPDFText_GetCharIndexFromTextIndex(self._raw, unit)
            unit += 2 if character > "\uffff" else 1

    def _bounds(self, at: int) -> Box:
        box = self._box
        raw.FPDFText_GetLooseCharBox(self._raw, self._indexes[at], box)
        return self.upright(box.left, box.bottom, box.right, box.top)

    def _size_and_baseline(self, at: int) -> tuple[float, float]:
        index = self._indexes[at]
        x = ctypes.c_double()
        y = ctypes.c_double()
        matrix = raw.FS_MATRIX()
        raw.FPDFText_GetCharOrigin(self._raw, index, x, y)
        raw.FPDFText_GetMatrix(self._raw, index, matrix)
        size = raw.FPDFText_GetFontSize(self._raw, index) * math.hypot(matrix.c, matrix.d)
        return round(2 * size) / 2, self.upright(x.value, y.value, x.value, y.value)[1]


def _is_level(before: _Word, word: _Word, is_after_break: bool) -> bool:
    """PDFium may end a line at a superscript, and run on through columns whose lines are staggered."""
    height = min(before.top - before.bottom, word.top - word.bottom)
    overlap = min(before.top, word.top) - max(before.bottom, word.bottom)
    is_far = max(word.left - before.right, before.left - word.right) > height
    if is_after_break:
        return word.left > before.left and overlap > (0.75 if is_far else 0.5) * height
    return not is_far or overlap > 0.75 * height

"""A PDF's text, with a form feed between pages. Lines in larger type than the body's are headings."""

import ctypes
import math
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import pypdfium2
from pypdfium2 import raw

from sembus._files.documents.markdown import TOO_MUCH_TEXT, Content, Unreadable, as_plain_text
from sembus_core.limits import MAX_PAYLOAD_BYTES

MAX_PDF_PAGES = 5_000

_HEADING_SIZE = 1.12  # times the body's
_HEADING_CHARACTERS = 150
_PARAGRAPH_GAP = 1.6  # from one baseline to the next, in type sizes
# PDFium joins a word that a hyphen broke over two lines, and leaves this mark.
_BROKEN_WORD = re.compile(r"(?<!\w)(\w*)[\x02\ufffe](\w*)")
_BULLET = re.compile("^[\uf000-\uf0ff]")  # from a symbol font
# Programs put the file's name or address here when the author gave no title.
_NO_TITLE = re.compile(r"\.\w{2,5}$|^untitled|^about:|://", re.IGNORECASE)


class _Line(NamedTuple):
    text: str
    size: float
    baseline: float


def read_pdf(path: Path, _encoding: str) -> Content:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 2048, 0))
        # PDFium would make the best of what is left, and say nothing of the pages that are not.
        if b"%%EOF" not in file.read():
            raise Unreadable("is cut short, or is no PDF; get a whole copy")
    try:
        document = pypdfium2.PdfDocument(path)
    except pypdfium2.PdfiumError as error:
        if "password" in str(error).lower():
            raise Unreadable("is locked; save a copy without a password") from None
        raise
    try:
        pages, scanned = _pages(document)
        title = " ".join(document.get_metadata_value("Title").split())
    finally:
        document.close()
    if scanned and not any(pages):
        raise Unreadable("is scanned: it has images and no text; run it through OCR first")
    numbers = ", ".join(map(str, scanned[:20])) + (" and more" if len(scanned) > 20 else "")
    warning = f"has scanned pages, which give no text: {numbers}" if scanned else None
    return Content(_rejoined(_markdown(pages)), None if _NO_TITLE.search(title) else title, warning)


def _pages(document: Any) -> tuple[list[list[_Line]], list[int]]:
    """Each page's lines, and the numbers of the pages that have only images."""
    if len(document) > MAX_PDF_PAGES:
        raise Unreadable(f"has more than {MAX_PDF_PAGES:,} pages; split it")
    pages, scanned, size = [], [], 0
    for number, page in enumerate(document, 1):
        pages.append(lines := _lines(page.get_textpage()))
        if not lines and next(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]), None):
            scanned.append(number)
        page.close()
        if (size := size + sum(len(line.text) for line in lines)) > MAX_PAYLOAD_BYTES:
            raise Unreadable(TOO_MUCH_TEXT)
    return pages, scanned


def _lines(page: Any) -> list[_Line]:
    lines, at = [], 0  # in UTF-16 units, as PDFium counts
    for line in page.get_text_range().split("\n"):
        end = at + len(line.rstrip().encode("utf-16-le")) // 2
        if text := _BULLET.sub("-", " ".join(line.split())):
            start = at + len(line) - len(line.lstrip())
            first, last = (raw.FPDFText_GetCharIndexFromTextIndex(page, index) for index in (start, end - 1))
            x, y = ctypes.c_double(), ctypes.c_double()
            raw.FPDFText_GetCharOrigin(page, first, x, y)
            # The smaller of both ends, so that a large initial makes no heading.
            lines.append(_Line(text, min(_size(page, first), _size(page, last)), y.value))
        at += len(line.encode("utf-16-le")) // 2 + 1
    return lines


def _size(page: Any, index: int) -> float:
    matrix = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(page, index, matrix)
    return float(round(2 * raw.FPDFText_GetFontSize(page, index) * math.hypot(matrix.c, matrix.d)) / 2)


def _markdown(pages: list[list[_Line]]) -> str:
    characters: Counter[float] = Counter()
    for lines in pages:
        for line in lines:
            characters[line.size] += len(line.text)
    body = max(characters, key=characters.__getitem__, default=0)
    levels = sorted((size for size in characters if size > body * _HEADING_SIZE), reverse=True)

    def block(lines: list[_Line]) -> str:
        texts, size = [line.text for line in lines], lines[0].size
        if size in levels and sum(map(len, texts)) <= _HEADING_CHARACTERS:
            return f"{'#' * min(levels.index(size) + 1, 6)} {' '.join(texts)}\n\n"
        return as_plain_text("\n".join(texts)) + "\n\n"

    # Markdown sees a heading only at the start of a line.
    return "\f\n".join("".join(map(block, _paragraphs(lines, levels))) for lines in pages)


def _paragraphs(lines: list[_Line], levels: list[float]) -> list[list[_Line]]:
    paragraphs = [lines[:1]] if lines else []
    for above, line in pairwise(lines):
        apart = abs(above.baseline - line.baseline) > _PARAGRAPH_GAP * max(above.size, line.size)
        if (apart and not line.text[0].islower()) or (
            above.size != line.size and {above.size, line.size} & {*levels}
        ):
            paragraphs.append([])
        paragraphs[-1].append(line)
    return paragraphs


def _rejoined(text: str) -> str:
    """The hyphen goes if the document has the word without it; `E-8711` and `well-known` keep theirs."""
    words = set(re.findall(r"\w+", text.lower()))
    return _BROKEN_WORD.sub(lambda m: m[1] + ("" if (m[1] + m[2]).lower() in words else "-") + m[2], text)

"""A PDF: the text of its pages, the values in its forms, and which pages give no text."""

import ctypes
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pypdfium2
from pypdfium2 import raw

from sembus._files.documents.layout import Line, Span, add_beside, as_markdown, in_reading_order
from sembus._files.documents.markdown import SCANNED, TOO_MUCH_TEXT, Content, Unreadable
from sembus._files.documents.pdf_text import PageText
from sembus_core.limits import MAX_PAYLOAD_BYTES

MAX_PDF_PAGES = 5_000

_SCAN_SHARE = 0.25  # of a page, that images cover
_MARGIN_SHARE = 0.12  # of a page's height, where page numbers and scanners' stamps stand
_STAMP_LETTERS = 12  # as in COPY, across a scan
_OUTLINES = 100  # shapes on a page without text, which are then likely to be letters
_FIELD_SIZE = 10.0  # points

# Programs put the file's name or address here when the author gave no title.
_NO_TITLE = re.compile(r"\.\w{2,5}$|^untitled|^about:|://", re.IGNORECASE)

_SCANS = "has scanned pages, which give no text"
_DRAWINGS = "has pages that are only drawn, which give no text"
_UNNAMED = "has pages whose fonts do not name their letters, so that the text may be wrong"


def read_pdf(path: Path, _encoding: str) -> Content:
    pages = []
    size = 0
    faults: dict[str, list[int]] = {_SCANS: [], _DRAWINGS: [], _UNNAMED: []}
    with _open(path) as document:
        title = " ".join(document.get_metadata_value("Title").split())
        for number, page in enumerate(document, 1):
            lines, fault = _read_page(page)
            page.close()
            pages.append(in_reading_order(lines))
            if fault:
                faults[fault].append(number)
            size += sum(len(line.text) for line in pages[-1])
            if size > MAX_PAYLOAD_BYTES:
                raise Unreadable(TOO_MUCH_TEXT)
    scans = set(faults[_SCANS])
    others = [line for number, lines in enumerate(pages, 1) if number not in scans for line in lines]
    if scans and not any(letter.isalpha() for line in others for letter in line.text):
        raise Unreadable(SCANNED)
    if faults[_DRAWINGS] and not others:
        raise Unreadable("has drawings and no text; run it through OCR first")
    warnings = (f"{fault}: {_listed(numbers)}" for fault, numbers in faults.items() if numbers)
    return Content(as_markdown(pages), None if _NO_TITLE.search(title) else title, tuple(warnings))


def _open(path: Path) -> Any:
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
    if len(document) > MAX_PDF_PAGES:
        raise Unreadable(f"has more than {MAX_PDF_PAGES:,} pages; split it")
    if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
        raise Unreadable("is an XFA form, which has no pages until it is opened; print it to a PDF")
    document.init_forms()
    return document


def _listed(numbers: list[int]) -> str:
    return ", ".join(map(str, numbers[:20])) + (" and more" if len(numbers) > 20 else "")


def _read_page(page: Any) -> tuple[list[Line], str | None]:
    """Its lines in the order in which they are drawn, and why they may not be all that it shows."""
    text = PageText(page)
    lines = text.lines()
    _, bottom, _, top = text.edges
    margin = _MARGIN_SHARE * (top - bottom)
    body = (word.text for line in lines for word in line if bottom + margin < word.baseline < top - margin)
    fault = _UNNAMED if text.is_unnamed() else None
    if len(re.findall(r"[^\W\d]", "".join(body)[:1000])) < _STAMP_LETTERS:
        fault = _why_no_text(page, has_stamps=bool(lines)) or fault
    for value in _typed(page, text):
        add_beside(lines, value)
    return lines, fault


def _why_no_text(page: Any, has_stamps: bool) -> str | None:
    objects = list(page.get_objects())
    images = [each for each in objects if each.type == raw.FPDF_PAGEOBJ_IMAGE]
    covered = sum(map(_area, images)) / math.prod(page.get_size())
    if images and (covered > _SCAN_SHARE or not has_stamps):
        return _SCANS
    return _DRAWINGS if len(objects) > _OUTLINES and not has_stamps else None


def _area(image: Any) -> float:
    """An image is a unit square, scaled by its own matrix and by those of the groups that hold it."""
    matrix = image.get_matrix()
    scale = abs(matrix.a * matrix.d - matrix.b * matrix.c)
    return float(scale * _area(image.container) if image.container else scale)


def _typed(page: Any, text: PageText) -> Iterator[Span]:
    """What people typed into the page's fields and text boxes, and the boxes that they could tick."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        is_hidden = raw.FPDFAnnot_GetFlags(annotation) & (
            raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
        )
        value = "" if is_hidden else " ".join(_value(page.formenv, annotation).split())
        box = raw.FS_RECTF()
        raw.FPDFAnnot_GetRect(annotation, box)
        raw.FPDFPage_CloseAnnot(annotation)
        if value:
            left, bottom, right, top = text.upright(box.left, box.bottom, box.right, box.top)
            baseline = max((bottom + top) / 2 - _FIELD_SIZE / 3, top - 1.5 * _FIELD_SIZE)
            yield Span(value, left, right, baseline, _FIELD_SIZE)


def _value(form: Any, annotation: Any) -> str:
    subtype = raw.FPDFAnnot_GetSubtype(annotation)
    if subtype == raw.FPDF_ANNOT_FREETEXT:
        return _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
    if subtype != raw.FPDF_ANNOT_WIDGET:
        return ""
    kind = raw.FPDFAnnot_GetFormFieldType(form, annotation) if form else -1
    if kind < 0:  # merging files often leaves fields outside any form
        return _string(raw.FPDFAnnot_GetStringValue, annotation, b"V")
    if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        return "[x]" if raw.FPDFAnnot_IsChecked(form, annotation) else "[ ]"
    if raw.FPDFAnnot_GetFormFieldFlags(form, annotation) & raw.FPDF_FORMFLAG_TEXT_PASSWORD:
        return ""
    options = range(raw.FPDFAnnot_GetOptionCount(form, annotation))
    chosen = [each for each in options if raw.FPDFAnnot_IsOptionSelected(form, annotation, each)]
    labels = [_string(raw.FPDFAnnot_GetOptionLabel, form, annotation, each) for each in chosen]
    return ", ".join(labels) or _string(raw.FPDFAnnot_GetFormFieldValue, form, annotation)


def _string(getter: Callable[..., int], *arguments: Any) -> str:
    """PDFium tells a text's length first, and then fills a buffer."""
    length = getter(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(length)
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), length)
    return buffer.raw[:-2].decode("utf-16-le", errors="replace")

"""A Word document, by way of HTML."""

import zipfile
from pathlib import Path

import mammoth

from sembus._files.documents.html import from_html
from sembus._files.documents.markdown import Content, Unreadable

MAX_DOCX_BYTES = 512 << 20
MAX_DOCX_XML_BYTES = 32 << 20

_COMPOUND_FILE = bytes.fromhex("d0cf11e0")  # what Word wraps an encrypted document in
_STYLES = "p[style-name='Title'] => h1:fresh"


def read_docx(path: Path, _encoding: str) -> Content:
    with path.open("rb") as file:
        if file.read(4) == _COMPOUND_FILE:
            raise Unreadable("is locked, or an old .doc; save it as DOCX without a password")
        with zipfile.ZipFile(file) as archive:
            parts = archive.infolist()
        xml = sum(part.file_size for part in parts if part.filename.endswith((".xml", ".rels")))
        if (size := sum(part.file_size for part in parts)) > MAX_DOCX_BYTES or xml > MAX_DOCX_XML_BYTES:
            raise Unreadable(f"unpacks to {size >> 20:,} MiB, which is too much; split it")
        # An image gives its description alone, and is never unpacked.
        images = mammoth.images.img_element(lambda _image: {"src": "image"})
        html = mammoth.convert_to_html(file, style_map=_STYLES, convert_image=images).value
    content = from_html(html)
    if not content.text and "<img" in html:
        raise Unreadable("is scanned: it has images and no text; run it through OCR first")
    return content

"""A web page, as the Markdown of what a reader sees."""

import re
from pathlib import Path
from typing import Any

from bs4 import BeautifulSoup
from bs4.dammit import EncodingDetector
from markdownify import MarkdownConverter

from sembus._files.documents.markdown import Content, Unreadable, as_plain_text

MAX_HTML_BYTES = 32 << 20
MAX_HTML_TAGS = 400_000

_NOT_CONTENT = "head, script, style, template, noscript, svg, iframe, nav, [hidden]"
# Their marks would only come between the words.
_UNMARKED = ["a", "b", "strong", "i", "em"]


class _Converter(MarkdownConverter):
    def escape(self, text: str, parent_tags: Any) -> str:
        return text if parent_tags & {"_inline", "_noformat"} else as_plain_text(text)

    def convert_img(self, el: Any, text: str, parent_tags: Any) -> str:
        return as_plain_text(el.get("alt") or "")


def read_html(path: Path, encoding: str) -> Content:
    if path.stat().st_size > MAX_HTML_BYTES:
        raise Unreadable(f"is larger than {MAX_HTML_BYTES >> 20} MiB; split it")
    data, marked = EncodingDetector.strip_byte_order_mark(path.read_bytes())
    encoding = marked or EncodingDetector.find_declared_encoding(data, is_html=True) or encoding
    try:
        # To browsers, and so to those who write pages, Latin-1 means Windows-1252.
        html = data.decode("cp1252" if encoding in ("iso-8859-1", "latin1") else encoding)
        if "\0" in html[:1000]:
            raise UnicodeError
    except (UnicodeError, LookupError):
        raise Unreadable(f"is not {encoding} text; save it as UTF-8, or name another --encoding") from None
    return from_html(html)


def from_html(html: str) -> Content:
    if html.count("<") > MAX_HTML_TAGS:
        raise Unreadable(f"has more than {MAX_HTML_TAGS:,} tags; split it")
    # The parser would take an XML declaration's encoding for that of this text.
    page = BeautifulSoup(re.sub(r"\A\s*<\?xml[^>]*>", "", html), "lxml")
    title = page.select_one("head > title")
    name = " ".join(title.get_text().split()) if title else None
    for element in page.select(_NOT_CONTENT):
        element.decompose()
    converter = _Converter(
        heading_style="atx", bullets="-", strip=_UNMARKED, table_infer_header=True, wrap=True, wrap_width=None
    )
    text = converter.convert_soup(page).strip()
    return Content(text and text + "\n", name)

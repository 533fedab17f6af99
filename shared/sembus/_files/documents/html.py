"""A web page, as the Markdown of what a reader sees."""

import re
from contextlib import suppress
from pathlib import Path

import turbohtml
from turbohtml import Document, Element, Markdown, Text
from turbohtml.cssom import StyleSheet, computed_style

from sembus._files.documents.markdown import (
    TOO_MUCH_TEXT,
    Content,
    Unreadable,
    as_plain_text,
    lowered,
    raised,
)
from sembus_core.limits import MAX_PAYLOAD_BYTES

MAX_HTML_BYTES = 32 << 20
MAX_HTML_TAGS = 400_000

_UNDECODED_SHARE = 0.01  # of the text; past it the page is in another encoding than it declares
_XML_ENCODING = re.compile(rb"""<\?xml[^>]*encoding=["']([\w.:-]+)""")
_TOO_DEEP = "/*" * 500  # a little further down, the parser stops nesting elements
_FORMATTING = re.compile(rb"(?i)</?(?:a|b|big|center|em|font|i|small|span|strong|u)(?:\s[^<>]*)?>")
_DIV = re.compile(rb"(?i)<(/?)div\b")
_MARKDOWN_SIGN = re.compile(r"\s*[#`~<=-]")
_TYPED = "\ufdd0"  # not a character; it tells the page's own signs from those of Markdown

_NOT_CONTENT = (
    "head, title, script, style, template, noscript, noembed, svg, nav, datalist, rp, annotation, "
    "annotation-xml, dialog:not([open]), [hidden]:not([hidden=until-found]), input[type=hidden], "
    "input[type=password]"
)
_EMBEDDED = "iframe, frame, embed, object[data]"
# Browsers set these apart from their neighbours, and the converter would not.
_BLOCKS = "center, fieldset, legend, form, dialog, hgroup, search, menu, dir"
_SPACED = "button, select, textarea, input, rt, mtd"
_PROPERTIES = ("display", "visibility", "vertical-align", "list-style-type")
_LIST_TYPES = {"lower-alpha": "a", "upper-alpha": "A", "lower-roman": "i", "upper-roman": "I"}
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40, "x": 10}
_ROMAN |= {"ix": 9, "v": 5, "iv": 4, "i": 1}
# MathML on one line, from the texts of an element's children.
_FORMULAS = {
    "msup": "{0}^{1}",
    "msub": "{0}_{1}",
    "msubsup": "{0}_{1}^{2}",
    "munderover": "{0}_{1}^{2}",
    "mfrac": "({0}/{1})",
    "mroot": "{0}^(1/{1})",
}
# Marks of emphasis, link targets and escapes would only come between the words.
_MARKDOWN = Markdown(
    inline=Markdown.Inline(strong="", emphasis=""),
    links=Markdown.Links(ignore=True),
    escaping=Markdown.Escaping(mode="none", asterisks=False, underscores=False),
    strip=["b", "strong", "i", "em"],
)


def read_html(path: Path, encoding: str) -> Content:
    if path.stat().st_size > MAX_HTML_BYTES:
        raise Unreadable(f"is larger than {MAX_HTML_BYTES >> 20} MiB; split it")
    data = path.read_bytes()
    page = _parse(data, encoding)
    if page.xpath(_TOO_DEEP):  # as a rule, from tags that are never closed
        page = _parse(_DIV.sub(rb"<\1p", _FORMATTING.sub(b"", data)), encoding)
    if page.xpath(_TOO_DEEP):
        raise Unreadable("has tags that are nested over 500 deep; close them")
    title = page.select_one("title:not(svg *)")
    name = " ".join(title.text.split()) if title else None
    _apply_styles(page)
    page.remove(_NOT_CONTENT)
    warnings = ["embeds other pages or files, which give no text"] if page.select_one(_EMBEDDED) else []
    page.remove("iframe, noframes")
    _spell_out(page)
    for table in reversed(page.select("table")):  # inner ones first
        _square(table)
    text = _markdown(page)
    undecoded = text.count("\ufffd")
    if undecoded > _UNDECODED_SHARE * len(text):
        raise Unreadable("is not in the encoding that it declares; save it as UTF-8")
    if undecoded:
        warnings.append(f"has characters that are not in its encoding, and are lost: {undecoded:,}")
    return Content(text and text + "\n", name, tuple(warnings))


def _markdown(page: Document) -> str:
    """Where a line starts with the page's own `#` or the like, that is escaped."""
    for node in list(page.descendants):
        if isinstance(node, Text) and _MARKDOWN_SIGN.match(node.data) and not node.closest("pre, code"):
            node.data = re.sub(r"(?=\S)", _TYPED, node.data, count=1)
    text = page.to_markdown(_MARKDOWN).replace("\u00ad", "").replace("  \n", "\n")
    text = re.sub(f"(?m)^{_TYPED}(.*)", lambda line: as_plain_text(line[1]), text)
    return text.replace(_TYPED, "").strip()


def _parse(data: bytes, encoding: str) -> Document:
    """As a browser does, but a page that declares no encoding is read in `encoding` and not by a guess."""
    if data.count(b"<") > MAX_HTML_TAGS:
        raise Unreadable(f"has more than {MAX_HTML_TAGS:,} tags; split it")
    page = turbohtml.parse(data, positions=False)
    if page.encoding_confidence == "certain":
        return page
    declared = _XML_ENCODING.match(data)
    try:
        if declared:
            return turbohtml.parse(data, encoding=declared[1].decode(), positions=False)
        html = data.decode(encoding)
        if "\0" in html[:1000]:
            raise UnicodeError
    except (UnicodeError, LookupError):
        raise Unreadable(f"is not {encoding} text; save it as UTF-8, or name another --encoding") from None
    return turbohtml.parse(html, positions=False)


def _children(element: Element) -> list[Element]:
    return [child for child in element.children if isinstance(child, Element)]


def _apply_styles(page: Document) -> None:
    """Turn what the page's own CSS says of hiding, blocks, superscripts and lists into markup."""
    page.remove("style[media=print], noscript")
    # All are computed first, since a change to the page empties the cache of styles.
    looks = [(each, _look(each)) for each in _styled(page)]
    for element, (display, visibility, alignment, list_style) in looks:
        if display == "none" or visibility in ("hidden", "collapse"):
            element.extract()
            continue
        if display.endswith(("flex", "grid")):
            for child in _children(element):
                child.insert_after(Text(" "))
        if display.startswith(("block", "flex", "grid", "table", "list-item")):
            element.insert_before(Text(" "))
            element.insert_after(Text(" "))
        if element.tag == "span" and alignment in ("super", "sub"):
            element.tag = "sup" if alignment == "super" else "sub"
        if element.tag == "ol" and list_style in _LIST_TYPES:
            element.attrs["type"] = _LIST_TYPES[list_style]


def _look(element: Element) -> list[str]:
    style = computed_style(element)
    return [style[name].lower() for name in _PROPERTIES]


def _styled(page: Document) -> set[Element]:
    """The elements to which a rule gives one of the properties. Computing every style would be slow."""
    selectors = {f"[style*={name} i]" for name in _PROPERTIES}
    for sheet in page.select("style"):
        rules = StyleSheet(sheet.text).rules
        selectors |= {rule.selector_text for rule in rules if any(name in rule.style for name in _PROPERTIES)}
    styled: set[Element] = set()
    for selector in selectors:
        with suppress(ValueError):  # browsers too pass over a rule that they do not know
            styled.update(page.select(selector))
    # A page that hides its whole body has a script that shows it.
    return styled - set(page.select("html, body"))


def _spell_out(page: Document) -> None:
    """Write as text what a browser draws and Markdown cannot."""
    for image in page.select("img"):
        image.replace_with(Text(f" {image.attr('alt') or ''} "))
    for element in page.select(_BLOCKS):
        element.tag = "div"
    for element in reversed(page.select("sup, sub")):
        before = element.previous_sibling.text if element.previous_sibling else ""
        script = raised(element.text) if element.tag == "sup" else lowered(before, element.text)
        element.replace_with(Text(script))
    for element in reversed(page.select(", ".join([*_FORMULAS, "msqrt"]))):
        element.set_text(_formula(element))
    for element in page.select(_SPACED):
        element.replace_with(Text(f" {_shown(element)} "))
    for element in page.select("ol[type]:not([type='1']), ol[reversed]"):
        _label_items(element)


def _shown(element: Element) -> str:
    if element.tag == "select":
        chosen = element.select("option[selected]") or element.select("option")[:1]
        return ", ".join(option.text for option in chosen)
    if element.matches("[type=checkbox], [type=radio]"):
        return "[x]" if element.checked else "[ ]"
    if element.tag == "input":
        return element.attr("value") or ""
    return element.text


def _formula(element: Element) -> str:
    if element.tag == "msqrt":
        return f"√({element.text.strip()})"
    texts = ["".join(child.text.split()) for child in _children(element)]
    parts = [text if text.isalnum() or len(text) == 1 else f"({text})" for text in texts]
    return _FORMULAS[element.tag].format(*parts, "", "", "")


def _label_items(numbered: Element) -> None:
    """Markdown's lists only count up, in digits."""
    items = [child for child in _children(numbered) if child.tag == "li"]
    step = -1 if "reversed" in numbered.attrs else 1
    number = _integer(numbered.attr("start"), len(items) if step < 0 else 1)
    for item in items:
        number = _integer(item.attr("value"), number)
        first = item.select_one(":scope > p:first-child") or item
        first.insert(0, Text(f"{_label(number, numbered.attr('type') or '1')}. "))
        item.tag = "div"
        number += step
    numbered.tag = "div"


def _integer(text: str | None, default: int) -> int:
    digits = re.match(r"\s*-?\d{1,9}", text or "")
    return int(digits[0]) if digits else default


def _label(number: int, style: str) -> str:
    label = ""
    if style in ("a", "A"):
        while number > 0:
            number, letter = divmod(number - 1, 26)
            label = chr(ord("a") + letter) + label
    elif style in ("i", "I") and 0 < number < 4000:
        for letters, value in _ROMAN.items():
            count, number = divmod(number, value)
            label += letters * count
    return (label.upper() if style.isupper() else label) or str(number)


def _square(table: Element) -> None:
    """Give each row a cell under every header, or make blocks of a table that only lays out the page."""
    groups = _children(table)
    rows = [row for group in groups for row in _children(group) if row.tag == "tr"]
    cells = [cell for row in rows for cell in _children(row)]
    has_headers = any(cell.tag == "th" for cell in cells)
    holds_blocks = table.select_one("table, h1, h2, h3, h4, h5, h6, pre") is not None
    if table.attr("role") == "presentation" or len(cells) <= len(rows) or (holds_blocks and not has_headers):
        for part in [table, *groups, *rows, *cells]:
            part.tag = "div"
        return
    for cell in cells:
        cell.tag = "div"
        cell.set_text(" ".join(cell.to_markdown(_MARKDOWN).split()))
        cell.tag = "td"
    try:
        grid = table.rows()
    except ValueError:
        raise Unreadable(TOO_MUCH_TEXT) from None
    if sum(len(text) + 1 for texts in grid for text in texts) > MAX_PAYLOAD_BYTES:
        raise Unreadable(TOO_MUCH_TEXT)
    for row, texts in zip(rows, grid, strict=False):
        row.clear()
        row.extend(turbohtml.E.td(text) for text in texts)

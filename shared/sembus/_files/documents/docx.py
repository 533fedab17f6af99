"""A Word document. anydoc converts a copy that holds what Word shows, and nothing else."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import anydoc
from lxml import etree

from sembus._files.documents.markdown import SCANNED, TOO_MUCH_TEXT, Content, Unreadable, lowered, raised
from sembus_core.limits import MAX_PAYLOAD_BYTES

MAX_DOCX_BYTES = 512 << 20
MAX_DOCX_XML_BYTES = 32 << 20
MAX_DOCX_NODES = 2_000_000  # all that anydoc takes

_RISE = 5  # half points
_COMPOUND_FILE = bytes.fromhex("d0cf11e0")  # what Word wraps an encrypted document in
_PARSER = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
_WITH_TEXT = ("document", "footnotes", "endnotes", "hdr", "ftr")
# Marks of emphasis, link targets and anchors would only come between the words.
_MARKS = ("b", "i", "instrText", "bookmarkStart", "bookmarkEnd", "proofErr", "softHyphen")
_LOOKS = ("rFonts", "sz", "szCs", "color", "lang")  # most of the XML, as a rule
_UNREAD = {"altChunk": "inserted files", "OLEObject": "embedded objects", "sym": "signs of a symbol font"}
# By their codes in the font Symbol.
_SYMBOLS = dict(zip("abdlmpsDSW\xa3\xb0\xb1\xb3\xb4\xb9", "αβδλμπσΔΣΩ≤°±≥×≠", strict=True))
_NEEDLESS_ESCAPE = re.compile(r"\\([][*_.\\\n])")


def read_docx(path: Path, _encoding: str) -> Content:
    with path.open("rb") as file:
        if file.read(4) == _COMPOUND_FILE:
            raise Unreadable("is locked, or an old .doc; save it as DOCX without a password")
        with zipfile.ZipFile(file) as archive:
            copy, held = _as_shown(archive)
    try:
        text = anydoc.to_markdown_bytes(copy, "docx")
    except anydoc.ResourceLimitError:
        raise MemoryError from None
    if not text.strip() and held & {"drawing", "pict"}:
        raise Unreadable(SCANNED)
    warnings = (f"has {what}, which give no text" for tag, what in _UNREAD.items() if tag in held)
    return Content(_NEEDLESS_ESCAPE.sub(r"\1", text), warnings=tuple(warnings))


def _as_shown(archive: zipfile.ZipFile) -> tuple[bytes, set[str]]:
    """The copy, and the kinds of images and objects in its body. Those are never unpacked."""
    parts = _unpack(archive)
    main = next(name for name, kind in _targets(parts, "").values() if kind == "officeDocument")
    document = parts[main]
    related = _targets(parts, main)
    if sum(len(text.text or "") for text in document.iter("{*}t")) > MAX_PAYLOAD_BYTES:
        raise Unreadable(TOO_MUCH_TEXT)
    by_kind = {kind: parts[name] for name, kind in related.values() if name in parts}
    styles = _Styles(by_kind.get("styles"))
    for root in parts.values():
        if _name(root) in _WITH_TEXT:
            _simplify(root, styles)
    _add_margins(
        document, {id: parts.get(name) for id, (name, _) in related.items()}, by_kind.get("settings")
    )
    held = {_name(each) for each in document.iter(*_tags("drawing", "pict", *_UNREAD))}
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as packed:
        for name, root in parts.items():
            packed.writestr(name, etree.tostring(root, encoding="utf-8"))
    return copy.getvalue(), held


def _unpack(archive: zipfile.ZipFile) -> dict[str, Any]:
    xml = [part for part in archive.infolist() if part.filename.endswith((".xml", ".rels"))]
    size = sum(part.file_size for part in archive.infolist())
    if size > MAX_DOCX_BYTES or sum(part.file_size for part in xml) > MAX_DOCX_XML_BYTES:
        raise Unreadable(f"unpacks to {size >> 20:,} MiB, which is too much; split it")
    parts = {part.filename: etree.fromstring(archive.read(part), _PARSER) for part in xml if part.file_size}
    for root in parts.values():
        if _name(root) in (*_WITH_TEXT, "styles"):
            etree.strip_elements(root, *_tags(*_MARKS, *_LOOKS))
        if root.xpath("count(//node())") > MAX_DOCX_NODES:
            raise Unreadable(f"has more than {MAX_DOCX_NODES:,} XML elements and texts; split it")
    return parts


def _targets(parts: dict[str, Any], source: str) -> dict[str, tuple[str, str]]:
    """The name and kind of each part that a part refers to, by the reference's id."""
    folder, file = posixpath.split(source)
    targets = {}
    for link in parts.get(posixpath.join(folder, "_rels", f"{file}.rels"), ()):
        name = posixpath.normpath(posixpath.join(folder, link.get("Target"))).lstrip("/")
        targets[link.get("Id")] = name, posixpath.basename(link.get("Type"))
    return targets


class _Styles:
    """Finds a run's property in the run itself, then in its style, then in its paragraph's."""

    def __init__(self, root: Any) -> None:
        styles = [] if root is None else root.findall("{*}style")
        by_id = {_attribute(style, "styleId"): style for style in styles}
        bases = {id: _value(style, "basedOn") for id, style in by_id.items()}
        self._properties: dict[str | None, dict[str, str]] = {}
        for id in by_id:
            chain = [id]
            while bases[chain[-1]] in by_id and bases[chain[-1]] not in chain:
                chain.append(bases[chain[-1]])
            self._properties[id] = {}
            for each in reversed(chain):
                self._properties[id] |= _settings(by_id[each].find("{*}rPr"))

    def of(self, paragraph_style: str | None, properties: Any) -> dict[str, str]:
        own = _settings(properties)
        return self._properties.get(paragraph_style, {}) | self._properties.get(own.get("rStyle"), {}) | own


def _simplify(root: Any, styles: _Styles) -> None:
    """Drop hidden text, and spell out signs, superscripts and subscripts."""
    etree.strip_tags(root, *_tags("hyperlink", "fldSimple"))
    for sign in root.iter(*_tags("noBreakHyphen", "sym")):
        text = "-" if _name(sign) == "noBreakHyphen" else _symbol(sign)
        if text:
            sign.tag = sign.tag.replace(_name(sign), "t")
            sign.text = text
    for paragraph in list(root.iter("{*}p")):
        style = _value(paragraph, "pPr/{*}pStyle")
        shown = []
        for run in _own_runs(paragraph):
            properties = styles.of(style, run.find("{*}rPr"))
            if _is_on(properties.get("vanish")):
                run.getparent().remove(run)
            else:
                shown += [(_position(properties), text) for text in run.iterchildren("{*}t")]
        _mark_scripts(shown)
        # An empty paragraph whose end is hidden too takes no number in a list.
        if not shown and _is_on(styles.of(style, paragraph.find("{*}pPr/{*}rPr")).get("vanish")):
            etree.strip_elements(paragraph, "{*}pPr")


def _symbol(sign: Any) -> str | None:
    code = int(_attribute(sign, "char") or "0", 16) & 0xFF
    return _SYMBOLS.get(chr(code)) if _attribute(sign, "font") == "Symbol" else None


def _own_runs(element: Any) -> Iterator[Any]:
    """Those in a text box belong to the box's paragraphs."""
    for child in list(element):
        if child.tag.endswith("main}r"):
            yield child
        elif not child.tag.endswith("Pr"):
            yield from _own_runs(child)


def _position(properties: dict[str, str]) -> str | None:
    """People also make a superscript by raising the text, in half points."""
    rise = properties.get("position", "")
    return "superscript" if rise.isdigit() and int(rise) >= _RISE else properties.get("vertAlign")


def _mark_scripts(texts: list[tuple[str | None, Any]]) -> None:
    before = ""
    for position, group in groupby(texts, key=lambda each: each[0]):
        elements = [element for _, element in group]
        text = "".join(element.text or "" for element in elements)
        if position in ("superscript", "subscript"):
            for element in elements:
                element.text = ""
            elements[0].text = raised(text) if position == "superscript" else lowered(before, text)
            elements[0].set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
        before = text


def _add_margins(document: Any, parts: dict[str, Any], settings: Any) -> None:
    """Move each page header that Word shows before the body, and each footer after it, once."""
    body = document.find("{*}body")
    start = 0
    seen = set()
    has_even = _is_on(_settings(settings).get("evenAndOddHeaders"))
    for reference in list(body.iter(*_tags("headerReference", "footerReference"))):
        has_first = _is_on(_settings(reference.getparent()).get("titlePg"))
        is_shown = {"first": has_first, "even": has_even}.get(_attribute(reference, "type") or "", True)
        margin = parts.get(_attribute(reference, "id") or "")
        if margin is None or not is_shown or "".join(margin.itertext()) in seen:
            continue
        seen.add("".join(margin.itertext()))
        etree.strip_elements(margin, "{*}pStyle")  # a heading there would become the title
        blocks = list(margin)
        if _name(margin) == "hdr":
            body[start:start] = blocks
            start += len(blocks)
        else:
            body.extend(blocks)


# Word has two namespaces for each element, one transitional and one strict, so these go by local names.


def _tags(*names: str) -> list[str]:
    return [f"{{*}}{name}" for name in names]


def _name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]


def _attribute(element: Any, name: str) -> str | None:
    return next((value for key, value in element.items() if key.endswith(f"}}{name}")), None)


def _value(parent: Any, path: str) -> str | None:
    child = parent.find(f"{{*}}{path}")
    return None if child is None else _attribute(child, "val")


def _settings(parent: Any) -> dict[str, str]:
    """The value of each child. A switch without a value is on."""
    return {} if parent is None else {_name(child): _attribute(child, "val") or "on" for child in parent}


def _is_on(value: str | None) -> bool:
    return value in ("on", "1", "true")

"""The structure of a Markdown text: where its sections start, and what a reader never sees."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from sembus_core.front_matter import FRONT_MATTER

# Takes the place of each hidden character, so that offsets hold. It counts as white space.
HIDDEN = "\x1f"
_HEADING_CHARACTERS = 120
# A longer text is taken to have no headings, since parsing it would hold up indexing for seconds.
MAX_LINES = 50_000

# A heading inside a list or a quotation starts no section, and nesting is what makes parsing slow.
_BLOCKS = MarkdownIt().disable(["list", "blockquote", "reference"])
_INLINE = MarkdownIt()
_LINE_END = re.compile(r"\r\n?|\n")
_OPENER = re.compile(r"`+[^`\n]*`|<(?P<tag>script|style)(?=[\s>])|(?P<comment><!--)", re.IGNORECASE)
_DATA_URI = re.compile(r"""\(?data:[\w.+-]{1,40}/[\w.+;=-]{1,120},[^\s)"'>]{32,}+\)?""")
_BASE64 = re.compile(
    r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{60,}+(?:\r?\n[A-Za-z0-9+/]{60,}+)*+(?:\r?\n[A-Za-z0-9+/]*+=|=?)=?"
)
_SHORTEST_BASE64 = 256  # A key or a digest is shorter, and people search for those.


class Heading(NamedTuple):
    start: int
    end: int
    level: int
    text: str


class Outline(NamedTuple):
    text: str  # with comments, scripts and styles hidden
    start: int  # after the front matter
    headings: list[Heading]


class _Structure(list[Token]):
    """Drops the tokens of paragraphs as they come, which could take 400 times the text's memory."""

    def append(self, token: Token) -> None:
        if token.type in ("fence", "code_block", "heading_open") or (
            self and self[-1].type == "heading_open"
        ):
            super().append(token)


def outline(text: str) -> Outline:
    source = text.replace("\f", "\n")
    lines = [0, *(end.end() for end in _LINE_END.finditer(source)), len(source)]
    if len(lines) > MAX_LINES:
        return Outline(_hide(text, _markup(text, text)), 0, [])
    front_matter = FRONT_MATTER.match(source)
    start = front_matter.end() if front_matter else 0
    source = re.sub(r"[^\r\n]", " ", source[:start]) + source[start:]
    tokens = _Structure()
    headings = []
    code = []
    _BLOCKS.block.parse(_LINE_END.sub("\n", source), _BLOCKS, {}, tokens)
    for number, token in enumerate(tokens):
        first, end = (lines[min(line, len(lines) - 1)] for line in token.map or (0, 0))
        if token.type in ("fence", "code_block"):
            code.append((first, end))
        elif token.type == "heading_open":
            headings.append(Heading(first, end, int(token.tag[1]), _plain(tokens[number + 1].content)))
    shown = _hide(text, _markup(text, _hide(text, iter(code))))
    return Outline(shown, start, [each for each in headings if shown[each.start] != HIDDEN and each.text])


def without_binary(text: str) -> str:
    """With inline images and other base64 hidden."""
    if len(text) < _SHORTEST_BASE64 and "data:" not in text:
        return text
    runs = (run for run in _BASE64.finditer(text) if len(run[0]) >= _SHORTEST_BASE64)
    mixed = (run for run in runs if all(re.search(kind, run[0]) for kind in ("[A-Z]", "[g-z]", "[0-9]")))
    found = [*mixed, *(_DATA_URI.finditer(text) if "data:" in text else ())]
    return _hide(text, iter(sorted(each.span() for each in found)))


def _markup(text: str, prose: str) -> Iterator[tuple[int, int]]:
    """Comments, scripts and styles that open outside code, and that close."""
    at = 0
    unclosed = set()
    while opener := _OPENER.search(prose, at):
        at = opener.end()
        closer = (opener["comment"] and "-->") or (opener["tag"] and rf"</{opener['tag'].lower()}\s*>")
        if closer and closer not in unclosed:
            closed = re.compile(closer, re.IGNORECASE).search(text, at)
            if closed:
                yield opener.start(), (at := closed.end())
            else:
                unclosed.add(closer)


def _hide(text: str, ranges: Iterator[tuple[int, int]]) -> str:
    parts = []
    at = 0
    for start, end in ranges:
        if end > at:
            parts += [text[at:start], HIDDEN * (end - max(start, at))]
            at = end
    return "".join([*parts, text[at:]])


def _plain(inline: str) -> str:
    inline = inline[: 8 * _HEADING_CHARACTERS]
    if not inline.replace(" ", "").isalnum():
        children = _INLINE.parseInline(inline)[0].children or []
        inline = "".join(
            each.content if each.type in ("text", "code_inline") else " " * (each.type == "softbreak")
            for each in children
        )
    return " ".join(inline.split())[:_HEADING_CHARACTERS]

"""What the readers share: a document's title and text, and Markdown's rules for both."""

import re
import tomllib
from itertools import pairwise
from typing import NamedTuple

import yaml
from markdown_it import MarkdownIt

from sembus_core.front_matter import FRONT_MATTER
from sembus_core.limits import MAX_PAYLOAD_BYTES

TOO_MUCH_TEXT = f"has more text than a document holds ({MAX_PAYLOAD_BYTES >> 20} MiB); split it"
SCANNED = "is scanned: it has images and no text; run it through OCR first"

# What would open a heading, a code block or an HTML block, or underline a heading.
_STRUCTURE = re.compile(r"^(?= {0,3}(?:#{1,6}(?:\s|$)|```|~~~|<[!?/A-Za-z]|[=-]+[ \t]*$))", re.MULTILINE)
_TITLE_LINE = re.compile(r"^title[ \t]*[:=][ \t]*([^>|\s].*)", re.MULTILINE | re.IGNORECASE)
_ORDINAL_ENDINGS = {"st", "nd", "rd", "th", "e", "er", "re", "ème"}


class Unreadable(Exception):
    """One file cannot be read, and the others can. The message follows the file's name."""


class Content(NamedTuple):
    text: str
    title: str | None = None
    warnings: tuple[str, ...] = ()  # each names a part that gave no text


def as_plain_text(text: str) -> str:
    """So that a line such as `# of seats` does not become a heading."""
    return _STRUCTURE.sub(r"\\", text)


def raised(text: str) -> str:
    """A superscript, as in `10^6`. Search would read `10⁶` as 106."""
    word = text.strip()
    if not re.search(r"\w", word) or word in _ORDINAL_ENDINGS or word[0] in "[(":
        return text
    return text.replace(word, f"^{word}" if re.fullmatch(r"[-+−]?[\w.,]+", word) else f"^({word})")


def lowered(before: str, text: str) -> str:
    """A subscript. People search for `H2O`, so only one that would lengthen a number is marked: `101_2`."""
    return f"_{text}" if before[-1:].isdigit() and text[:1].isdigit() else text


def title_of(markdown: str) -> str | None:
    """The front matter's title, else the first heading."""
    markdown = markdown.lstrip("\n")
    front_matter = FRONT_MATTER.match(markdown)
    if not front_matter:
        return _first_heading(markdown)
    declared = _declared(front_matter["fields"], is_toml=front_matter["fence"] == "+++")
    return declared or _first_heading(markdown[front_matter.end() :])


def _declared(front_matter: str, is_toml: bool) -> str | None:
    try:
        # With the base loader, every YAML value stays text.
        fields = tomllib.loads(front_matter) if is_toml else yaml.load(front_matter, yaml.BaseLoader)
    except (ValueError, yaml.YAMLError, RecursionError):
        # An unquoted `title: Fees: 2030` is not YAML, but is common and plain enough.
        line = _TITLE_LINE.search(front_matter)
        return line[1].strip().strip("\"'") if line else None
    for key, value in fields.items() if isinstance(fields, dict) else ():
        if key.lower() == "title" and isinstance(value, str | int):
            return " ".join(str(value).split())
    return None


def _first_heading(markdown: str) -> str | None:
    tokens = MarkdownIt().disable("inline").parse(markdown)  # only one line needs the inline rules
    for opening, heading in pairwise(tokens):
        if opening.type == "heading_open":
            parts = MarkdownIt().parseInline(heading.content)[0].children or []
            shown = [part for part in parts if part.type != "html_inline"]
            title = "".join(" " if "break" in part.type else part.content for part in shown)
            if title.strip():
                return " ".join(title.split())
    return None

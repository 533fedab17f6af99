"""What the readers share: a document's title and text, and Markdown's rules for both."""

import re
from typing import NamedTuple

import yaml
from markdown_it import MarkdownIt
from mdit_py_plugins.front_matter import front_matter_plugin

from sembus_core.limits import MAX_PAYLOAD_BYTES

TOO_MUCH_TEXT = f"has more text than a document holds ({MAX_PAYLOAD_BYTES >> 20} MiB); split it"

# What would open a heading, a code block or an HTML block, or underline a heading.
_STRUCTURE = re.compile(r"^(?= {0,3}(?:#{1,6}(?:\s|$)|```|~~~|<[!?/A-Za-z]|[=-]+[ \t]*$))", re.MULTILINE)


class Unreadable(Exception):
    """One file cannot be read, and the others can. The message follows the file's name."""


class Content(NamedTuple):
    text: str
    title: str | None = None
    warning: str | None = None


def as_plain_text(text: str) -> str:
    """So that a line such as `# of seats` does not become a heading."""
    return _STRUCTURE.sub(r"\\", text)


def title_of(markdown: str) -> str | None:
    """The front matter's title, else the first heading."""
    parser = MarkdownIt().use(front_matter_plugin).disable("inline")  # only one line needs it
    tokens = parser.parse(markdown.lstrip("\n"))
    if tokens and tokens[0].type == "front_matter" and (title := _declared(tokens[0].content)):
        return title
    for number, token in enumerate(tokens):
        if token.type == "heading_open":
            parts = MarkdownIt().parseInline(tokens[number + 1].content)[0].children or []
            words = (
                " " if "break" in part.type else part.content for part in parts if part.type != "html_inline"
            )
            if title := " ".join("".join(words).split()):
                return title
    return None


def _declared(front_matter: str) -> str | None:
    try:
        fields = yaml.load(front_matter, yaml.BaseLoader)  # every value stays text
    except (yaml.YAMLError, RecursionError):
        # An unquoted `title: Fees: 2030` is not YAML, but is common and plain enough.
        line = re.search(r"^title:[ \t]*([^>|\s].*)", front_matter, re.MULTILINE | re.IGNORECASE)
        return line[1].strip().strip("\"'") if line else None
    for key, value in fields.items() if isinstance(fields, dict) else ():
        if key.lower() == "title" and isinstance(value, str):
            return " ".join(value.split())
    return None

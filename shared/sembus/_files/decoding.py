"""From a path, or `-`, to lines of text."""

import sys
from collections.abc import Iterator
from pathlib import Path

from sembus_core.errors import InvalidInput

STDIN = "-"


def name_of(source: str | Path) -> str:
    return "standard input" if str(source) == STDIN else str(source)


def read_lines(source: str | Path, encoding: str) -> Iterator[str]:
    """Each line with its ending, as it arrives, and without a byte order mark."""
    name = name_of(source)
    piped = str(source) == STDIN
    try:
        with open(
            sys.stdin.fileno() if piped else source, encoding=encoding, newline="", closefd=not piped
        ) as file:
            for number, line in enumerate(file):
                # UTF-16 without a mark is valid UTF-8, with a NUL beside every letter.
                if number == 0 and "\0" in line:
                    raise UnicodeError
                yield line.removeprefix("\ufeff")
    except UnicodeError:
        raise InvalidInput(
            f"{name} is not {encoding} text; name its encoding, as in --encoding cp1252 or "
            "--encoding utf-16, or save it as UTF-8 text"
        ) from None
    except LookupError:
        raise InvalidInput(f"--encoding {encoding} is unknown; try utf-8, utf-16 or cp1252") from None
    except OSError as error:
        raise InvalidInput(f"cannot read {name} ({error.strerror}); check the path") from None


def read_text(source: str | Path, encoding: str) -> str:
    """The whole text, with every line ending as a line feed."""
    return "".join(read_lines(source, encoding)).replace("\r\n", "\n").replace("\r", "\n")


def unfenced(lines: list[str]) -> list[str]:
    """Without the Markdown fence in which a chat model wraps a file. Line numbers stay."""
    filled = [n for n, line in enumerate(lines) if line.strip()]
    if len(filled) > 1 and lines[filled[0]].startswith("```") and lines[filled[-1]].strip() == "```":
        lines[filled[0]] = lines[filled[-1]] = "\n"
    return lines

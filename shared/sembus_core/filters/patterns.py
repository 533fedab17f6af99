"""MongoDB's regular expressions on RE2, which runs in linear time."""

import re
from collections.abc import Callable

import re2

from sembus_core.errors import InvalidInput, TooLarge
from sembus_core.filters.limits import MAX_PATTERN_LENGTH, MAX_PATTERN_MEMORY

# Quoted runs, escapes and character classes are single tokens: nothing inside them is rewritten.
_TOKEN = re.compile(
    r"\\Q.*?(?:\\E|\Z)|\\.|\[\^?+\]?+(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*+\]|\(\?\#[^)]*\)|.", re.DOTALL
)
# In MongoDB the end of the text is also just before a last newline.
_ENDS = {"$": r"(?:$|\n\z)", r"\Z": r"(?:\n?\z)"}


def translate(pattern: str, options: str) -> str:
    """The pattern in RE2's syntax, with its options inline."""
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise TooLarge(f"$regex has {len(pattern):,} characters; shorten it to {MAX_PATTERN_LENGTH:,}")
    unknown = set(options) - set("imsxu")
    if unknown:
        raise InvalidInput(f"$options has the unknown flag {min(unknown)!r}; use i, m, s or x")
    flags = "".join(flag for flag in "ims" if flag in options)
    parts = [f"(?{flags})"] if flags else []
    in_comment = False
    for token in _TOKEN.findall(pattern):
        if "x" in options:
            in_comment = token == "#" or (in_comment and "\n" not in token)
            if in_comment or token in " \t\n\r\f\v":
                continue
        if not token.startswith("(?#"):
            parts.append(_ENDS.get(token, token))
    return "".join(parts)


def searcher(pattern: str) -> Callable[[object], bool]:
    """A test of whether a value is text that holds a match of the translated pattern."""
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.max_mem = MAX_PATTERN_MEMORY
    # A set only says whether there is a match, so RE2 need not find where it starts.
    patterns = re2.Set.SearchSet(options)
    encoded = pattern.encode(errors="replace")
    try:
        re2.compile(encoded, options)  # A set does not say what is wrong with a pattern.
        patterns.Add(encoded)
        patterns.Compile()
    except re2.error as error:
        reason = error.args[0]
        reason = reason.decode(errors="replace") if isinstance(reason, bytes) else reason
        raise InvalidInput(
            f"$regex is not valid ({reason[:80]!r}); use RE2 syntax, which has no lookaround or "
            "backreferences, and keep repeat counts small"
        ) from None
    match = patterns.Match
    return lambda value: isinstance(value, str) and bool(match(value.encode(errors="replace")))

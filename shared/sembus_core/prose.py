"""Tell what somebody wrote from the labels around it: ids, addresses, times and short codes."""

import re
from functools import lru_cache

# The last word of a key, as in `message_id` or `billingAddress`.
_PROSE_KEY = re.compile(
    r"(?:text|body|message|msg|content|subject|title|headline|summary|description|question|query|prompt"
    r"|request|comment|note|detail|issue|problem|error|reason|answer|reply|topic|task)s?"
)
_LABEL_KEY = re.compile(
    r"id|uuid|ref|reference|address|street|city|country|location|email|phone|url|from|to|cc|sender|author"
    r"|customer|user|company|agent|plan|tier|channel|source|status|priority|locale|date|time|timestamp|at"
)
_KEY_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_PLAIN_WORD = re.compile(r"""[("'\u00bf\u00a1]*([^\W\d_])[^\d_@/=]*""")
_UNSPACED_SCRIPT = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_NAME_PARTICLES = {"van", "von", "de", "der", "den", "del", "da", "di", "dos", "la", "bin", "al", "of"}
_CODE_MARK = re.compile(r"[\d@/]")

_LONGEST_LABEL_WORDS = 12
_LONGEST_NAME_WORDS = 4
_LONGEST_NAME_CHARS = 5  # in a script without spaces
_JUDGED_CHARS = 400


def is_prose(key: str, string: str) -> bool:
    """Whether a string reads as writing, going by its key and else by its shape."""
    last_word = _last_word(key[-40:])
    if _PROSE_KEY.fullmatch(last_word):
        return True
    start = string[:_JUDGED_CHARS]
    words = start.split()
    if len(words) > _LONGEST_LABEL_WORDS:
        return True
    plain = [word for word in map(_PLAIN_WORD.fullmatch, words) if word]
    small = sum(not word[1].isupper() and word[0] not in _NAME_PARTICLES for word in plain)
    if _LABEL_KEY.fullmatch(last_word):
        # A key such as `customer` or `user` can also hold what that person said.
        return small > _LONGEST_NAME_WORDS or (len(words) > 2 and small >= len(words) - 1)
    if len(_UNSPACED_SCRIPT.findall(start)) > _LONGEST_NAME_CHARS:
        return True
    is_headline = len(plain) == len(words) > _LONGEST_NAME_WORDS
    return is_headline or (len(words) > 1 and 3 * small >= len(words))


def is_code(string: str) -> bool:
    """Whether every word of a string is an id, a number or an address."""
    return all(map(_CODE_MARK.search, string[:_JUDGED_CHARS].split()))


@lru_cache(maxsize=1024)
def _last_word(key: str) -> str:
    words: list[str] = _KEY_WORD.findall(key)
    return words[-1].lower() if words else ""

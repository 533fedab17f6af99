"""Tell whether a text is in a language that a model does not read.

A detector is poor on a few words, on names and on misspellings, so a text counts as readable until the
evidence against that is clear.
"""

import re
from collections.abc import Container
from functools import cache
from typing import Any

from sembus_embedder.known_models import ENGLISH

_JUDGED_CHARS = 400
_WORD = re.compile(r"\b[^\W\d_]{2,}\b")
_OTHER_SCRIPT = re.compile(r"[^\W\d_a-zA-Z\u00aa-\u02ff\u1e00-\u1eff\uff21-\uff5a\U0001d400-\U0001d7ff]")
_OTHER_SCRIPT_SHARE = 0.3  # of the letters
_UNKNOWN_WORDS_SHARE = 0.2  # with fewer words outside an English vocabulary, the detector is not asked

# By how much a language must lead the model's own, in the detector's log-odds.
_COMMON_LANGUAGE_LEAD = 6
_RARE_LANGUAGE_LEAD = 22
_FEW_WORDS = 2
_FEW_WORDS_LEAD = 8
_ENGLISH_WORD_LEAD = 10

_COMMON_LANGUAGES = frozenset({"es", "pt", "fr", "de", "it", "nl", "pl", "tr", "sv", "id", "vi"})
_ENGLISH_WORD = re.compile(
    r"^i\b|\b(?:the|my|your|you|it|this|that|is|are|does|did|can|not|and|to|for|with|from|at|about|how|what"
    r"|when|where|why|please|thanks|need|want|like|love|get|add|play|watch|show|find|help|support|type)\b"
)
_NO_LANGUAGE = "zxx"


def may_be_foreign(text: str, languages: frozenset[str], vocabulary: Container[str]) -> bool:
    """The cheap check, which nearly all English fails."""
    if languages != ENGLISH:
        return True
    start = text[:_JUDGED_CHARS].lower()
    words = _WORD.findall(start)
    unknown = [word for word in words if word not in vocabulary]
    return len(unknown) >= _UNKNOWN_WORDS_SHARE * max(len(words), 1) or _is_in_other_script(start)


def is_foreign(text: str, languages: frozenset[str]) -> bool:
    start = text[:_JUDGED_CHARS].lower()
    if languages == ENGLISH and _is_in_other_script(start):
        return True
    words = _WORD.findall(start)
    if not words:
        return False
    odds: dict[str, float] = dict(_detector().rank(" ".join(words)))
    own = max(odds[language] for language in languages)
    own += _ENGLISH_WORD_LEAD * len(set(_ENGLISH_WORD.findall(start)))
    if len(words) <= _FEW_WORDS and start.isascii():
        own += _FEW_WORDS_LEAD
    others = odds.keys() - languages - {_NO_LANGUAGE}
    return any(odds[language] - own > _lead_needed_by(language) for language in others)


def _lead_needed_by(language: str) -> float:
    return _COMMON_LANGUAGE_LEAD if language in _COMMON_LANGUAGES else _RARE_LANGUAGE_LEAD


def _is_in_other_script(text: str) -> bool:
    if text.isascii():
        return False
    letters = sum(map(str.isalpha, text))
    return len(_OTHER_SCRIPT.findall(text)) > max(1, _OTHER_SCRIPT_SHARE * letters)


@cache
def _detector() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # loading takes half a second

    return LanguageIdentifier.from_model_file(MODEL_FILE)

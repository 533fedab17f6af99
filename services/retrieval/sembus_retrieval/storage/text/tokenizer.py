"""What counts as a word: folding, stemming, codes, and scripts written without spaces."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

import tantivy

from sembus_core.function_words import FUNCTION_WORDS
from sembus_core.unicode import normalize

# Thai, Lao, Tibetan, Myanmar, Khmer, Han and kana; and Hangul, whose particles are joined to its words.
_UNSPACED_CHARACTERS = (
    "\u0e01-\u0e4e\u0e81-\u0ecd\u0f40-\u0fbc\u1000-\u103f\u1780-\u17d3\u3005-\u3007\u3041-\u3096"
    "\u30a1-\u30fa\u30fc\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U000323af"
)
_UNSPACED = re.compile(f"[{_UNSPACED_CHARACTERS}]+")
# Marks that writers may leave out: accents, Hebrew and Arabic vowels, the nukta, and what has no width.
# Indic vowels and the voicing of kana make other words, and stay.
_OPTIONAL_MARKS = (
    "\u00ad\u0300-\u036f\u0483-\u0487\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0610-\u061a\u0640"
    "\u064b-\u065f\u0670\u06d6-\u06dc\u06df-\u06e8\u06ea-\u06ed\u0730-\u074a\u093c\u09bc\u0a3c\u1ab0-\u1aff"
    "\u1dc0-\u1dff\u200c\u200d\u2060\ufe00-\ufe0f"
)
_OPTIONAL = re.compile(f"[{_OPTIONAL_MARKS}]+")
_WORD = re.compile(
    rf"(?P<unspaced>[{_UNSPACED_CHARACTERS}]+)|(?:[^\W_{_UNSPACED_CHARACTERS}]|[{_OPTIONAL_MARKS}])+"
)
_ASCII_WORD = re.compile(r"[A-Za-z0-9]+")  # the same in ASCII text, and quicker
# Words joined by signs, as in addresses, versions and paths; and names such as C++, C# and .NET.
_JOINED = re.compile(
    r"(?<![^\W_])(?:[^\W_]++(?:(?:[.@:/_+-]|::|://|__)[^\W_]++)++|[^\W_]++(?:\+\+|#(?![^\W_])))"
    r"|(?<![^\s(])\.[^\W\d_]\w++"
)
_JOINING_SIGN = re.compile(r"[.@:/_+-]\S|#")  # A text without one is spared the slower pattern.
_PARTS = (re.compile(r"[^/:]+"), re.compile(r"[^/:@]+"), re.compile(r"(?<![\d.])\d++(?:\.\d++)++"))
_LONGEST_JOINED = 200


class QueryTerms(NamedTuple):
    words: list[str]  # those that carry the meaning, in order
    function_words: list[str]
    codes: list[str]  # those of the words that only an exact match satisfies
    others: list[str]  # those that are neither a code nor a piece of one


def analyzer() -> tantivy.TextAnalyzer:
    builder = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
    for step in (tantivy.Filter.lowercase(), tantivy.Filter.ascii_fold(), tantivy.Filter.stemmer("english")):
        builder = builder.filter(step)
    return builder.build()


_analyze = analyzer().analyze

# English function words. They are indexed, but a query's other words outrank them.
_FUNCTION_WORDS = frozenset(_analyze(FUNCTION_WORDS))


def prepare(text: str) -> str:
    """Text as the analyzer must see it. A run without spaces becomes its characters and their pairs,
    and words that are joined by signs also count as one.
    """
    if not text.isascii():
        text = _UNSPACED.sub(lambda run: f" {' '.join([*run[0], *_pairs(run[0])])} ", _folded(text))
    if not _JOINING_SIGN.search(text):
        return text
    return " ".join([text, *(term for found in _JOINED.finditer(text) for term in _whole(found[0]))])


def terms_of(text: str) -> list[str]:
    return _analyze(prepare(text))


def query_terms(query: str) -> QueryTerms:
    if not query.isascii():
        # Single characters are too common to be words, unless one stands alone.
        query = _UNSPACED.sub(lambda run: f" {' '.join(_pairs(run[0])) or run[0]} ", _folded(query))
    terms = _analyze(query)
    joined = _JOINED.findall(query)
    strong = [term for term in terms if term not in _FUNCTION_WORDS]
    codes = [term for each in joined if _is_code(each) for term in _whole(each)]
    rest = _analyze(_JOINED.sub(lambda found: " " if _is_code(found[0]) else found[0], query))
    codes += [term for term in rest if len(term) > 2 and any(map(str.isdigit, term))]
    return QueryTerms(
        [*(strong or terms), *(term for each in joined for term in _whole(each))],
        [term for term in terms if term in _FUNCTION_WORDS] if strong else [],
        list(dict.fromkeys(codes)),
        [term for term in dict.fromkeys(rest) if term not in codes and term not in _FUNCTION_WORDS],
    )


def _is_code(joined: str) -> bool:
    """Not so "well-known", "and/or" or "e.g"."""
    return not re.fullmatch(r"[^\W\d_]+(?:[-/][^\W\d_]+)+|[^\W\d_](?:\.[^\W\d_])+", joined)


def _whole(joined: str) -> list[str]:
    """A term for it, and for each address, file name or version inside it, that no filter will change."""
    joined = joined.lower()
    if len(joined) > _LONGEST_JOINED:
        return []
    forms = dict.fromkeys([joined, *(part for pattern in _PARTS for part in pattern.findall(joined))])
    return [f"0x{form.encode(errors='replace').hex()}0" for form in forms if not form.isalnum()]


def highlights(text: str, terms: Collection[str]) -> list[tuple[int, int]]:
    """The (start, end) of each stretch of the text that matches one of the terms."""
    found = []
    if _JOINING_SIGN.search(text):
        found += [
            each.span() for each in _JOINED.finditer(text) if any(t in terms for t in _whole(each[0])[:1])
        ]
    for word in (_ASCII_WORD if text.isascii() else _WORD).finditer(text):
        if word.lastgroup == "unspaced":
            start, end = word.span()
            places = [(at, at + size) for at in range(start, end) for size in (1, 2) if at + size <= end]
            found += [(a, b) for a, b in places if _folded(text[a:b]) in terms]
        elif not _terms_of_word(word[0]).isdisjoint(terms):
            found.append(word.span())
    spans: list[tuple[int, int]] = []
    for a, b in sorted(found):
        if spans and a <= spans[-1][1]:
            spans[-1] = (spans[-1][0], max(b, spans[-1][1]))
        else:
            spans.append((a, b))
    return spans


@lru_cache(maxsize=8192)
def _terms_of_word(word: str) -> frozenset[str]:
    return frozenset(_analyze(word if word.isascii() else _folded(word)))


def _folded(text: str) -> str:
    apart = normalize("NFKD", normalize("NFKD", text).casefold())
    return normalize("NFC", _OPTIONAL.sub("", apart))


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)]

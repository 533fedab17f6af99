"""What counts as a word: folding, stemming, and scripts written without spaces."""

import re
import unicodedata
from collections.abc import Collection

import tantivy

# Thai, Lao, Tibetan, Myanmar, Khmer, Han and kana; and Hangul, whose particles are joined to its words.
_UNSPACED_CHARACTERS = (
    "\u0e01-\u0e4e\u0e81-\u0ecd\u0f40-\u0fbc\u1000-\u103f\u1780-\u17d3\u3005-\u3007\u3041-\u3096"
    "\u30a1-\u30fa\u30fc\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U000323af"
)
_UNSPACED = re.compile(f"[{_UNSPACED_CHARACTERS}]+")
_WORD = re.compile(
    rf"(?P<unspaced>[{_UNSPACED_CHARACTERS}]+)|(?:[^\W_{_UNSPACED_CHARACTERS}]|[\u0300-\u036f])+"
)


def analyzer() -> tantivy.TextAnalyzer:
    builder = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
    for step in (tantivy.Filter.lowercase(), tantivy.Filter.ascii_fold(), tantivy.Filter.stemmer("english")):
        builder = builder.filter(step)
    return builder.build()


_analyze = analyzer().analyze

# English function words. They are indexed, but a query's other words outrank them.
_FUNCTION_WORDS = frozenset(
    _analyze(
        "a an the this that these those some any such each there here "
        "i me my we our you your he him his she her it they them their s t "
        "what which who whom whose when where why how "
        "am is are was were be been do does did have has had "
        "can could may might must shall should will would "
        "of in on at to for from by with as into about "
        "and or but if then than so not no also"
    )
)


def prepare(text: str) -> str:
    """Text as the analyzer must see it: a run without spaces becomes its characters and their pairs."""
    if text.isascii():
        return text
    return _UNSPACED.sub(lambda run: f" {' '.join([*run[0], *_pairs(run[0])])} ", _normal(text))


def terms_of(text: str) -> list[str]:
    return _analyze(prepare(text))


def query_terms(query: str) -> tuple[list[str], list[str]]:
    """The query's words in order, as those that carry its meaning and those that do not."""
    if not query.isascii():
        # Single characters are too common to be words, unless one stands alone.
        query = _UNSPACED.sub(lambda run: f" {' '.join(_pairs(run[0])) or run[0]} ", _normal(query))
    terms = _analyze(query)
    strong = [term for term in terms if term not in _FUNCTION_WORDS]
    return (strong, [term for term in terms if term in _FUNCTION_WORDS]) if strong else (terms, [])


def highlights(text: str, terms: Collection[str]) -> list[tuple[int, int]]:
    """The (start, end) of each stretch of the text that matches one of the terms."""
    spans: list[tuple[int, int]] = []
    for word in _WORD.finditer(text):
        start, end = word.span()
        if word["unspaced"]:
            places = [(at, at + size) for at in range(start, end) for size in (1, 2) if at + size <= end]
            found = [(a, b) for a, b in places if _normal(text[a:b]) in terms]
        else:
            found = [(start, end)] if any(term in terms for term in terms_of(word[0])) else []
        for a, b in found:
            if spans and a <= spans[-1][1]:
                spans[-1] = (spans[-1][0], max(b, spans[-1][1]))
            else:
                spans.append((a, b))
    return spans


def _normal(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)]

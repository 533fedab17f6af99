"""What well-known models need, or can read, and do not say in their own configuration."""

import re

from sembus_embedder.engines import Prompts

ENGLISH = frozenset({"en"})
# The languages on the model's card, and close relatives that a detector takes them for.
_PARAPHRASE_LANGUAGES = frozenset(
    """
    ar bg ca cs da de el en es et fa fi fr gl gu he hi hr hu hy id it ja ka ko ku lt lv mk mn mr ms my nl no
    pl pt ro ru sk sl sq sr sv th tr uk ur vi zh af ary arz bs grc hbo nn wuu yue
    """.split()  # noqa: SIM905
)
_LANGUAGES = {
    r"paraphrase-multilingual-": _PARAPHRASE_LANGUAGES,
    r"^(all|multi-qa|paraphrase|msmarco)-(minilm|mpnet|distilbert|distilroberta)": ENGLISH,
    r"^(e5|gte)-(small|base|large)|-en(-|$)|english": ENGLISH,
}
_PROMPTS = {
    r"^(multilingual-)?e5-(small|base|large)(?!-instruct)": Prompts("query: ", "query: ", "passage: "),
    r"^nomic-embed-text": Prompts("search_document: ", "search_query: ", "search_document: "),
    r"^(bge-(small|base|large)-en|mxbai-embed-large|snowflake-arctic-embed(-(xs|s|m|l))?(:|$))": Prompts(
        query="Represent this sentence for searching relevant passages: "
    ),
}


def known_prompts(model: str) -> Prompts:
    name = _bare_name(model)
    return next((prompts for pattern, prompts in _PROMPTS.items() if re.search(pattern, name)), Prompts())


def known_languages(model: str) -> frozenset[str] | None:
    """None for a model that is taken to read every language."""
    name = _bare_name(model)
    return next((languages for pattern, languages in _LANGUAGES.items() if re.search(pattern, name)), None)


def _bare_name(model: str) -> str:
    """Without the publisher, and without a folder's checksum or a provider's dimensions."""
    return model.rpartition("/")[2].partition("@")[0].lower()

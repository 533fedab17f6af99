"""Read a description: what a member does, and what it says that it does not."""

import re
from typing import NamedTuple

_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|\n+")
_LIST_MARK = re.compile(r"[,;.] +(?:(?:and|or) )?| (?:and|or) ")
_DISCLAIMER = re.compile(
    r"\b(?:(?:does|do|will|can)(?: not|n['\u2019]t|not)|never) "
    r"(?:handle|cover|do|deal with|answer|help with)\b"
    r"|^not for\b",
    re.IGNORECASE,
)


class Description(NamedTuple):
    does: tuple[str, ...]
    does_not: tuple[str, ...]


def read_description(text: str) -> Description:
    does, does_not = [], []
    for sentence in _SENTENCE_END.split(text):
        disclaimer = _DISCLAIMER.search(sentence)
        if disclaimer is None:
            does.append(sentence)
        elif topic := sentence[disclaimer.end() :].strip(" .:;"):
            does_not.append(topic)
    whole = " ".join(does).strip() or text
    topics = [topic.strip(" .") for topic in _LIST_MARK.split(whole)]
    return Description(tuple(dict.fromkeys([whole, *filter(None, topics)])), tuple(does_not))

"""What the model reads of a long text. Pasted logs and traces cost most of its time, and say little to it.

The word index still holds all of the text, and passages are cited whole.
"""

import re
from collections.abc import Iterable

_LONG_RUN = re.compile(r"[!-~]{20,}")  # a path, an address or a digest; other scripts need no spaces
_WORD_IN_RUN = re.compile(r"(?<![A-Za-z0-9])[A-Za-z]{3,}+(?![0-9])")
_MARKS = re.compile(r"[!-/:-@\[-`{-~]{3,}")
_WORD = re.compile(r"[^\W\d_]+")


def condensed(passages: Iterable[str]) -> list[str]:
    """The passages of one section, without the lines whose words an earlier line had. None becomes empty."""
    seen: set[str] = set()
    result = []
    for passage in passages:
        kept = []
        for line in map(_without_noise, passage.splitlines()):
            words = " ".join(_WORD.findall(line))
            if words and words not in seen:
                seen.add(words)
                kept.append(line)
        result.append("\n".join(kept) or passage.lstrip().partition("\n")[0])
    return result


def _without_noise(line: str) -> str:
    return _MARKS.sub(" ", _LONG_RUN.sub(lambda run: " ".join(_WORD_IN_RUN.findall(run[0])), line))
